//! Finds state that is made of references, which have no form as bytes.

use wasmparser::{ElementItems, Operator, Parser, Payload, TypeRef, ValType};

/// Whether a module, before instrumentation, can change a table or an object that outlives its frames and globals.
///
/// Frames and mutable globals are no permanent obstacle: a snapshot can wait until they hold no reference.
pub fn are_stored(module: &[u8]) -> wasmparser::Result<bool> {
    let lasts = |ty: wasmparser::GlobalType| !ty.mutable && matches!(ty.content_type, ValType::Ref(_));
    let (mut has_lasting_objects, mut changes_objects) = (false, false);
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    has_lasting_objects |= match import?.ty {
                        TypeRef::Global(ty) => lasts(ty),
                        TypeRef::Table(ty) => !ty.element_type.is_func_ref(),
                        _ => false,
                    };
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    has_lasting_objects |= lasts(global?.ty);
                }
            }
            Payload::TableSection(tables) => {
                for table in tables {
                    has_lasting_objects |= !table?.ty.element_type.is_func_ref();
                }
            }
            Payload::ElementSection(segments) => {
                for segment in segments {
                    has_lasting_objects |=
                        matches!(segment?.items, ElementItems::Expressions(ty, _) if !ty.is_func_ref());
                }
            }
            Payload::CodeSectionEntry(body) => {
                for operator in body.get_operators_reader()? {
                    use Operator::*;
                    match operator? {
                        TableSet { .. } | TableGrow { .. } | TableFill { .. } | TableCopy { .. } | TableInit { .. } => {
                            return Ok(true);
                        }
                        StructSet { .. }
                        | ArraySet { .. }
                        | ArrayFill { .. }
                        | ArrayCopy { .. }
                        | ArrayInitData { .. }
                        | ArrayInitElem { .. } => changes_objects = true,
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    Ok(has_lasting_objects && changes_objects)
}
