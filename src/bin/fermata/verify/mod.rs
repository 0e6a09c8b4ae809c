//! `fermata verify`: finds out whether a program still works when it really suspends.
//!
//! The original runs first, against the real WASI, and every call is recorded. The instrumented
//! program then runs against that record, suspending at each blocking import. It has to make the same
//! calls with the same data, and it gets the same answers, so clocks, randomness and input repeat and
//! no file is touched twice. Buffers live in a memory of their own, so all addresses repeat too.

mod checked;
mod effects;
mod hole;
mod record;
mod replay;

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use wasm_fermata::{Explanation, OptLevel, Options, Suspender};
use wasmtime::{Engine, Trap};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p1::WasiP1Ctx;

use crate::instrument::TransformArgs;
use crate::wasi::{self, WasiArgs};
use crate::{files, terminal};

const AFTER_HELP: &str = "\
The program's output appears once, and the verdict follows on stderr. The exit code is 0 if the
program suspended and behaved the same, and 1 otherwise.

Examples:
  fermata verify app.wasm
  fermata verify app.wasm --remove @never-suspends.txt --dir . -- input.txt";

/// Check that a WASI program behaves the same when it suspends at every blocking call
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, args_override_self = true)]
pub struct Args {
    /// The program before instrumentation, as .wasm or .wat
    module: PathBuf,
    /// The program's arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,
    #[command(flatten)]
    wasi: WasiArgs,
    #[command(flatten)]
    transform: TransformArgs,
}

/// The program under test.
struct Subject<'a> {
    engine: Engine,
    binary: &'a [u8],
    explanation: Explanation,
}

enum Finding {
    Sound(String),
    Fault { lines: Vec<String> },
}

impl Finding {
    fn fault(message: impl fmt::Display, help: &str) -> Self {
        Self::Fault { lines: vec![format!("error: {message}"), format!("help: {help}")] }
    }

    fn never_suspended(help: &str) -> Self {
        Self::fault("the program never suspended, so this run proves nothing", help)
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Ending {
    Exit(i32),
    Trap(String),
}

impl Ending {
    fn of(error: &wasmtime::Error) -> Self {
        match (error.downcast_ref(), error.downcast_ref::<Trap>()) {
            (Some(&I32Exit(code)), _) => Self::Exit(code),
            (_, Some(trap)) => Self::Trap(trap.to_string()),
            _ => Self::Trap(error.root_cause().to_string()),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exit(code) => write!(formatter, "exit code {code}"),
            Self::Trap(message) => write!(formatter, "a trap ({})", message.trim_start_matches("wasm trap: ")),
        }
    }
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let input = files::read(&args.module)?;
    let options = args.transform.options()?.asserts(true);
    let context = args.wasi.context(&args.module, &args.arguments)?.inherit_stdio().build_p1();
    match verify(&input, &options, context).with_context(|| args.module.display().to_string())? {
        Finding::Sound(summary) => {
            terminal::line(&format!("verified: {summary}"));
            Ok(ExitCode::SUCCESS)
        }
        Finding::Fault { lines } => {
            lines.iter().for_each(|line| terminal::line(line));
            Ok(ExitCode::FAILURE)
        }
    }
}

fn verify(input: &[u8], options: &Options, context: WasiP1Ctx) -> anyhow::Result<Finding> {
    let binary = wasm_fermata::to_binary(input)?;
    let explanation = wasm_fermata::explain(&binary, options)?;
    terminal::warnings(explanation.warnings());
    let subject = Subject { engine: wasi::engine()?, binary: &binary, explanation };
    let unoptimised = options.clone().level(OptLevel::O0);
    if subject.explanation.suspender() != Suspender::Host {
        return checked::run(&subject, unoptimised, context);
    }

    // Whatever would stop the second run should do so before the first has changed any file.
    let original = record::Original::load(&subject)?;
    let instrumented = replay::Instrumented::load(&subject, original.module(), options)?;
    let recording = original.run(context)?;
    let finding = instrumented.replay(&subject, &recording)?;

    // Inlining blames a caller for its callee's fault. A replay changes nothing, so look again without it.
    let transformed = |options| wasm_fermata::transform(&binary, options).map(|output| output.wasm);
    if matches!(finding, Finding::Fault { .. }) && transformed(options)? != transformed(&unoptimised)? {
        let exact = replay::Instrumented::load(&subject, original.module(), &unoptimised)?;
        if let fault @ Finding::Fault { .. } = exact.replay(&subject, &recording)? {
            return Ok(fault);
        }
    }
    Ok(finding)
}
