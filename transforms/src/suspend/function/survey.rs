//! Finds a function's sites, and the constructs and handlers that hold them.

use rustc_hash::FxHashMap;

use super::Context;
use super::outline::Site;
use crate::ir::{Call, Callee, Code, Label, Op, VALIDATED};

/// A legacy `catch` or `catch_all`.
#[derive(Clone, Copy, Default)]
pub struct Handler {
    pub has_site: bool,
    pub is_rethrown: bool,
}

pub struct Survey {
    pub sites: Vec<Site>,
    /// For each label, whether its construct holds a site, and the index of its `End`.
    pub has_site: Vec<bool>,
    pub ends: Vec<u32>,
    /// By the index of its `Catch`.
    pub handlers: FxHashMap<u32, Handler>,
}

pub fn survey(context: &Context, code: &Code) -> Survey {
    let labels = code.constructs.len();
    let mut survey = Survey {
        sites: Vec::new(),
        has_site: vec![false; labels],
        ends: vec![0; labels],
        handlers: FxHashMap::default(),
    };
    // The open constructs, and how many of them, from the outermost, are known to hold a site in their present arm.
    let (mut open, mut known) = (vec![Label::FUNCTION], 0);
    let mut present_handler = FxHashMap::default();
    for (index, instr) in (0..).zip(&code.instrs) {
        match instr.op {
            Op::Open(label) => open.push(label),
            Op::End(label) => {
                survey.ends[label.index()] = index;
                open.pop();
                known = known.min(open.len());
            }
            Op::Catch(label, _) => {
                present_handler.insert(label, index);
                known = known.min(open.len() - 1);
            }
            Op::Rethrow(label) => {
                survey.handlers.entry(*present_handler.get(&label).expect(VALIDATED)).or_default().is_rethrown = true
            }
            Op::Call(Call { callee, tail: false }) if let Some(site) = site(context, code, callee, index) => {
                survey.sites.push(site);
                for label in &open[std::mem::replace(&mut known, open.len())..] {
                    survey.has_site[label.index()] = true;
                    if let Some(&handler) = present_handler.get(label) {
                        survey.handlers.entry(handler).or_default().has_site = true;
                    }
                }
            }
            _ => {}
        }
    }
    survey
}

fn site(context: &Context, code: &Code, callee: Callee, at: u32) -> Option<Site> {
    let (module, graph) = (code.module, &context.analysis.graph);
    Some(Site {
        at,
        repeats_arguments: context.analysis.site(code.function, callee)?.repeats_arguments,
        arguments: module.types.signature(module.callee_type(callee)).params().len() as u32,
        may_leave_module: match callee {
            Callee::Direct(target) => module.functions[target].import().is_some(),
            _ => graph.group_of(callee).is_none_or(|group| graph.groups[group].open),
        },
        passes_table_entry: matches!(callee, Callee::Direct(callee) if context.entry_takers.contains(&callee)),
        operand_sources: Vec::new(),
    })
}
