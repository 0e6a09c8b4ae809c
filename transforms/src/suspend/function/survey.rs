//! Finds a function's sites, and the constructs and handlers that hold them.
//!
//! A function that never returns restores its own arguments, and nothing follows its call. So a rewind may as well
//! make *another* call of it. The first is a site, and later ones in its scope, at any depth, are its *echoes*.

use rustc_hash::FxHashMap;

use super::Context;
use super::outline::{Echo, Site};
use crate::ir::{Call, Callee, Code, Form, FuncId, Label, Op, VALIDATED};

/// A legacy `catch` or `catch_all`.
#[derive(Clone, Copy, Default)]
pub struct Handler {
    pub has_site: bool,
    pub is_rethrown: bool,
}

pub struct Survey {
    pub sites: Vec<Site>,
    pub echoes: Vec<Echo>,
    /// For each label, whether its construct holds a site, whether it has an `Else`, and the index of its `End`.
    pub has_site: Vec<bool>,
    pub has_else: Vec<bool>,
    pub ends: Vec<u32>,
    /// By the index of its `Catch`.
    pub handlers: FxHashMap<u32, Handler>,
}

pub fn survey(context: &Context, code: &Code) -> Survey {
    let labels = code.constructs.len();
    let mut survey = Survey {
        sites: Vec::new(),
        echoes: Vec::new(),
        has_site: vec![false; labels],
        has_else: vec![false; labels],
        ends: vec![0; labels],
        handlers: FxHashMap::default(),
    };
    // The open constructs, and how many of them, from the outermost, are known to hold a site in their present arm.
    let (mut open, mut known) = (vec![Label::FUNCTION], 0);
    let mut present_handler = FxHashMap::default();
    let mut originals =
        Originals { has_source_lines: code.has_source_lines(), scopes: Vec::new(), sites: FxHashMap::default() };
    for (index, instr) in (0..).zip(&code.instrs) {
        match instr.op {
            Op::Open(label) => {
                open.push(label);
                originals.open(code, label);
            }
            Op::End(label) => {
                originals.close(label);
                survey.ends[label.index()] = index;
                open.pop();
                known = known.min(open.len());
            }
            Op::Else(label) => survey.has_else[label.index()] = true,
            Op::Catch(label, _) => {
                present_handler.insert(label, index);
                known = known.min(open.len() - 1);
            }
            Op::Rethrow(label) => {
                survey.handlers.entry(*present_handler.get(&label).expect(VALIDATED)).or_default().is_rethrown = true
            }
            Op::Call(Call { callee, tail: false }) if let Some(site) = site(context, code, callee, index) => {
                if let (true, Callee::Direct(callee)) = (site.is_final, callee)
                    && let Some(site) = originals.find_or_add(code, callee, survey.sites.len(), &survey.ends)
                {
                    survey.echoes.push(Echo { callee, site });
                    continue;
                }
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
    let repeats_arguments = context.analysis.site(code.function, callee)?.repeats_arguments;
    Some(Site {
        at,
        repeats_arguments,
        is_final: !repeats_arguments
            && code.instrs[at as usize + 1].op == Op::Unreachable
            && matches!(callee, Callee::Direct(callee) if context.dead_ends.contains(module, callee)),
        arguments: module.types.signature(module.callee_type(callee)).params().len() as u32,
        may_leave_module: match callee {
            Callee::Direct(target) => module.functions[target].import().is_some(),
            _ => graph.group_of(callee).is_none_or(|group| graph.groups[group].open),
        },
        passes_table_entry: matches!(callee, Callee::Direct(callee) if context.entry_takers.contains(&callee)),
        operand_sources: Vec::new(),
    })
}

/// The final sites that a call could echo at this point.
struct Originals {
    /// Whether a backtrace would show the line of the wrong call.
    has_source_lines: bool,
    /// The open constructs that will be scopes if they hold a site, each with whether it or one around it catches.
    scopes: Vec<(Label, bool)>,
    /// For each callee, a site and its scope.
    sites: FxHashMap<FuncId, (usize, Label)>,
}

impl Originals {
    fn innermost(&self) -> (Label, bool) {
        self.scopes.last().copied().unwrap_or((Label::FUNCTION, false))
    }

    fn open(&mut self, code: &Code, label: Label) {
        let form = code.construct(label).form;
        if form == Form::Loop || form.catches() {
            self.scopes.push((label, form.catches() || self.innermost().1));
        }
    }

    fn close(&mut self, label: Label) {
        self.scopes.pop_if(|scope| scope.0 == label);
    }

    /// Without a site to echo, the call becomes the site `next`.
    fn find_or_add(&mut self, code: &Code, callee: FuncId, next: usize, ends: &[u32]) -> Option<usize> {
        let (scope, is_caught) = self.innermost();
        // A handler would go on with the other call's values, and a reference has no harmless stand-in.
        let takes_reference = code.module.signature(callee).params().iter().any(|ty| ty.is_reference());
        if is_caught || takes_reference || self.has_source_lines {
            return None;
        }
        let original = self.sites.get(&callee).filter(|(_, scope)| ends[scope.index()] == 0).map(|found| found.0);
        if original.is_none() {
            self.sites.insert(callee, (next, scope));
        }
        original
    }
}
