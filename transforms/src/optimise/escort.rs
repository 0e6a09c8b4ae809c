//! Takes a module through a run of Binaryen without losing what marks its functions.
//!
//! Binaryen renumbers functions, but not the sections of hints and attributes, and it inlines across lists and the
//! runtime boundary. It does keep names. So each function that matters gets a tag in its name, by which Binaryen is
//! told to leave it whole, and its name and marks wait in a section that holds no index:
//!
//! ```text
//! step.fermata-kept.2.        the third entry of the section `fermata.kept` belongs to `step`
//! gr__e.fermata-name.3.       the fourth holds the name `größe`, and Binaryen may inline this function
//! ```
//!
//! The second tag is for names that Binaryen would change: it garbles all but plain ASCII, and numbers namesakes.
//! A function that Binaryen makes from a tagged one, such as a thunk, has the tag in its name too, and so gets its marks.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use wasm_encoder::Encode;
use wasmparser::BinaryReader;

use super::boundary;
use crate::Warning;
use crate::analysis::{FunctionSet, Hint, Patterns, Runtime};
use crate::ir::{Annotation, Call, Callee, Custom, Definition, FuncId, Function, Module, Op, PerFunction, Place};

const TAG: &str = ".fermata-";
const SECTION: &str = "fermata.kept";

/// They go before Binaryen's passes.
const FLAGS: [&str; 3] = [
    "--no-inline=*.fermata-kept.*",
    "--skip-pass=duplicate-function-elimination",
    "--skip-pass=merge-similar-functions",
];

/// Returns the flags that Binaryen has to be given. `entries` are those of the lists that have yet to be obeyed.
pub fn depart(
    module: &mut Module,
    listed: &FunctionSet,
    never_inlined: &FunctionSet,
    entries: &FxHashSet<&str>,
    warnings: &mut Vec<Warning>,
) -> &'static [&'static str] {
    drop_hints_in_code(module, warnings);
    let is_sealed =
        |id| listed.contains(&id) || module.functions[id].has_list_attribute() || Runtime::of(module, id).is_some();
    let is_on_boundary = boundary::around(module, is_sealed);
    let is_kept = |&id: &FuncId| {
        let Function { attributes, annotations, .. } = &module.functions[id];
        let is_marked = !attributes.is_empty() || annotations.iter().any(may_go_stale);
        let is_named = listed.contains(&id) || never_inlined.contains(&id);
        is_marked || is_named || (is_on_boundary[id] && module.functions[id].body().is_some())
    };
    let kept: FunctionSet = module.functions.ids().filter(is_kept).collect();
    let mut seen = FxHashSet::default();
    let is_namesake =
        module.functions.entries().map(|(_, function)| function.name.as_deref().is_some_and(|name| !seen.insert(name)));
    let is_namesake: PerFunction<_> = is_namesake.collect();
    let is_renamed = |id: FuncId| {
        is_namesake[id] || module.functions[id].name.as_deref().is_some_and(|name| !name.chars().all(is_plain))
    };
    let tagged: Vec<_> = module.functions.ids().filter(|&id| kept.contains(&id) || is_renamed(id)).collect();
    if tagged.is_empty() {
        return &[];
    }

    let may_pick_by_index =
        entries.iter().any(|entry| entry.contains('*') || entry.ends_with(|last: char| last.is_ascii_digit()));
    let owned_entries: Vec<_> = entries.iter().map(|&entry| entry.to_owned()).collect();
    let mut patterns = Patterns::new(&owned_entries);
    let mut data = Vec::new();
    for (position, id) in tagged.into_iter().enumerate() {
        let function = &mut module.functions[id];
        let mut name = function.name.take().unwrap_or_default().into_owned();
        // Lists tell namesakes apart by their order and index, which are about to change.
        if is_namesake[id] && !entries.is_empty() && (may_pick_by_index || listed.contains(&id)) {
            let (indexed, suffixed) = (format!("{name}_{}", id.0), format!("{name}.{}", id.0));
            let is_picked = entries.contains(&*indexed) || (patterns.matches(&indexed) && !patterns.matches(&suffixed));
            name = if is_picked { indexed } else { suffixed };
        }
        let kind = if kept.contains(&id) { "kept" } else { "name" };
        function.name = Some(format!("{}{TAG}{kind}.{position}.", stand_in(&name)).into());
        name.encode(&mut data);
        Vec::from_iter(std::mem::take(&mut function.attributes)).encode(&mut data);
        let annotations: Vec<_> = function.annotations.extract_if(.., |annotation| may_go_stale(annotation)).collect();
        annotations.len().encode(&mut data);
        for Annotation { section, payload, .. } in annotations {
            section.encode(&mut data);
            payload.encode(&mut data);
        }
    }
    module.names.get_or_insert_default();
    module.customs.push(Custom { name: SECTION.into(), data: data.into(), place: Place::Names });
    if kept.is_empty() { &[] } else { &FLAGS }
}

/// Binaryen takes a backslash for the start of one of its own escapes.
fn is_plain(character: char) -> bool {
    matches!(character, ' '..='~') && character != '\\'
}

fn stand_in(name: &str) -> String {
    name.replace(|character| !is_plain(character), "_")
}

/// Binaryen's other annotations come only from toolchains whose Binaryen knows them, and it needs to see them.
fn may_go_stale(annotation: &Annotation) -> bool {
    annotation.section == "binaryen.inline" || !annotation.section.starts_with("binaryen.")
}

/// One that forbids inlining a call passes to the callee.
fn drop_hints_in_code(module: &mut Module, warnings: &mut Vec<Warning>) {
    let hinted = module.bodies().filter(|(_, body)| body.annotations().iter().any(may_go_stale));
    let hinted: Vec<_> = hinted.map(|(id, _)| id).collect();
    if hinted.is_empty() {
        return;
    }
    warnings.push(Warning::new("the hints on branches and calls were dropped, since Binaryen is to move the code"));
    let forbidden = module.inspect(hinted, |code| {
        let calls = code.instrs.iter().filter(|&&instr| Hint::of_call(code, instr) == Hint::Never);
        Vec::from_iter(calls.filter_map(|call| match call.op {
            Op::Call(Call { callee: Callee::Direct(callee), .. }) => Some(callee),
            _ => None,
        }))
    });
    for (caller, callees) in forbidden {
        if let Definition::Body(body) = &mut module.functions[caller].definition {
            body.retain_annotations(|annotation| !may_go_stale(annotation));
        }
        for callee in callees {
            if module.functions[callee].body().is_some() {
                boundary::forbid_inlining(&mut module.functions[callee]);
            }
        }
    }
}

/// Gives each tagged function its name and its marks back.
pub fn arrive(module: &mut Module) -> wasmparser::Result<()> {
    let section = module.customs.extract_if(.., |custom| custom.name == SECTION).last();
    let Some(Custom { data: Cow::Borrowed(data), .. }) = section else { return Ok(()) };
    let (mut reader, mut entries) = (BinaryReader::new(data, 0), Vec::new());
    while !reader.eof() {
        let name = reader.read_unlimited_string()?;
        let attributes = (0..reader.read_var_u32()?).map(|_| reader.read_unlimited_string());
        let attributes: Vec<_> = attributes.collect::<Result<_, _>>()?;
        let annotations = (0..reader.read_var_u32()?).map(|_| {
            Ok(Annotation { offset: 0, section: reader.read_string()?, payload: &data[reader.read_reader()?.range()] })
        });
        entries.push((name, attributes, annotations.collect::<wasmparser::Result<Vec<_>>>()?));
    }
    for function in module.functions.iter_mut() {
        let Some((start, tagged)) = function.name.as_deref().and_then(|name| name.rsplit_once(TAG)) else { continue };
        let ["kept" | "name", position, suffix] = Vec::from_iter(tagged.splitn(3, '.'))[..] else { continue };
        let Some((name, attributes, annotations)) = position.parse().ok().and_then(|at: usize| entries.get(at)) else {
            continue;
        };
        let prefix = start.strip_suffix(&stand_in(name)).unwrap_or_default();
        function.name = (!start.is_empty()).then(|| format!("{prefix}{name}{suffix}").into());
        function.attributes.extend(attributes);
        function.annotations.extend_from_slice(annotations);
    }
    Ok(())
}
