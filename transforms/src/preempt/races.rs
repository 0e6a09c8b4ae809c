//! Offers a switch of threads before a store of what may have been loaded, where a real thread could lose an update.
//!
//! ```wat
//! (i32.store (local.get $counter)
//!   (i32.add (i32.load (local.get $counter)) (i32.const 1))
//!   ;; here, with the address
//! )
//! ```

use rustc_hash::FxHashMap;
use wasm_encoder::ValType;

use crate::analysis::stack_pointer;
use crate::ir::{Body, Code, FuncId, Module, Op, Opcode, Stack};

/// An address this close above the stack pointer is taken to be the thread's own.
const OWN_STACK: i32 = 8192;

/// What is known of a value. Branches are ignored, since a mistake only makes a race harder to find.
#[derive(Clone, Copy, Default)]
struct Provenance {
    /// Values with the same name are equal.
    name: Option<ValueName>,
    /// The address and offset of the first load that went into it.
    source: Option<(ValueName, u32)>,
    /// Whether any load, parameter or result did.
    may_be_loaded: bool,
    /// Whether it is the stack pointer, give or take a constant. Other threads seldom use a frame.
    is_frame: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum ValueName {
    Constant(i32),
    Parameter(usize),
    ResultOf(usize),
}

/// `jostle` takes an address, and a doubt: 0 if the value came from that address, and otherwise 1.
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
    let (input, mut stack) = (code.take(), Stack::<Provenance>::default());
    let unknown = |name| Provenance { name: Some(name), may_be_loaded: true, ..Provenance::default() };
    let mut locals = vec![Provenance::default(); code.locals.len()];
    (0..code.params).for_each(|local| locals[local] = unknown(ValueName::Parameter(local)));
    let (mut address_local, mut value_locals) = (None, FxHashMap::default());
    for (index, &instr) in input.iter().enumerate() {
        let (operands, own) = (stack.operands(code, instr.op), ValueName::ResultOf(index));
        let derived = Provenance {
            name: Some(own),
            source: operands.iter().find_map(|operand| operand.source),
            may_be_loaded: operands.iter().any(|operand| operand.may_be_loaded),
            is_frame: false,
        };
        let result = match (instr.op, operands) {
            (Op::I32(value), _) => Provenance { name: Some(ValueName::Constant(value)), ..derived },
            (Op::GlobalGet(global), _) => Provenance { is_frame: Some(global) == stack_pointer, ..derived },
            (Op::Get(local), _) => locals[local.index()],
            (Op::Set(local) | Op::Tee(local), &[value]) => {
                locals[local.index()] = value;
                value
            }
            (Op::Numeric(Opcode::I32Add | Opcode::I32Sub), &[left, _]) => {
                Provenance { is_frame: left.is_frame && !derived.may_be_loaded, ..derived }
            }
            (Op::Load(_, place), &[address]) => {
                Provenance { source: address.name.map(|name| (name, place.offset)), ..unknown(own) }
            }
            (Op::Call(_) | Op::Other(..), _) => Provenance { may_be_loaded: true, ..derived },
            (Op::Store(opcode, place), &[address, value]) if value.may_be_loaded && !address.is_frame => {
                let is_update =
                    value.source.is_some_and(|source| (Some(source.0), source.1) == (address.name, place.offset));
                let (address, ty) =
                    (*address_local.get_or_insert_with(|| code.add_local(ValType::I32)), stored_type(opcode));
                let kept = *value_locals.entry(ty).or_insert_with(|| code.add_local(ty));
                code.push_at(Op::Set(kept), instr.origin.serving()).push(Op::Tee(address)).push(Op::Get(address));
                code.push(Op::I32(place.offset as i32)).numeric(Opcode::I32Add).push(Op::I32((!is_update).into()));
                code.push(Op::call(before_store)).push(Op::Get(kept));
                derived
            }
            _ => derived,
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
