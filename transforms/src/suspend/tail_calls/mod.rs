//! Lets a function suspend although the one that was called has left the stack by a tail call.
//!
//! Tail calls between instrumented functions stay as they are and leave no frame. So a rewind may
//! enter `f` and find the frame of `g`, which `f` had tail-called. Every function that makes or
//! receives such a call is therefore *tagged*: it ends its frame with a number that names it, and a
//! rewind that enters it goes to a *forwarder*, which pops the tag and tail-calls the owner.
//!
//! Anything else that can suspend writes no tag, so it is reached through a *thunk*: a tagged
//! function that makes an ordinary call.

mod forwarders;
mod thunks;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use wasm_encoder::{BlockType, InstructionSink};

use super::abi::Abi;
use super::helpers::Helpers;
use crate::Error;
use crate::analysis::{Analysis, FunctionSet, Runtime};
use crate::ir::{Callee, FuncId, Module, TypeId};
use thunks::Thunks;

#[derive(Clone, Copy)]
pub struct Tagged {
    pub tag: i32,
    forwarder: FuncId,
    /// The global that a forwarder sets, to tell the owner that the next frame is its own.
    forwarded: u32,
    /// The global that an indirect thunk has set, and would have cleared after its call.
    chain: Option<u32>,
}

impl Tagged {
    /// The first thing that a rewind does on entering the function.
    pub fn enter(self, code: &mut InstructionSink, has_frames: bool) {
        if has_frames {
            code.global_get(self.forwarded).i32_eqz().if_(BlockType::Empty).return_call(self.forwarder.0).end();
            code.i32_const(0).global_set(self.forwarded);
        } else {
            code.return_call(self.forwarder.0);
        }
    }

    /// The last thing that an unwind does, before it pushes the tag that this leaves on the stack.
    pub fn leave(self, code: &mut InstructionSink) {
        if let Some(chain) = self.chain {
            code.i32_const(0).global_set(chain);
        }
        code.i32_const(self.tag);
    }
}

#[derive(Default)]
pub struct TailCalls {
    /// The added functions, all of which are to be instrumented.
    pub wrappers: FunctionSet,
    tagged: BTreeSet<FuncId>,
    /// The type of a function or of a tail call, with that of what it can lead to.
    hops: Vec<(TypeId, TypeId)>,
    thunks: Thunks,
}

impl TailCalls {
    /// A tag shows whose frame it is, so a tagged function leaves `identified`. If it is exported, a wrapper takes its place.
    pub fn prepare(module: &mut Module, analysis: &Analysis, identified: &mut Vec<FuncId>) -> Self {
        let mut sites = Vec::new();
        for (id, body) in module.bodies().filter(|&(id, _)| analysis.is_instrumented(id)) {
            let tail_calls =
                body.uses().calls.iter().filter(|(call, _)| call.tail && analysis.site(id, call.callee).is_some());
            sites.extend(tail_calls.map(|(call, _)| (id, call.callee)));
        }
        let mut this = Self::default();
        if sites.is_empty() {
            return this;
        }

        let referenced: FunctionSet = module.referenced_functions().collect();
        let (mut seen_groups, mut unsure_groups) = (FxHashSet::default(), FxHashSet::default());
        this.thunks.names = module.display_names().map(|name| name.to_string());
        for (caller, callee) in sites {
            this.tagged.insert(caller);
            this.hops.push((module.functions[caller].ty, module.callee_type(callee)));
            let needs_thunk = match (callee, analysis.graph.group_of(callee)) {
                (Callee::Direct(target), _) if analysis.is_instrumented(target) => {
                    this.tagged.insert(target);
                    false
                }
                (_, Some(id)) => {
                    let group = &analysis.graph.groups[id];
                    // A function that is only exported gets into a table by way of the host, like a foreign one.
                    let targets = group.targets.iter().copied().filter(|target| referenced.contains(target));
                    if seen_groups.insert(id) && !this.take_in_targets(module, analysis, group.ty, targets) {
                        unsure_groups.insert(id);
                    }
                    group.open || unsure_groups.contains(&id) || analysis.is_listed(caller)
                }
                (_, None) => true,
            };
            if needs_thunk {
                this.thunks.redirect(module, caller, callee);
            }
        }
        this.thunks.install(module, &mut this.tagged);
        this.wrappers.extend(this.thunks.all());

        // A loader tells C's function pointers apart by the functions that they export and put in the table.
        let is_dynamic = module.custom("dylink.0").is_some();
        let exported: FunctionSet =
            module.exported_functions().filter(|id| !(is_dynamic && referenced.contains(id))).collect();
        let mut entries = FxHashMap::default();
        identified.retain_mut(|id| {
            let is_tagged = this.tagged.contains(id);
            if is_tagged && exported.contains(id) {
                *id = *entries.entry(*id).or_insert_with(|| this.thunks.add_entry(module, *id));
                return true;
            }
            !is_tagged
        });
        this.wrappers.extend(entries.values());
        module.replace_exports(&entries);
        this
    }

    /// Tags the targets of an indirect tail call, or gives them thunks. Returns whether that was possible for all.
    fn take_in_targets(
        &mut self,
        module: &mut Module,
        analysis: &Analysis,
        ty: TypeId,
        targets: impl Iterator<Item = FuncId>,
    ) -> bool {
        let mut has_all = true;
        for target in targets {
            let own_type = module.functions[target].ty;
            if analysis.is_instrumented(target) {
                self.tagged.insert(target);
            } else if !analysis.suspends_uninstrumented(target) || analysis.runtime(target) == Some(Runtime::Bottom) {
                continue;
            } else if module.functions[target].import().is_some() && module.types.is_extensible(own_type) {
                // The host may supply a subtype, which a thunk would not have.
                has_all = false;
                continue;
            } else {
                self.thunks.substitute(module, target);
            }
            self.hops.push((ty, own_type));
        }
        has_all
    }

    pub fn add_forwarders(
        &self,
        module: &mut Module,
        abi: &Abi,
        helpers: &Helpers,
    ) -> Result<FxHashMap<FuncId, Tagged>, Error> {
        let mut tagged = forwarders::add(module, &self.tagged, &self.hops, abi, helpers)?;
        for (thunk, chain) in self.thunks.chained() {
            tagged.get_mut(&thunk).expect("thunks are tagged").chain = Some(chain);
        }
        Ok(tagged)
    }
}
