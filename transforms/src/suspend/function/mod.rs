//! Instruments one function, knowing nothing of the others but which calls are sites.
//!
//! ```text
//! decode → restructure (with operands) → liveness (on flow) → layout (with grouping) → emit
//! ```

mod code;
mod decode;
mod emit;
mod flow;
mod grouping;
mod layout;
mod liveness;
mod local_set;
mod locals;
mod operands;
mod restructure;
mod rewind;
mod segments;
mod unwind;
mod writer;

use rustc_hash::FxHashMap;

use super::abi::Abi;
use super::helpers::Unfinished;
use super::strategy::Policy;
use super::tail_calls::Tagged;
use crate::analysis::{Analysis, FunctionSet};
use crate::ir::{Body, BodyValidators, FuncId, Module};

pub use decode::Scratch;

/// What all functions share.
pub struct Context<'c> {
    pub module: &'c Module<'c>,
    pub analysis: &'c Analysis,
    pub validators: &'c BodyValidators,
    pub abi: &'c Abi,
    pub tagged: &'c FxHashMap<FuncId, Tagged>,
    /// Functions that take a table entry for which null is an acceptable stand-in.
    pub entry_takers: &'c FunctionSet,
    pub policy: Policy,
    pub multi_value: bool,
    /// Whether to shorten padded numbers here, since no later step will.
    pub shortens: bool,
    /// Whether other modules write frames among ours.
    pub shares_buffer: bool,
}

pub struct Instrumented<'a> {
    pub body: Unfinished<'a>,
    pub sites: usize,
    pub frame_size: u32,
}

/// Returns `None` if all its sites turn out to be unreachable.
pub fn instrument<'a>(
    context: &Context,
    function: FuncId,
    body: &Body<'a>,
    scratch: &mut Scratch,
) -> Option<Instrumented<'a>> {
    let decoded = decode::decode(context, function, body, scratch);
    let sites = decoded.code.sites.len();
    if sites == 0 && !context.tagged.contains_key(&function) {
        return None;
    }
    let code = restructure::restructure(context, decoded);
    let layout = layout::plan(&code, &liveness::solve(&code), &context.policy);
    let (body, frame_size) = emit::emit(context, function, body, code, &layout);
    Some(Instrumented { body, sites, frame_size })
}
