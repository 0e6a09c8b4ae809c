//! Location expressions. Locals keep their indices and data its addresses, but globals can move.

use gimli::write::{Address, Expression};
use gimli::{Operation, UnitOffset};
use wasm_encoder::Encode;

use super::{Conversion, Reader, Unusable};

/// The operand of `DW_OP_WASM_location` that says a global's index follows as four bytes, not as a LEB.
const FIXED_WIDTH_GLOBAL: u8 = 3;

/// `None` if the expression cannot be kept, which leaves its variable as optimised out.
pub fn rewrite<'a>(
    unit: &Conversion<'_, 'a>,
    expression: gimli::Expression<Reader<'a>>,
    globals: &[u32],
) -> Result<Option<Expression>, Unusable> {
    let old = expression.0.slice();
    let mut new = Vec::with_capacity(old.len());
    let (mut refers_outside, mut branches) = (false, false);
    let mut operations = expression.operations(unit.read_unit.encoding());
    let mut start = 0;
    loop {
        // Without knowing an operation's length, we cannot tell whether what follows is still true.
        let Ok(next) = operations.next() else { return Ok(None) };
        let Some(operation) = next else { break };
        let end = operations.offset_from(&expression);
        match operation {
            Operation::WasmGlobal { index } if globals.get(index as usize).is_some_and(|&moved| moved != index) => {
                new.extend_from_slice(&old[start..start + 2]);
                match old[start + 1] {
                    FIXED_WIDTH_GLOBAL => new.extend(globals[index as usize].to_le_bytes()),
                    _ => globals[index as usize].encode(&mut new),
                }
            }
            _ => new.extend_from_slice(&old[start..end]),
        }
        refers_outside |= is_reference(&operation);
        branches |= matches!(operation, Operation::Bra { .. } | Operation::Skip { .. });
        start = end;
    }
    Ok(match refers_outside {
        true if new == old => {
            Some(unit.convert_expression(unit.read_unit, expression, &|data| Some(Address::Constant(data)))?)
        }
        false if !branches || new.len() == old.len() => Some(Expression::raw(new)),
        _ => None,
    })
}

/// Whether an operation may name an entry or a slot of `.debug_addr`, which only gimli can translate.
fn is_reference(operation: &Operation<Reader>) -> bool {
    match operation {
        Operation::Deref { base_type, .. } | Operation::RegisterOffset { base_type, .. } => *base_type != UnitOffset(0),
        Operation::AddressIndex { .. }
        | Operation::Call { .. }
        | Operation::ConstantIndex { .. }
        | Operation::Convert { .. }
        | Operation::EntryValue { .. }
        | Operation::ImplicitPointer { .. }
        | Operation::ParameterRef { .. }
        | Operation::Reinterpret { .. }
        | Operation::TypedLiteral { .. }
        | Operation::VariableValue { .. } => true,
        _ => false,
    }
}
