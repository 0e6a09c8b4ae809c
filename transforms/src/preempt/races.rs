//! Offers a switch of threads before a store of what may have been loaded, where a real thread could lose an update.
//!
//! ```wat
//! (i32.store (local.get $counter)
//!   (i32.add (i32.load (local.get $counter)) (i32.const 1))
//!   ;; here, with the address
//! )
//! ```

use wasm_encoder::ValType;

use crate::analysis::stack_pointer;
use crate::ir::{Body, Code, FuncId, Module, Op, Opcode, Stack};

/// An address this close above the stack pointer is taken to be the thread's own.
const OWN_STACK: i32 = 8192;

/// What is known of where a value came from. A lesser one is more likely to be part of an update.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Derivation {
    Loaded = 0,
    /// From a parameter or a result.
    Passed = 1,
    /// The stack pointer, give or take a constant. Other threads seldom use a frame.
    Frame,
    #[default]
    Constant,
}

/// `jostle` takes an address, and the number of the value's derivation.
pub fn add(module: &mut Module, functions: Vec<FuncId>, jostle: FuncId) {
    let pointer = stack_pointer::find(module);
    let body = Body::generate(&[], |code| {
        if let Some(pointer) = pointer {
            code.local_get(0).global_get(pointer).i32_sub().i32_const(OWN_STACK).i32_lt_u().br_if(0);
        }
        code.local_get(0).local_get(1).call(jostle.0);
    });
    let before_store = module.add_function("fermata.before_store", module.functions[jostle].ty, body);
    module.rewrite(functions, |code| add_to(code, before_store, pointer));
}

fn add_to(code: &mut Code, before_store: FuncId, stack_pointer: Option<u32>) -> bool {
    use Derivation::*;
    let (input, mut stack) = (code.take(), Stack::<Derivation>::default());
    let mut locals =
        Vec::from_iter((0..code.locals.len()).map(|local| if local < code.params { Passed } else { Constant }));
    let (mut address_local, mut value_locals) = (None, rustc_hash::FxHashMap::default());
    for &instr in &input {
        let operands = stack.operands(code, instr.op);
        let least = operands.iter().copied().min().unwrap_or_default();
        let result = match (instr.op, operands) {
            (Op::GlobalGet(global), _) if Some(global) == stack_pointer => Frame,
            (Op::Get(local), _) => locals[local.index()],
            (Op::Set(local) | Op::Tee(local), _) => {
                locals[local.index()] = least;
                least
            }
            (Op::Load(..), _) => Loaded,
            (Op::Call(_), _) => Passed,
            (Op::Store(opcode, place), &[address, value @ (Loaded | Passed)]) if address != Frame => {
                let address = *address_local.get_or_insert_with(|| code.add_local(ValType::I32));
                let kept =
                    *value_locals.entry(stored_type(opcode)).or_insert_with(|| code.add_local(stored_type(opcode)));
                code.push_at(Op::Set(kept), instr.origin.serving()).push(Op::Tee(address)).push(Op::Get(address));
                code.push(Op::I32(place.offset as i32)).numeric(Opcode::I32Add).push(Op::I32(value as i32));
                code.push(Op::call(before_store)).push(Op::Get(kept));
                Constant
            }
            (Op::Other(..), _) => least.min(Passed),
            _ => least,
        };
        stack.step(code, instr.op, result);
        code.instrs.push(instr);
    }
    code.instrs.len() > input.len()
}

fn stored_type(opcode: Opcode) -> ValType {
    match opcode {
        Opcode::I32Store | Opcode::I32Store8 | Opcode::I32Store16 => ValType::I32,
        Opcode::F32Store => ValType::F32,
        Opcode::F64Store => ValType::F64,
        _ => ValType::I64,
    }
}
