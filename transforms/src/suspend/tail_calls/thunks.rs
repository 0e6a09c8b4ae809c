//! Thunks: tagged functions that make an ordinary call on behalf of a tail call.
//!
//! One that wraps a known function replaces it in tail calls, and in tables and references if it can
//! be tail-called through them.
//!
//! An indirect tail call whose target may come from outside needs one too, since nothing can tell a
//! foreign function from our own. But a loop of such calls must not grow the stack. So a global counts
//! the thunks in a chain of tail calls, and after a few they make true tail calls. If a foreign
//! function suspends after that, the rewind finds no tag, and traps.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use wasm_encoder::{BlockType, HeapType, Instruction, InstructionSink, RefType, ValType};
use wasmparser::Operator;

use crate::analysis::Analysis;
use crate::ir::{Body, BodyBuilder, Call, Callee, Definition, ElementItems, ElementMode, FuncId, Module, VALIDATED};

/// How many thunks a chain may have before a call of a slot that the module filled itself.
const CHAIN_TO_OWN_SLOT: i32 = 2;
/// And before any other.
const CHAIN: i32 = 12;

#[derive(Default)]
pub struct Thunks {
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
    pub fn redirect(&mut self, module: &mut Module, analysis: &mut Analysis, caller: FuncId, callee: Callee) {
        self.thunk(module, analysis, callee);
        self.redirected.insert((caller, callee));
    }

    /// Makes every reference to `target` refer to its thunk.
    pub fn substitute(&mut self, module: &mut Module, analysis: &mut Analysis, target: FuncId) {
        let thunk = self.thunk(module, analysis, Callee::Direct(target));
        self.substitutes.insert(target, thunk);
    }

    fn thunk(&mut self, module: &mut Module, analysis: &mut Analysis, callee: Callee) -> FuncId {
        if let Some(&thunk) = self.by_callee.get(&callee) {
            return thunk;
        }
        let thunk = if let Callee::Direct(target) = callee {
            let params = module.signature(target).params().len() as u32;
            let body = Body::generate(&[], |code| forward(code, params, Call { callee, tail: false }));
            module.add_function(
                format!("fermata.thunk.{}", module.display_name(target)),
                module.functions[target].ty,
                body,
            )
        } else {
            let chain = *self.chain.get_or_insert_with(|| module.add_global("__fermata_chain", ValType::I32));
            add_indirect_thunk(module, callee, chain, &mut self.own_slot_tests)
        };
        analysis.adopt(thunk, true);
        self.by_callee.insert(callee, thunk);
        thunk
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
        for id in module.functions.ids() {
            let Some(body) = module.functions[id].body() else { continue };
            let chain = self.chain.filter(|_| tagged.contains(&id));
            if chain.is_some()
                || body.uses().calls.iter().any(|(call, _)| self.redirected.contains(&(id, call.callee)))
                || body.uses().references.iter().any(|target| self.substitutes.contains_key(target))
            {
                module.functions[id].definition = Definition::Body(self.rewritten(module, id, body, chain, tagged));
            }
        }
        tagged.extend(self.by_callee.values());
        if !self.substitutes.is_empty() {
            let substitute = |function| self.substitutes.get(&function).copied().unwrap_or(function);
            module.constants_mut().for_each(|constant| constant.map_functions(substitute));
            for element in &mut module.elements {
                if let ElementItems::Functions(functions) = &mut element.items {
                    functions.iter_mut().for_each(|function| *function = substitute(*function));
                }
            }
            // The export that allowed a `ref.func` of the original does not allow one of its thunk.
            let referenced = module.bodies().flat_map(|(_, body)| &body.uses().references);
            let thunks: BTreeSet<_> = referenced.filter(|function| tagged.contains(function)).copied().collect();
            if !thunks.is_empty() {
                module.declare_references(thunks.into_iter().collect());
            }
        }
    }

    /// The chain's length is kept in a local meanwhile, so that ordinary calls start chains of their own.
    fn rewritten<'a>(
        &self,
        module: &Module,
        id: FuncId,
        body: &Body<'a>,
        chain: Option<u32>,
        tagged: &BTreeSet<FuncId>,
    ) -> Body<'a> {
        let mut builder = BodyBuilder::default();
        let mut locals = body.locals();
        let length = (module.signature(id).params().len() + locals.len()) as u32;
        if let Some(chain) = chain {
            locals.push(ValType::I32);
            builder.code().global_get(chain).local_set(length).i32_const(0).global_set(chain);
        }
        for (operator, range) in body.instructions() {
            if let Operator::RefFunc { function_index } = operator
                && let Some(thunk) = self.substitutes.get(&FuncId(function_index))
            {
                builder.replace(body, range.start).ref_func(thunk.0);
                continue;
            }
            let Some(Call { callee, tail: true }) = Call::of(&operator) else {
                builder.copy(body, range);
                continue;
            };
            let continues_chain = !matches!(callee, Callee::Direct(target) if !tagged.contains(&target));
            if let Some(chain) = chain.filter(|_| continues_chain) {
                builder.code().local_get(length).global_set(chain);
            }
            if self.redirected.contains(&(id, callee)) {
                builder.replace(body, range.start).return_call(self.by_callee[&callee].0);
            } else {
                builder.copy(body, range);
            }
        }
        builder.finish(&locals)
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
    let mut builder = BodyBuilder::default();
    builder.code().global_get(chain).i32_const(CHAIN).i32_ge_u();
    let target_type = match callee {
        Callee::Indirect { table, .. } => {
            builder.code().global_get(chain).i32_const(CHAIN_TO_OWN_SLOT).i32_ge_u();
            let test = *own_slot_tests.entry(table).or_insert_with(|| add_own_slot_test(module, table));
            builder.code().local_get(target).call(test.0).i32_and().i32_or();
            module.tables[table as usize].ty.index_type()
        }
        _ => ValType::Ref(RefType { nullable: true, heap_type: HeapType::Concrete(ty.0) }),
    };
    let mut code = builder.code();
    forward(code.if_(BlockType::Empty), target + 1, Call { callee, tail: true });
    code.end().global_get(chain).i32_const(1).i32_add().global_set(chain);
    forward(&mut code, target + 1, Call { callee, tail: false });
    code.i32_const(0).global_set(chain).end();
    let own_type = module.types.intern(&[signature.params(), &[target_type]].concat(), signature.results());
    module.add_function(format!("fermata.thunk.indirect_{}", module.functions.len()), own_type, builder.finish(&[]))
}

/// It tests whether an index lies in one of the table's active segments.
fn add_own_slot_test(module: &mut Module, table: u32) -> FuncId {
    let mut builder = BodyBuilder::default();
    builder.code().i32_const(0);
    for element in &module.elements {
        let ElementMode::Active { table: filled, offset } = &element.mode else { continue };
        if filled.unwrap_or(0) != table {
            continue;
        }
        builder.code().local_get(0);
        for operator in offset.operators().filter(|operator| *operator != Operator::End) {
            builder.encode(&Instruction::try_from(operator).expect(VALIDATED));
        }
        let len = match &element.items {
            ElementItems::Functions(items) => items.len(),
            ElementItems::Expressions(_, items) => items.len(),
        };
        match module.tables[table as usize].ty.table64 {
            true => _ = builder.code().i64_sub().i64_const(len as i64).i64_lt_u().i32_or(),
            false => _ = builder.code().i32_sub().i32_const(len as i32).i32_lt_u().i32_or(),
        }
    }
    builder.code().end();
    let ty = module.types.intern(&[module.tables[table as usize].ty.index_type()], &[ValType::I32]);
    module.add_function(format!("fermata.is_own_slot_{table}"), ty, builder.finish(&[]))
}
