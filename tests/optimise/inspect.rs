//! Transforms small modules, looks inside the results, and runs them.

use fermata_testkit::wasmtime::{Instance, Store};
use fermata_testkit::{Clang, Wasi, compile, engine, tools};
use wasm_fermata::{InlineLimits, OptLevel, Options};
use wasmparser::{BinaryReader, KnownCustom, Name, Operator, Parser, Payload};

pub const LEVELS: [OptLevel; 6] = [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3, OptLevel::Os, OptLevel::Oz];

/// `-O2`, with instrumentation.
pub fn o2() -> Options {
    Options::new().level(OptLevel::O2)
}

/// `-O2`, inlining all that it may.
pub fn eager() -> Options {
    o2().inline_limits(InlineLimits { always: Some(10_000), ..InlineLimits::default() })
}

#[track_caller]
pub fn transform(module: impl AsRef<[u8]>, options: &Options) -> Vec<u8> {
    let wasm = wasm_fermata::transform(module.as_ref(), options).unwrap().wasm;
    wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::all()).validate_all(&wasm).unwrap();
    wasm
}

/// Compiles a C file of the repository.
pub fn build(path: &str, level: &str) -> Vec<u8> {
    Clang::c().arg(level).arg(tools::repository(path)).build()
}

#[track_caller]
pub fn printed(wasm: &[u8]) -> String {
    Wasi::new().run(&compile(wasm)).unwrap().outcome.success().stdout
}

/// What the export `run` of a module without imports returns.
#[track_caller]
pub fn result(module: impl AsRef<[u8]>) -> i32 {
    let mut store = Store::new(engine(), ());
    let instance = Instance::new(&mut store, &compile(module), &[]).unwrap();
    instance.get_typed_func(&mut store, "run").unwrap().call(&mut store, ()).unwrap()
}

fn payloads(wasm: &[u8]) -> impl Iterator<Item = Payload<'_>> {
    Parser::new(0).parse_all(wasm).map(Result::unwrap)
}

fn function_names(wasm: &[u8]) -> Vec<(u32, &str)> {
    let mut names = Vec::new();
    for payload in payloads(wasm) {
        let Payload::CustomSection(section) = payload else { continue };
        let KnownCustom::Name(subsections) = section.as_known() else { continue };
        for subsection in subsections {
            let Name::Function(map) = subsection.unwrap() else { continue };
            names.extend(map.into_iter().map(Result::unwrap).map(|naming| (naming.index, naming.name)));
        }
    }
    names
}

pub fn name_of(wasm: &[u8], index: u32) -> &str {
    function_names(wasm).into_iter().find(|&(named, _)| named == index).unwrap().1
}

/// Those of the names that the module still has.
pub fn survivors<'n>(wasm: &[u8], names: &[&'n str]) -> Vec<&'n str> {
    let present = function_names(wasm);
    names.iter().copied().filter(|name| present.iter().any(|(_, other)| other == name)).collect()
}

pub fn custom<'w>(wasm: &'w [u8], name: &str) -> Option<&'w [u8]> {
    payloads(wasm).find_map(|payload| match payload {
        Payload::CustomSection(section) if section.name() == name => Some(section.data()),
        _ => None,
    })
}

/// The offset and the target of each direct call in a function.
pub fn calls_in<'w>(wasm: &'w [u8], function: &str) -> Vec<(u32, &'w str)> {
    let types = wasmparser::Validator::new().validate_all(wasm).unwrap();
    let (index, _) = function_names(wasm).into_iter().find(|&(_, name)| name == function).unwrap();
    let bodies: Vec<_> = payloads(wasm)
        .filter_map(|payload| if let Payload::CodeSectionEntry(body) = payload { Some(body) } else { None })
        .collect();
    let body = &bodies[index as usize + bodies.len() - types.as_ref().function_count() as usize];
    let operators = body.get_operators_reader().unwrap().into_iter_with_offsets().map(Result::unwrap);
    let call = |(operator, offset)| match operator {
        Operator::Call { function_index } => {
            Some(((offset - body.range().start) as u32, name_of(wasm, function_index)))
        }
        _ => None,
    };
    operators.filter_map(call).collect()
}

pub fn callees_of<'w>(wasm: &'w [u8], function: &str) -> Vec<&'w str> {
    calls_in(wasm, function).into_iter().map(|(_, callee)| callee).collect()
}

/// The entries of a section of hints, as `function` or `function>callee`, with their values.
pub fn hints(wasm: &[u8], section: &str) -> Vec<(String, u8)> {
    let mut reader = BinaryReader::new(custom(wasm, section).unwrap_or(&[0]), 0);
    let mut number = || reader.read_var_u32().unwrap();
    let mut hints = Vec::new();
    for _ in 0..number() {
        let function = name_of(wasm, number());
        for _ in 0..number() {
            let (offset, _size, value) = (number(), number(), number());
            let call = || calls_in(wasm, function).into_iter().find(|&(at, _)| at == offset).expect("a call").1;
            hints.push((if offset == 0 { function.to_owned() } else { format!("{function}>{}", call()) }, value as u8));
        }
    }
    hints
}
