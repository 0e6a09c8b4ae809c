//! Reads one script, transforms its modules, and hands its commands to an engine.

use std::fs;
use std::path::Path;

use fermata_testkit::Configuration;
use fermata_testkit::anyhow::{Result, bail, ensure};
use fermata_testkit::inject::BUFFER_MEMORY;
use wasm_fermata::{Error, Globals, Options};
use wasmparser::{Validator, WasmFeatures};
use wast::lexer::Lexer;
use wast::parser::{self, ParseBuffer};
use wast::token::Id;
use wast::{QuoteWat, QuoteWatTest, Wast, WastDirective, WastExecute, WastInvoke, WastRet};

use crate::spec::node::Node;
use crate::spec::tally::Tally;
use crate::spec::wasmtime::Wasmtime;
use crate::spec::{prepare, unfold};

/// Something to do that may fail.
pub enum Action<'a> {
    Invoke(WastInvoke<'a>),
    Get(Option<Id<'a>>, &'a str),
    Instantiate(Vec<u8>),
}

/// How an action has to end.
pub enum Expectation<'a> {
    Success,
    Results(Vec<WastRet<'a>>),
    Trap(&'a str),
    Exception,
    LinkError,
}

pub enum Command<'a> {
    /// Compiles a module.
    Define(Option<Id<'a>>, Vec<u8>),
    /// Makes an instance of a module, or of the latest.
    Instantiate {
        instance: Option<Id<'a>>,
        module: Option<Id<'a>>,
    },
    Register(&'a str, Option<Id<'a>>),
    Assert(Action<'a>, Expectation<'a>),
}

pub trait Engine {
    fn execute(&mut self, command: Command) -> Result<()>;

    /// Ends the script, and returns how often it suspended.
    fn finish(&mut self) -> Result<usize>;
}

struct Script<'a> {
    name: &'a Path,
    engine: Box<dyn Engine>,
    /// For the modules as the suite has them.
    plain: &'a Options,
    /// For the modules with pauses. Without it, the modules are only optimised.
    injected: Option<Options>,
    tally: Tally,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    /// For legacy exceptions as they are.
    Node,
    /// For all else, and for legacy exceptions once they are translated.
    Wasmtime,
}

pub fn run(path: &Path, name: &Path, runner: Runner, configuration: &Configuration, suspends: bool) -> Tally {
    let options = configuration.options.clone().emit_exnref(runner == Runner::Wasmtime);
    let text = fs::read_to_string(path).unwrap();
    let text = if name.starts_with("legacy") { unfold::legacy_try(&text) } else { text };
    let mut lexer = Lexer::new(&text);
    lexer.allow_confusing_unicode(true);
    let buffer = ParseBuffer::new_with_lexer(lexer).unwrap();
    let directives =
        parser::parse::<Wast>(&buffer).unwrap_or_else(|error| panic!("{}: {error}", name.display())).directives;

    // Modules that call each other have to share their state.
    let links = directives.iter().any(|directive| matches!(directive, WastDirective::Register { .. }));
    let globals = if links { Globals::Imported } else { Globals::Private };
    let mut script = Script {
        name,
        engine: if runner == Runner::Node { Box::new(Node::new(suspends)) } else { Box::new(Wasmtime::new(suspends)) },
        plain: &options,
        injected: suspends.then(|| options.clone().memory(BUFFER_MEMORY).globals(globals)),
        tally: Tally::default(),
    };
    for directive in directives {
        let span = directive.span();
        let place = || format!("{}:{} with {}", name.display(), span.linecol_in(&text).0 + 1, configuration.name);
        match script.directive(directive) {
            Ok(None) => {}
            Ok(Some(reason)) => script.tally.skip(place(), reason),
            Err(error) if matches!(error.downcast_ref(), Some(Error::UninhabitedResult { .. })) => {
                script.tally.skip(place(), "a function's result type has no value, so fermata refuses it");
            }
            Err(error) => script.tally.failures.push(format!("{}: {error:#}", place())),
        }
    }
    match script.engine.finish() {
        Ok(suspensions) => script.tally.suspensions = suspensions,
        Err(error) => script.tally.failures.push(format!("{}: {error:#}", name.display())),
    }
    script.tally
}

impl Script<'_> {
    /// Returns the reason if it is skipped.
    fn directive(&mut self, directive: WastDirective) -> Result<Option<&'static str>> {
        use WastDirective as Directive;
        match directive {
            Directive::Module(module) => {
                let name = module.name();
                self.define(module)?;
                self.engine.execute(Command::Instantiate { instance: name, module: None })?;
            }
            Directive::ModuleDefinition(module) => self.define(module)?,
            Directive::ModuleInstance { instance, module, .. } => {
                self.engine.execute(Command::Instantiate { instance, module })?;
            }
            Directive::Register { name, module, .. } => self.engine.execute(Command::Register(name, module))?,
            Directive::Invoke(call) => {
                self.engine.execute(Command::Assert(Action::Invoke(call), Expectation::Success))?
            }
            Directive::AssertReturn { exec, results, .. } => self.assert(exec, Expectation::Results(results))?,
            Directive::AssertTrap { exec, message, .. } => self.assert(exec, Expectation::Trap(message))?,
            Directive::AssertException { exec, .. } => self.assert(exec, Expectation::Exception)?,
            Directive::AssertExhaustion { call, message, .. } => {
                self.assert(WastExecute::Invoke(call), Expectation::Trap(message))?;
            }
            Directive::AssertUnlinkable { module, .. } => {
                self.assert(WastExecute::Wat(module), Expectation::LinkError)?
            }
            Directive::AssertMalformed { module, .. } | Directive::AssertInvalid { module, .. } => {
                return self.refuse(module);
            }
            Directive::AssertMalformedCustom { .. } | Directive::AssertInvalidCustom { .. } => {
                return Ok(Some("a bad custom section does not make a module invalid"));
            }
            Directive::Thread(_) | Directive::Wait { .. } | Directive::AssertSuspension { .. } => {
                return Ok(Some("it needs threads or stack switching from the host"));
            }
        }
        Ok(None)
    }

    fn define(&mut self, mut module: QuoteWat) -> Result<()> {
        let wasm = self.transform(&module.encode()?)?;
        self.engine.execute(Command::Define(module.name(), wasm))
    }

    /// Returns the module with pauses, transformed. Without them it has to stay valid too.
    fn transform(&mut self, wasm: &[u8]) -> Result<Vec<u8>> {
        let output = match &self.injected {
            Some(options) => {
                Validator::new_with_features(WasmFeatures::all())
                    .validate_all(&prepare::transform(wasm, self.plain)??)?;
                prepare::suspending(wasm, options)?
            }
            None => prepare::transform(wasm, &self.plain.clone().instrument(false))??,
        };
        self.tally.modules += 1;
        Ok(output)
    }

    fn assert(&mut self, action: WastExecute, expectation: Expectation) -> Result<()> {
        let action = match action {
            WastExecute::Invoke(call) => Action::Invoke(call),
            WastExecute::Get { module, global, .. } => Action::Get(module, global),
            WastExecute::Wat(mut module) => Action::Instantiate(self.transform(&module.encode()?)?),
        };
        self.engine.execute(Command::Assert(action, expectation))?;
        self.tally.assertions += 1;
        Ok(())
    }

    fn refuse(&mut self, mut module: QuoteWat) -> Result<Option<&'static str>> {
        let input = match module.to_test() {
            Ok(QuoteWatTest::Binary(binary)) => binary,
            // The suite quotes the fields of a module, and not always the module around them.
            Ok(QuoteWatTest::Text(text)) if text.trim_ascii_start().starts_with(b"(module") => text,
            Ok(QuoteWatTest::Text(fields)) => [b"(module ", &fields[..], b"\n)"].concat(),
            Err(_) => return Ok(Some("the script's own parser refuses the module, so there is no file to pass")),
        };
        match prepare::transform(&input, self.plain)? {
            Err(error) => {
                let is_about_input = matches!(
                    error,
                    Error::Empty
                        | Error::NotWebAssembly
                        | Error::Text { .. }
                        | Error::Invalid { .. }
                        | Error::Component
                );
                ensure!(is_about_input, "it was refused for the wrong reason: {error}");
            }
            Ok(_) if self.name.starts_with("proposals") && is_valid_today(&input) => {
                return Ok(Some("WebAssembly 3.0 allows what this older proposal forbids"));
            }
            Ok(_) => bail!("a bad module was accepted"),
        }
        self.tally.refused += 1;
        Ok(None)
    }
}

fn is_valid_today(module: &[u8]) -> bool {
    let validate = |wasm: &[u8]| Validator::new_with_features(WasmFeatures::WASM3).validate_all(wasm).is_ok();
    wat::parse_bytes(module).is_ok_and(|wasm| validate(&wasm))
}
