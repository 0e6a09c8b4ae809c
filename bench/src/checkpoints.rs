//! What it costs that a program can be saved, and what saving and restoring it cost.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec;
use pollster::block_on;
use wasm_fermata::Options;
use wasm_fermata::host::wasmtime::Store;
use wasm_fermata::host::{Data, Ending, Linker, Step, Trigger};
use wasm_fermata::wasi::{self, Command, WasiCtxBuilder};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;

use crate::cost::with_cpu_time;
use crate::setup::Bench;
use crate::table::{Table, geometric_mean, megabytes, milliseconds, ratio};

const MEMORY: usize = 100_000_000;
/// The level of deflate that snapshots have.
const QUICKEST: u8 = 1;

/// What the memory holds, and the bits of a random word that are kept for that.
const CONTENTS: [(&str, u64); 3] =
    [("Random bytes", u64::MAX), ("Small numbers", 0x0000_000f_0000_03ff), ("Mostly zeroes", 0x0000_0000_0000_0001)];

pub fn run(bench: &Bench) -> Result<()> {
    running(bench)?;
    saving(bench)
}

/// It does in this process what `fermata run` does with and without `--checkpoint`, to time loading apart.
fn running(bench: &Bench) -> Result<()> {
    let header = ["", "Plain run", "With --checkpoint", "Plain loading", "With --checkpoint"];
    let (mut table, mut ratios) = (Table::new("Running so that it can be saved", header), Vec::new());
    let mut linker = Linker::new(&wasi::engine()?);
    linker.wasi()?;
    for name in &bench.programs {
        let module = fs::read(bench.corpus(name)?)?;
        let (plain, plain_loading) = with_cpu_time(|| Command::load(&module));
        let (program, loading) = with_cpu_time(|| linker.compile(&module, Options::new().interruptible(true)));
        let (plain, program, mut first_output) = (plain?, program?, None);
        let times = bench.median_times(&[false, true], |&can_be_saved| {
            let output = MemoryOutputPipe::new(usize::MAX);
            let context = WasiCtxBuilder::new().stdout(output.clone()).build_p1();
            let (ended, time) = with_cpu_time(|| {
                if !can_be_saved {
                    return Ok(plain.run(context)?);
                }
                let instance = program.instantiate(Store::new(linker.engine(), Data::new(()).with_wasi(context)))?;
                let ending = block_on(instance.call_until("_start", (), &Trigger::new()))?;
                ensure!(matches!(ending, Ending::Finished(())), "it was saved");
                Ok(())
            });
            ensure!(
                *first_output.get_or_insert(output.contents()) == output.contents(),
                "{name} printed something else"
            );
            ended.map(|()| time)
        })?;
        ratios.push(times[1] / times[0]);
        table.row([
            name.clone(),
            milliseconds(times[0]),
            bench.targets.at_most(times[1] / times[0], 1.2, ratio),
            milliseconds(plain_loading.as_secs_f64()),
            ratio(loading.div_duration_f64(plain_loading)),
        ]);
    }
    table.row(["Mean".into(), String::new(), bench.targets.at_most(geometric_mean(&ratios), 1.2, ratio)]);
    table.print();
    Ok(())
}

fn saving(bench: &Bench) -> Result<()> {
    let header = ["100 MB of", "Snapshot", "Compressing", "Saving", "Decompressing", "Restoring"];
    let mut table = Table::new("Saving and restoring", header);
    let mut linker = Linker::new(&wasi::engine()?);
    linker.blocking("env", "wait", |_, (): ()| std::future::pending::<wasm_fermata::host::wasmtime::Result<()>>())?;
    let program = linker.compile(filler().as_bytes(), Options::new())?;
    let store = || Store::new(linker.engine(), Data::new(()));
    for (label, mask) in CONTENTS {
        let instance = program.instantiate(store())?;
        let Step::Suspended(mut call) = block_on(instance.start::<u64, ()>("fill", mask))? else {
            bail!("it did not wait")
        };
        let memory = block_on(instance.with(|mut store, exports| {
            exports.get_memory(&mut store, "memory").map(|memory| memory.data(&store).to_vec())
        }));
        let memory = memory?.context("no memory")?;

        let (mut compressed, mut snapshot) = (Vec::new(), Vec::new());
        let saving = bench.median_times(&[false, true], |&saves| match saves {
            false => time(|| Ok(compress_to_vec(&memory, QUICKEST)), &mut compressed),
            true => time(|| Ok(block_on(call.save())?), &mut snapshot),
        })?;
        let restoring = bench.median_times(&[false, true], |&restores| match restores {
            false => time(|| Ok(decompress_to_vec(&compressed).ok()), &mut None),
            true => time(|| Ok(Some(program.restore::<u64, ()>(store(), &snapshot)?)), &mut None),
        })?;
        let cells = [saving, restoring]
            .map(|times| [milliseconds(times[0]), bench.targets.at_most(times[1] / times[0], 2.0, ratio)]);
        table.row([label.into(), megabytes(snapshot.len() as f64)].into_iter().chain(cells.into_iter().flatten()));
    }
    table.print();
    Ok(())
}

/// Dropping the result is not part of the time.
fn time<T>(work: impl FnOnce() -> Result<T>, result: &mut T) -> Result<Duration> {
    let (outcome, time) = with_cpu_time(work);
    *result = outcome?;
    Ok(time)
}

/// `fill(mask)` fills the memory from a xorshift generator, and waits.
fn filler() -> String {
    let pages = MEMORY.div_ceil(1 << 16);
    let shift = |how: &str, by: u32| {
        format!("(local.set $x (i64.xor (local.get $x) (i64.{how} (local.get $x) (i64.const {by}))))")
    };
    let next = [shift("shl", 13), shift("shr_u", 7), shift("shl", 17)].concat();
    format!(
        r#"(module
        (import "env" "wait" (func $wait))
        (memory (export "memory") {pages})
        (func (export "fill") (param $mask i64) (local $at i32) (local $x i64)
            (local.set $x (i64.const 1))
            (loop $each
                {next}
                (i64.store (local.get $at) (i64.and (local.get $x) (local.get $mask)))
                (br_if $each (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i32.const {MEMORY}))))
            (call $wait)))"#
    )
}
