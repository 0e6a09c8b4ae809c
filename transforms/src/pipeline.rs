//! The order of the passes.

use crate::analysis::{Analysis, Selection};
use crate::ir::{Module, read, write};
use crate::{Error, Options, Output, Report, Warning, optimise, scheduler, suspend, to_binary};

/// Makes a module, given as a binary or as text, able to suspend and resume.
///
/// The output depends only on the arguments, and not on the number of threads.
///
/// ```
/// # use wasm_fermata_transforms::{Options, transform};
/// let module = r#"(module
///     (import "env" "sleep" (func $sleep))
///     (func $nap (export "nap") (call $sleep))
///     (func $idle (export "idle")))"#;
/// let output = transform(module.as_bytes(), &Options::new())?;
/// assert_eq!(output.report.instrumented.len(), 1);
/// assert_eq!(output.report.instrumented[0].name, "nap");
/// # Ok::<(), wasm_fermata_transforms::Error>(())
/// ```
pub fn transform(input: &[u8], options: &Options) -> Result<Output, Error> {
    let binary = to_binary(input)?;
    let mut report = Report::default();
    let mut module = read::read(&binary, options, &mut report.warnings)?;
    let input_functions = module.functions.len() as u32;
    report.functions = module.bodies().count();

    if options.skip_instrumentation {
        optimise::before_instrumenting(&mut module, None, options);
    } else {
        let mut selection = select(&module, options, &mut report.warnings)?;
        optimise::refuse_damaged(&module, &selection, options)?;
        optimise::before_instrumenting(&mut module, Some(&selection), options);
        report.scheduler_linked = scheduler::link(&mut module, &mut selection, options)?;
        let analysis = Analysis::new(&module, &selection);
        report.instrumented = suspend::instrument(&mut module, analysis, options)?;
    }
    optimise::finish(&mut module, options, &mut report.warnings);

    let written = write::write(module, options, &mut report.warnings)?;
    let input_indices = written.function_order.iter().map(|id| (id.0 < input_functions).then_some(id.0)).collect();
    Ok(Output { wasm: written.wasm, source_map: written.source_map, input_indices, report })
}

/// Resolves the options against a module that is about to be instrumented.
pub fn select(module: &Module, options: &Options, warnings: &mut Vec<Warning>) -> Result<Selection, Error> {
    suspend::refuse_instrumented(module)?;
    let mut selection = Selection::resolve(module, options, warnings)?;
    scheduler::select_blocking(module, &mut selection, options)?;
    Ok(selection)
}
