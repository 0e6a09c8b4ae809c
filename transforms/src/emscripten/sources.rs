//! Removes the source text of `EM_ASM` and `EM_JS`, which emcc has copied into its JavaScript.
//!
//! The linker gathers each kind in one run of data, and exports its bounds as `__start_KIND` and `__stop_KIND`. Code
//! uses an address in there only as a key.

use wasm_encoder::ExportKind;
use wasmparser::Operator;

use super::EmscriptenModule;
use crate::ir::{GlobalSource, Module, Op};

pub fn remove(module: &mut Module, kind: EmscriptenModule) {
    let (needless, exports): (&[_], &[_]) = match kind {
        EmscriptenModule::Main => (&["em_asm", "em_js", "em_lib_deps"], &["em_asm", "em_js", "em_lib_deps"]),
        EmscriptenModule::Side => (&["em_lib_deps"], &["em_js", "em_lib_deps"]),
    };
    for run in needless {
        if let [Some(start), Some(stop)] = ["start", "stop"].map(|end| address(module, &format!("__{end}_{run}"))) {
            clear(module, start, stop);
            skip_passive(module, start, stop);
        }
    }
    module.exports.retain(|export| {
        let run = export.name.strip_prefix("__start_").or(export.name.strip_prefix("__stop_"));
        let is_needless = run.is_some_and(|run| exports.contains(&run))
            || export.name.starts_with("__em_lib_deps_")
            || (export.name.starts_with("__em_js__") && kind == EmscriptenModule::Main);
        !(is_needless && export.kind == ExportKind::Global)
    });
}

fn address(module: &Module, export: &str) -> Option<u64> {
    let export = module.export(export).filter(|export| export.kind == ExportKind::Global)?;
    let GlobalSource::Init(init) = &module.globals[export.index as usize].source else { return None };
    init.as_address()
}

/// Cuts the run off the end of an active segment, or else fills it with zeros.
fn clear(module: &mut Module, start: u64, stop: u64) -> Option<()> {
    let is_only = module.data.len() == 1;
    let (bytes, run) = module.data.iter_mut().find_map(|segment| {
        let (0, offset) = segment.place.as_ref()? else { return None };
        // A relocatable module has one segment, and its exported addresses count from the start of that.
        let is_base = matches!(offset.operators().collect::<Vec<_>>()[..], [Operator::GlobalGet { .. }, Operator::End]);
        let offset = offset.as_address().or((is_base && is_only).then_some(0))?;
        let run = start.checked_sub(offset)? as usize..stop.checked_sub(offset)? as usize;
        segment.bytes.get(run.clone()).is_some().then_some((&mut segment.bytes, run))
    })?;
    if run.end == bytes.len() {
        bytes.to_mut().truncate(run.start);
    } else {
        bytes.to_mut()[run].fill(0);
    }
    Some(())
}

/// With threads, the run is a passive segment that the start function copies. That is made to copy nothing.
fn skip_passive(module: &mut Module, start: u64, stop: u64) -> Option<()> {
    let (function, length) = (module.start?, stop.checked_sub(start)?);
    let users = module.bodies().filter(|(_, body)| body.uses().names_data).flat_map(|(_, body)| body.operators());
    let mut copies = vec![0; module.data.len()];
    for operator in users {
        if let Operator::MemoryInit { data_index, .. } = operator {
            copies[data_index as usize] += 1;
        }
    }
    let emptied = module.rewrite_with(module.functions_where(|id, _| id == function), |code| {
        let found = code.instrs.windows(4).enumerate().find_map(|(at, window)| {
            let [to, Op::I32(0), Op::I32(size), Op::Other(_, bytes)] = [0, 1, 2, 3].map(|index| window[index].op)
            else {
                return None;
            };
            let Operator::MemoryInit { data_index, mem: 0 } = code.operator(bytes) else { return None };
            let is_run = (to == Op::I32(start as i32) || to == Op::I64(start as i64)) && size as u64 == length;
            (is_run && copies[data_index as usize] == 1).then_some((at + 2, data_index))
        });
        found.inspect(|&(size, _)| code.instrs[size].op = Op::I32(0));
        (found.is_some(), found)
    });
    let (_, segment) = emptied.first()?.1?;
    module.data[segment as usize].bytes = Default::default();
    Some(())
}
