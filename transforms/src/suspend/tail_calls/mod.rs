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
use crate::analysis::{Analysis, Runtime};
use crate::ir::{Callee, FuncId, Module};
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

pub fn prepare(
    module: &mut Module,
    analysis: &mut Analysis,
    abi: &Abi,
    helpers: &mut Helpers,
) -> FxHashMap<FuncId, Tagged> {
    let mut sites = Vec::new();
    for (id, body) in module.bodies().filter(|&(id, _)| analysis.is_instrumented(id)) {
        let tail_calls = body.uses().calls.iter().filter(|(call, _)| call.tail);
        sites.extend(
            tail_calls.filter(|(call, _)| analysis.site(id, call.callee).is_some()).map(|(call, _)| (id, call.callee)),
        );
    }
    if sites.is_empty() {
        return FxHashMap::default();
    }

    let mut tagged = BTreeSet::new();
    let mut thunks = Thunks::default();
    let mut seen_groups = FxHashSet::default();
    for (caller, callee) in sites {
        tagged.insert(caller);
        let Some(group) = analysis.graph.group_of(callee) else {
            match callee {
                Callee::Direct(target) if analysis.is_instrumented(target) => _ = tagged.insert(target),
                _ => thunks.redirect(module, analysis, caller, callee),
            }
            continue;
        };
        if analysis.graph.groups[group].open || analysis.is_listed(caller) {
            thunks.redirect(module, analysis, caller, callee);
        }
        if seen_groups.insert(group) {
            for target in analysis.graph.groups[group].targets.clone() {
                if analysis.is_instrumented(target) {
                    tagged.insert(target);
                } else if analysis.suspends_uninstrumented(target) && analysis.runtime(target) != Some(Runtime::Bottom)
                {
                    thunks.substitute(module, analysis, target);
                }
            }
        }
    }
    thunks.install(module, &mut tagged);
    let mut tagged = forwarders::add(module, &tagged, abi, helpers);
    for (thunk, chain) in thunks.chained() {
        tagged.get_mut(&thunk).expect("thunks are tagged").chain = Some(chain);
    }
    tagged
}
