//! How deep a program can recurse before the engine's stack is full, beside its input.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fermata_testkit::wasmtime::{Func, Instance, Store, Trap};
use fermata_testkit::{Clang, Wasi, engine, tools};

use crate::setup::Bench;
use crate::subject::Subject;
use crate::table::{Table, geometric_mean, ratio};

const FUNCTIONS: [&str; 3] = ["tiny", "many_values", "many_sites"];
/// Each prints its depth, and goes on through the interpreter's own loop.
const SCRIPTS: [(&str, &str); 2] = [
    ("lua", "local function f(n) io.write(n, '\\n') io.flush() pcall(f, n + 1) end f(1)"),
    ("quickjs", "function f(n) { print(n); return 1 + f(n + 1); } f(1)"),
];

#[derive(Clone, Copy)]
enum Engine {
    /// With the flags that hold it to one tier.
    Node(&'static [&'static str]),
    Wasmtime,
}

const ENGINES: [(&str, Engine); 3] = [
    ("V8's baseline tier", Engine::Node(&["--liftoff-only"])),
    ("V8's optimising tier", Engine::Node(&["--no-liftoff"])),
    ("wasmtime", Engine::Wasmtime),
];

pub fn run(bench: &Bench) -> Result<()> {
    let input = bench.scratch_file();
    let clang = Clang::c().args(["-O2", "-nostdlib", "-Wl,--no-entry"]);
    fs::write(&input, clang.arg(tools::repository("bench/programs/depth.c")).build())?;
    let variants = |input: &Path| -> Result<Vec<_>> {
        let outputs = bench.levels.iter().map(|level| Subject::new(bench.transform(&level.instrument(), input)?));
        std::iter::once(Ok(Subject::new(input.to_owned())?.cached(bench.reuse))).chain(outputs).collect()
    };
    let functions = variants(&input)?;
    let scripts = SCRIPTS.iter().filter(|(program, _)| bench.programs.iter().any(|chosen| chosen == program));
    let interpreters: Vec<_> = scripts
        .map(|&(program, script)| Ok((program, script, variants(&bench.corpus(program)?)?)))
        .collect::<Result<_>>()?;

    for (name, engine) in ENGINES {
        let depths = |variant: usize| -> Result<Vec<f64>> {
            let of_functions = FUNCTIONS.iter().map(|function| engine.call(&functions[variant], function));
            let of_scripts = interpreters.iter().map(|(_, script, all)| engine.interpret(&all[variant], script));
            of_functions.chain(of_scripts).collect()
        };
        let header = [""].into_iter().chain(FUNCTIONS).chain(interpreters.iter().map(|entry| entry.0));
        let mut table = Table::new(&format!("Depth of recursion on {name}"), header.chain(["Mean of depth.c"]));
        let of_input = depths(0)?;
        table.row(["Input".to_owned()].into_iter().chain(of_input.iter().map(f64::to_string)));
        for (variant, level) in (1..).zip(&bench.levels) {
            let shares: Vec<_> = depths(variant)?.iter().zip(&of_input).map(|(depth, input)| depth / input).collect();
            let (of_functions, of_scripts) = shares.split_at(FUNCTIONS.len());
            let mut row = vec![level.label()];
            row.extend(of_functions.iter().map(|&share| bench.targets.at_least(share, 0.7, ratio)));
            row.extend(of_scripts.iter().map(|&share| bench.targets.at_least(share, 0.5, ratio)));
            row.push(bench.targets.at_least(geometric_mean(of_functions), 0.85, ratio));
            table.row(row);
        }
        table.print();
    }
    Ok(())
}

impl Engine {
    fn call(self, subject: &Subject, function: &str) -> Result<f64> {
        if let Self::Node(flags) = self {
            return on_node(flags, "export", subject, function);
        }
        let mut store = Store::new(engine(), ());
        let pause = Func::wrap(&mut store, |_: i32| 0);
        let instance = Instance::new(&mut store, subject.module()?, &[pause.into()])?;
        let ended = instance.get_typed_func::<i32, i32>(&mut store, function)?.call(&mut store, 0);
        let is_full = ended.is_err_and(|error| error.downcast_ref() == Some(&Trap::StackOverflow));
        ensure!(is_full, "{function} did not fill the stack");
        Ok(instance.get_typed_func::<(), i32>(&mut store, "reached")?.call(&mut store, ())?.into())
    }

    fn interpret(self, subject: &Subject, script: &str) -> Result<f64> {
        if let Self::Node(flags) = self {
            return on_node(flags, "script", subject, script);
        }
        let outcome = Wasi::new().args([script]).run(subject.module()?)?.outcome;
        ensure!(outcome.stderr.contains("call stack exhausted"), "the script did not fill the stack: {script}");
        last_number(&outcome.stdout)
    }
}

fn on_node(flags: &[&str], kind: &str, subject: &Subject, argument: &str) -> Result<f64> {
    let mut node = tools::node();
    node.args(flags).arg(tools::repository("bench/src/stack.mjs")).arg(kind).arg(&subject.path).arg(argument);
    last_number(&fermata_testkit::run(&mut node).success().stdout)
}

fn last_number(output: &str) -> Result<f64> {
    Ok(output.lines().last().context("no depth was printed")?.parse()?)
}
