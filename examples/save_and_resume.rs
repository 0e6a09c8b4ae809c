//! Saves a suspended program to a file, and resumes it in a new process.
//!
//! The guest adds up numbers until it is given 0. Each run of this example gives it one:
//!
//!     cargo run --example save_and_resume -- sum.snapshot 20
//!     cargo run --example save_and_resume -- sum.snapshot 22
//!     cargo run --example save_and_resume -- sum.snapshot 0
//!
//! The options and the version of fermata may change between two runs. If `GUEST` does, `restore` refuses the file.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, bail};
use wasm_fermata::Options;
use wasm_fermata::host::wasmtime::{Caller, Engine, Store};
use wasm_fermata::host::{Data, Linker, Program, Step};

/// The sum is in a local and the count in memory, so both the capture and the memory have to survive.
const GUEST: &str = r#"(module
    (import "env" "next_number" (func $next_number (result i64)))
    (memory 1)
    (func (export "add_up") (result i64 i32) (local $sum i64) (local $number i64)
        (loop $more
            (if (i64.ne (local.tee $number (call $next_number)) (i64.const 0))
                (then
                    (local.set $sum (i64.add (local.get $sum) (local.get $number)))
                    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
                    (br $more))))
        (local.get $sum)
        (i32.load (i32.const 0))))"#;

/// The number from the command line, until the guest takes it.
type Input = Option<i64>;

fn main() -> anyhow::Result<()> {
    let [_, file, number] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: save_and_resume FILE NUMBER");
    };
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    linker.blocking("env", "next_number", |caller: &mut Caller<Data<Input>>, ()| {
        let number = caller.data_mut().take();
        async move {
            match number {
                Some(number) => Ok(number),
                // The next number comes to another process.
                None => std::future::pending().await,
            }
        }
    })?;
    let program = linker.compile(GUEST.as_bytes(), Options::new())?;
    let store = Store::new(&engine, Data::new(Some(number.parse().context("NUMBER is an integer")?)));
    tokio::runtime::Builder::new_current_thread().build()?.block_on(advance(&program, store, file.as_ref()))
}

async fn advance(program: &Program<Input>, store: Store<Data<Input>>, file: &Path) -> anyhow::Result<()> {
    let step = match std::fs::read(file) {
        Ok(snapshot) => program.restore::<(), (i64, i32)>(store, &snapshot)?.resume().await?,
        Err(error) if error.kind() == ErrorKind::NotFound => program.instantiate(store)?.start("add_up", ()).await?,
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", file.display())),
    };
    match step {
        Step::Suspended(mut call) => {
            // Replacing the file in one step keeps the old snapshot if this process dies.
            let mut next = tempfile::NamedTempFile::new_in(file.parent().context("FILE is a directory")?)?;
            next.write_all(&call.save().await?)?;
            next.persist(file)?;
            println!("saved, waiting for the next number");
        }
        Step::Finished((sum, count)) => {
            println!("{count} numbers add up to {sum}");
            if file.exists() {
                std::fs::remove_file(file)?;
            }
        }
    }
    Ok(())
}
