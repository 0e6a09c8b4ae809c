//! Executes a script's commands on Node, which has the legacy exceptions that wasmtime lacks.
//!
//! The commands become JavaScript, which `node.mjs` runs when the script ends. Only what the legacy scripts use is here.

use fermata_testkit::anyhow::{Result, bail, ensure};
use fermata_testkit::inject::BUFFER_MEMORY;
use fermata_testkit::{run_with_input, tools};
use wast::core::{NanPattern, WastArgCore, WastRetCore};
use wast::{WastArg, WastRet};

use crate::spec::script::{Action, Command, Engine, Expectation};

pub struct Node {
    statements: Vec<String>,
    suspends: bool,
}

impl Node {
    pub fn new(suspends: bool) -> Self {
        Self { statements: Vec::new(), suspends }
    }
}

impl Engine for Node {
    fn execute(&mut self, command: Command) -> Result<()> {
        self.statements.push(match command {
            Command::Define(_, wasm) => format!("define({wasm:?})"),
            Command::Instantiate { module: None, .. } => "instantiate()".to_owned(),
            Command::Register(name, None) => format!("register({name:?})"),
            Command::Assert(Action::Invoke(call), expectation) if call.module.is_none() => {
                let args: Vec<_> = call.args.iter().map(argument).collect::<Result<_>>()?;
                format!("check({:?}, [{}], {})", call.name, args.join(", "), ending(expectation)?)
            }
            _ => bail!("this command is not implemented for Node"),
        });
        Ok(())
    }

    fn finish(&mut self) -> Result<usize> {
        let mut node = tools::node();
        node.arg(tools::repository("tests/spec/node.mjs")).args([BUFFER_MEMORY, if self.suspends { "1" } else { "0" }]);
        let outcome = run_with_input(&mut node, self.statements.join(";\n").as_bytes());
        ensure!(outcome.code == 0, "{}", outcome.stderr);
        Ok(outcome.stdout.trim().parse()?)
    }
}

fn ending(expectation: Expectation) -> Result<String> {
    Ok(match expectation {
        Expectation::Results(results) => {
            format!("[{}]", results.iter().map(result).collect::<Result<Vec<_>>>()?.join(", "))
        }
        Expectation::Exception => "'exception'".to_owned(),
        Expectation::Trap("integer divide by zero") => "'divide by zero'".to_owned(),
        Expectation::Trap(message) => format!("{message:?}"),
        Expectation::Success | Expectation::LinkError => bail!("this assertion is not implemented for Node"),
    })
}

fn argument(argument: &WastArg) -> Result<String> {
    Ok(match argument {
        WastArg::Core(WastArgCore::I32(value)) => value.to_string(),
        WastArg::Core(WastArgCore::I64(value)) => format!("{value}n"),
        WastArg::Core(WastArgCore::F32(value)) => f64::from(f32::from_bits(value.bits)).to_string(),
        WastArg::Core(WastArgCore::F64(value)) => f64::from_bits(value.bits).to_string(),
        _ => bail!("{argument:?} is not implemented for Node"),
    })
}

fn result(result: &WastRet) -> Result<String> {
    argument(&WastArg::Core(match result {
        WastRet::Core(WastRetCore::I32(value)) => WastArgCore::I32(*value),
        WastRet::Core(WastRetCore::I64(value)) => WastArgCore::I64(*value),
        WastRet::Core(WastRetCore::F32(NanPattern::Value(value))) => WastArgCore::F32(*value),
        WastRet::Core(WastRetCore::F64(NanPattern::Value(value))) => WastArgCore::F64(*value),
        _ => bail!("{result:?} is not implemented for Node"),
    }))
}
