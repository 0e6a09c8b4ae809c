//! Whether time and output stay linear in the size of one function. Engines are too slow to run these.

use std::fs;

use anyhow::Result;
use wasm_encoder::{
    BlockType, CodeSection, EntityType, ExportKind, ExportSection, Function, FunctionSection, ImportSection,
    InstructionSink, Module, TypeSection, ValType,
};

use crate::cost;
use crate::setup::Bench;
use crate::table::{Table, milliseconds, ratio};
use crate::tool::file_size;

const COUNTS: [u32; 2] = [3_000, 30_000];
const GREATEST_GROWTH: f64 = 15.0;

/// Takes and returns an `i32`, and blocks.
const PAUSE: u32 = 0;

/// Makes the body of a function whose parameter and result are an `i32`.
type Shape = fn(u32) -> Function;

const SHAPES: [(&str, Shape); 5] = [
    ("Calls", calls),
    ("Nested blocks", |count| nested(count, |code| _ = code.block(BlockType::Empty))),
    ("Nested loops", |count| nested(count, |code| _ = code.loop_(BlockType::Empty))),
    ("Locals, all live", live_locals),
    ("Locals, each live at one call", brief_locals),
];

pub fn run(bench: &Bench) -> Result<()> {
    let header = ["Shape", "", "CPU at 3,000", "CPU at 30,000", "Growth in CPU", "Growth in output"];
    let mut table = Table::new("Ten times as much in one function", header);
    for (name, shape) in SHAPES {
        for level in &bench.levels {
            let [small, large] = COUNTS.map(|count| -> Result<_> {
                let input = bench.scratch_file();
                fs::write(&input, module(&shape(count)))?;
                let (output, cost) = bench.measure_transform(&level.instrument(), &input)?;
                cost::validate(&output)?;
                Ok((cost.cpu, file_size(&output)?))
            });
            let (small, large) = (small?, large?);
            let growth = [large.0 / small.0, large.1 / small.1];
            let cells = [name.to_owned(), level.label(), milliseconds(small.0), milliseconds(large.0)];
            table.row(cells.into_iter().chain(growth.map(|by| bench.targets.at_most(by, GREATEST_GROWTH, ratio))));
        }
    }
    table.print();
    Ok(())
}

/// Passes local 0 through a call, and adds local `live` to it afterwards.
fn site(code: &mut InstructionSink, live: u32) {
    code.local_get(0).call(PAUSE).local_get(live).i32_add().local_set(0);
}

fn function(locals: u32, emit: impl FnOnce(&mut InstructionSink)) -> Function {
    let mut function = Function::new([(locals, ValType::I32)]);
    emit(&mut function.instructions());
    function.instructions().local_get(0).end();
    function
}

fn calls(count: u32) -> Function {
    function(0, |code| (0..count).for_each(|_| site(code, 0)))
}

fn nested(count: u32, open: fn(&mut InstructionSink)) -> Function {
    function(0, |code| {
        for _ in 0..count {
            open(code);
            site(code, 0);
            code.local_get(0).br_if(0);
        }
        for _ in 0..count {
            code.local_get(0).br_if(0).end();
        }
    })
}

fn define(code: &mut InstructionSink, local: u32) {
    code.local_get(0).i32_const(local as i32).i32_mul().local_set(local);
}

fn live_locals(count: u32) -> Function {
    function(count, |code| {
        (1..=count).for_each(|local| define(code, local));
        (0..3).for_each(|_| site(code, 0));
        (1..=count).for_each(|local| _ = code.local_get(0).local_get(local).i32_xor().local_set(0));
    })
}

fn brief_locals(count: u32) -> Function {
    function(count, |code| {
        for local in 1..=count {
            define(code, local);
            site(code, local);
        }
    })
}

fn module(body: &Function) -> Vec<u8> {
    let mut types = TypeSection::new();
    types.ty().function([ValType::I32], [ValType::I32]);
    let mut module = Module::new();
    module
        .section(&types)
        .section(ImportSection::new().import("env", "pause", EntityType::Function(0)))
        .section(FunctionSection::new().function(0))
        .section(ExportSection::new().export("run", ExportKind::Func, 1))
        .section(CodeSection::new().function(body));
    module.finish()
}
