//! Targets that take a whole module.

use arbitrary::{Result, Unstructured};
use wasm_fermata::{Error, Globals, KeepNames, OptLevel, Options, Pass};
use wasmparser::{Validator, WasmFeatures};

/// A valid module is never called invalid.
pub fn generated(mut input: Unstructured) -> Result<()> {
    let options = options(&mut input)?;
    let config = wasm_smith::Config {
        min_types: 1,
        min_funcs: 2,
        min_exports: 1,
        max_types: 8,
        max_funcs: 8,
        max_imports: 3,
        max_memories: 2,
        max_tables: 2,
        max_instructions: 300,
        ..wasm_smith::Config::default()
    };
    let outcome = check(&wasm_smith::Module::new(config, &mut input)?.to_bytes(), &options);
    assert!(!matches!(outcome, Some(Error::Invalid { .. })), "{outcome:?}");
    Ok(())
}

/// Two bytes of options, and then a file, binary or text.
pub fn raw(mut input: Unstructured) -> Result<()> {
    let options = options(&mut Unstructured::new(input.bytes(2)?))?;
    check(input.take_rest(), &options);
    Ok(())
}

pub fn options(input: &mut Unstructured) -> Result<Options> {
    let levels = [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3, OptLevel::Os, OptLevel::Oz];
    let options = Options::new().level(*input.choose(&levels)?);
    let flags: u8 = input.arbitrary()?;
    let has = |bit: u8| flags >> bit & 1 == 1;
    let options = options.instrument(!has(0)).asserts(has(1)).multi_value(!has(2)).ignore_indirect(has(3));
    let options = if has(4) { options.globals(Globals::Imported) } else { options };
    let options = if has(5) { options.names(KeepNames::Never) } else { options };
    let options = if has(6) { options.pass(*input.choose(Pass::ALL)?) } else { options };
    Ok(if has(7) { options.skip_pass(*input.choose(Pass::ALL)?) } else { options })
}

/// Returns the refusal, if there is one.
pub fn check(module: &[u8], options: &Options) -> Option<Error> {
    let validate = |output: wasm_fermata::Output| {
        Validator::new_with_features(WasmFeatures::all()).validate_all(&output.wasm).expect("a valid output");
    };
    wasm_fermata::transform(module, options).map(validate).err().inspect(|error| assert!(!error.help().is_empty()))
}
