//! Thunks: tagged functions that make an ordinary call on behalf of a tail call.
//!
//! One that wraps a known function replaces it in tail calls, and in tables and references if it can
//! be tail-called through them.
//!
//! An indirect tail call whose target may come from outside needs one too, since nothing can tell a
//! foreign function from our own. But a loop of such calls must not grow the stack. So a global counts
//! the thunks in a chain of tail calls, and after a few they make true tail calls. If a foreign
//! function suspends after that, the rewind finds no tag, and traps.
//!
//! A trap or an exception can leave that count raised. So nothing relies on a thunk to lower it: every
//! ordinary call that can reach a tagged function, and every call from the host, sets it to zero.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use wasm_encoder::{BlockType, Encode, HeapType, Instruction, InstructionSink, RefType, ValType};
use wasmparser::Operator;

use crate::ir::{
    Body, Call, Callee, Code, ElementItems, ElementMode, FuncId, Instr, Module, Op, PerFunction, VALIDATED,
};

/// How many thunks a chain may have before a call of a slot that the module filled itself.
const CHAIN_TO_OWN_SLOT: i32 = 2;
/// And before any other.
const CHAIN: i32 = 12;

#[derive(Default)]
pub struct Thunks {
    /// Of the functions that were there before the thunks.
    pub names: PerFunction<String>,
    by_callee: BTreeMap<Callee, FuncId>,
    redirected: FxHashSet<(FuncId, Callee)>,
    substitutes: BTreeMap<FuncId, FuncId>,
    /// The global that passes a chain's length to the next function, if any thunk is indirect.
    chain: Option<u32>,
    /// For each table, the function that tells whether the module filled a slot itself.
    own_slot_tests: BTreeMap<u32, FuncId>,
}

impl Thunks {
    /// Sends the caller's tail calls of `callee` through a thunk.
    pub fn redirect(&mut self, module: &mut Module, caller: FuncId, callee: Callee) {
        self.thunk(module, callee);
        self.redirected.insert((caller, callee));
    }

    /// Makes every reference to `target` refer to its thunk.
    pub fn substitute(&mut self, module: &mut Module, target: FuncId) {
        let thunk = self.thunk(module, Callee::Direct(target));
        self.substitutes.insert(target, thunk);
    }

    fn thunk(&mut self, module: &mut Module, callee: Callee) -> FuncId {
        if let Some(&thunk) = self.by_callee.get(&callee) {
            return thunk;
        }
        let thunk = if let Callee::Direct(target) = callee {
            let params = module.signature(target).params().len() as u32;
            let body = Body::generate(&[], |code| forward(code, params, Call { callee, tail: false }));
            module.add_function(format!("fermata.thunk.{}", self.names[target]), module.functions[target].ty, body)
        } else {
            let chain = *self.chain.get_or_insert_with(|| module.add_global("__fermata_chain", ValType::I32));
            add_indirect_thunk(module, callee, chain, &mut self.own_slot_tests)
        };
        self.by_callee.insert(callee, thunk);
        thunk
    }

    /// Adds the function through which the host enters a tagged one.
    pub fn add_entry(&self, module: &mut Module, target: FuncId) -> FuncId {
        let body = Body::generate(&[], |code| {
            self.chain.into_iter().for_each(|chain| _ = code.i32_const(0).global_set(chain));
            forward(
                code,
                module.signature(target).params().len() as u32,
                Call { callee: Callee::Direct(target), tail: false },
            );
        });
        module.add_function(format!("fermata.enter.{}", self.names[target]), module.functions[target].ty, body)
    }

    pub fn all(&self) -> impl Iterator<Item = FuncId> {
        self.by_callee.values().copied()
    }

    /// The indirect thunks, each with the global that it sets.
    pub fn chained(&self) -> impl Iterator<Item = (FuncId, u32)> {
        let indirect = self.by_callee.iter().filter(|(callee, _)| !matches!(callee, Callee::Direct(_)));
        indirect.filter_map(|(_, &thunk)| Some((thunk, self.chain?)))
    }

    /// Rewrites the module to use the thunks, and adds them to `tagged`.
    pub fn install(&self, module: &mut Module, tagged: &mut BTreeSet<FuncId>) {
        let is_direct = |(callee, thunk): (&Callee, &FuncId)| matches!(callee, Callee::Direct(_)).then_some(*thunk);
        tagged.extend(self.by_callee.iter().filter_map(is_direct));
        let chained: FxHashSet<_> = self.chained().map(|(thunk, _)| thunk).collect();
        let affected = module.functions_where(|id, uses| {
            let is_changed = |&(call, _): &(Call, u32)| {
                self.redirected.contains(&(id, call.callee)) || self.chain_of(call.callee, tagged).is_some()
            };
            !chained.contains(&id)
                && ((self.chain.is_some() && tagged.contains(&id))
                    || uses.calls.iter().any(is_changed)
                    || uses.references.iter().any(|target| self.substitutes.contains_key(target)))
        });
        module.rewrite(affected, |code| {
            self.rewrite(code, tagged);
            true
        });
        tagged.extend(self.by_callee.values());
        if !self.substitutes.is_empty() {
            let substitute = |function| self.substitutes.get(&function).copied().unwrap_or(function);
            module.replace_functions_in_constants(substitute);
            // The export that allowed a `ref.func` of the original does not allow one of its thunk.
            let referenced = module.bodies().flat_map(|(_, body)| &body.uses().references);
            let thunks: BTreeSet<_> = referenced.filter(|function| tagged.contains(function)).copied().collect();
            module.declare_references(thunks.into_iter().collect());
        }
    }

    /// The global for the length of chains, if there is one and a call can reach a function that reads it.
    fn chain_of(&self, callee: Callee, tagged: &BTreeSet<FuncId>) -> Option<u32> {
        self.chain.filter(|_| !matches!(callee, Callee::Direct(target) if !tagged.contains(&target)))
    }

    /// A tagged function keeps the chain's length in a local, so that its ordinary calls start chains of their own.
    fn rewrite(&self, code: &mut Code, tagged: &BTreeSet<FuncId>) {
        let input = code.take();
        let length = self.chain.filter(|_| tagged.contains(&code.function)).map(|chain| {
            let length = code.add_local(ValType::I32);
            code.push(Op::GlobalGet(chain)).push(Op::Set(length)).push(Op::I32(0)).push(Op::GlobalSet(chain));
            length
        });
        for Instr { mut op, origin } in input {
            match &mut op {
                Op::RefFunc(function) => *function = self.substitutes.get(function).copied().unwrap_or(*function),
                Op::Call(call) => {
                    if let Some(chain) = self.chain_of(call.callee, tagged) {
                        code.push(length.filter(|_| call.tail).map_or(Op::I32(0), Op::Get)).push(Op::GlobalSet(chain));
                    }
                    if call.tail && self.redirected.contains(&(code.function, call.callee)) {
                        call.callee = Callee::Direct(self.by_callee[&call.callee]);
                    }
                }
                _ => {}
            }
            code.push_at(op, origin);
        }
    }
}

fn forward(code: &mut InstructionSink, params: u32, call: Call) {
    (0..params).for_each(|param| _ = code.local_get(param));
    call.emit(code);
}

/// It takes the target, as an index or a reference, after the arguments.
fn add_indirect_thunk(
    module: &mut Module,
    callee: Callee,
    chain: u32,
    own_slot_tests: &mut BTreeMap<u32, FuncId>,
) -> FuncId {
    let ty = module.callee_type(callee);
    let signature = module.types.signature(ty).clone();
    let target = signature.params().len() as u32;
    let (test, target_type) = match callee {
        Callee::Indirect { table, .. } => {
            let test = *own_slot_tests.entry(table).or_insert_with(|| add_own_slot_test(module, table));
            (Some(test), module.tables[table as usize].ty.index_type())
        }
        _ => (None, ValType::Ref(RefType { nullable: true, heap_type: HeapType::Concrete(ty.0) })),
    };
    let body = Body::generate(&[], |code| {
        code.global_get(chain).i32_const(CHAIN).i32_ge_u();
        if let Some(test) = test {
            code.global_get(chain)
                .i32_const(CHAIN_TO_OWN_SLOT)
                .i32_ge_u()
                .local_get(target)
                .call(test.0)
                .i32_and()
                .i32_or();
        }
        forward(code.if_(BlockType::Empty), target + 1, Call { callee, tail: true });
        code.end().global_get(chain).i32_const(1).i32_add().global_set(chain);
        forward(code, target + 1, Call { callee, tail: false });
        code.i32_const(0).global_set(chain);
    });
    let own_type = module.types.intern(&[signature.params(), &[target_type]].concat(), signature.results());
    module.add_function(format!("fermata.thunk.indirect_{}", module.functions.len()), own_type, body)
}

/// It tests whether an index lies in one of the table's active segments.
fn add_own_slot_test(module: &mut Module, table: u32) -> FuncId {
    let body = Body::assemble(&[], |bytes| {
        InstructionSink::new(bytes).i32_const(0);
        for element in &module.elements {
            let ElementMode::Active { table: filled, offset } = &element.mode else { continue };
            if filled.unwrap_or(0) != table {
                continue;
            }
            InstructionSink::new(bytes).local_get(0);
            for operator in offset.operators().filter(|operator| *operator != Operator::End) {
                Instruction::try_from(operator).expect(VALIDATED).encode(bytes);
            }
            let len = match &element.items {
                ElementItems::Functions(items) => items.len(),
                ElementItems::Expressions(_, items) => items.len(),
            };
            match module.tables[table as usize].ty.table64 {
                true => _ = InstructionSink::new(bytes).i64_sub().i64_const(len as i64).i64_lt_u().i32_or(),
                false => _ = InstructionSink::new(bytes).i32_sub().i32_const(len as i32).i32_lt_u().i32_or(),
            }
        }
        InstructionSink::new(bytes).end();
    });
    let ty = module.types.intern(&[module.tables[table as usize].ty.index_type()], &[ValType::I32]);
    module.add_function(format!("fermata.is_own_slot_{table}"), ty, body)
}
