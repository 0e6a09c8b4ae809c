//! Finds the locals that are live at each site, and wherever else a rewind arrives.

use rustc_hash::FxHashSet;

use super::outline::{Goal, Outline, Scope};
use crate::analysis::{Access, Flow, LocalSet, liveness};
use crate::ir::{Code, Op};

pub struct Live {
    /// What the code after each site reads, with what its handlers read.
    pub sites: Vec<LocalSet>,
    /// What is live at the start of each scope.
    pub scopes: Vec<LocalSet>,
    /// What is live where each target of each scope resumes.
    pub targets: Vec<Vec<LocalSet>>,
    /// What is live where any decoy of a dispatch leads.
    pub at_decoys: LocalSet,
    /// Locals that were not solved, and are in none of the sets above.
    pub everywhere: LocalSet,
    /// The locals that are written in a loop which holds a site.
    pub written_in_loops: LocalSet,
    /// Those that enter a vast loop, and are not written in it.
    pub constant_in_vast_loops: LocalSet,
    /// Whether the compiler seems to have given one local to values that are never live together.
    pub reuses_locals: bool,
}

pub fn solve(code: &Code, outline: &Outline) -> Live {
    let flow = Flow::new(code, &Vec::from_iter(outline.marks.iter().map(|mark| mark.0)));
    let resumes = outline.scopes.iter().flat_map(|scope| &scope.targets).filter_map(|target| target.resume);
    let asked: Vec<_> = flow.cuts.iter().copied().chain(resumes.map(|label| flow.labels[label.index()])).collect();
    let mut answer_of = vec![u32::MAX; flow.nodes().len()];
    (0..).zip(&asked).for_each(|(answer, &node)| answer_of[node as usize] = answer);
    let mut answers = vec![LocalSet::default(); asked.len()];
    let cases = outline.scopes.iter().flat_map(|scope| &scope.vast).flat_map(|vast| vast.cases.iter().flatten());
    let decoys: FxHashSet<_> = cases.map(|label| flow.labels[label.index()]).collect();
    let mut at_decoys = LocalSet::default();
    let everywhere = liveness::solve(&flow, |node, live| {
        if decoys.contains(&node) {
            at_decoys.insert_word(live.word, live.at_start);
        }
        if let Some(answer) = answers.get_mut(answer_of[node as usize] as usize) {
            answer.insert_word(live.word, live.at_start);
        }
    });

    let (mut answers, mut sites, mut scopes) =
        (answers.into_iter(), Vec::with_capacity(outline.sites.len()), Vec::new());
    for ((_, goal), live) in outline.marks.iter().zip(&mut answers) {
        if matches!(goal, Goal::Site(_)) { sites.push(live) } else { scopes.push(live) }
    }
    let mut at_target = |resume: Option<_>| resume.and_then(|_| answers.next()).unwrap_or_default();
    let targets = outline
        .scopes
        .iter()
        .map(|scope| scope.targets.iter().map(|target| at_target(target.resume)).collect())
        .collect();
    let written = |scope: &Scope| {
        let instrs = code.instrs[scope.instrs.clone()].iter();
        instrs.filter_map(|instr| if let Op::Set(local) | Op::Tee(local) = instr.op { Some(local) } else { None })
    };
    let written_in_loops = outline.scopes.iter().filter(|scope| scope.outer_loop.is_none()).flat_map(written).collect();
    let mut constant_in_vast_loops = LocalSet::default();
    for (scope, entering) in outline.scopes.iter().zip(&scopes).filter(|(scope, _)| scope.vast.is_some()) {
        constant_in_vast_loops.add_all(&LocalSet::without(entering, &written(scope).collect()));
    }
    Live {
        sites,
        scopes,
        targets,
        at_decoys,
        everywhere,
        written_in_loops,
        constant_in_vast_loops,
        reuses_locals: reuses_locals(&flow.accesses, code.locals.len()),
    }
}

/// Without that step, nearly every local is written in one place.
fn reuses_locals(accesses: &[Access], locals: usize) -> bool {
    let mut writes = vec![0u32; locals];
    accesses.iter().for_each(|access| writes[access.local.index()] += u32::from(access.is_write));
    let written = |times| writes.iter().filter(|&&writes| writes >= times).count();
    written(2) * 4 >= written(1)
}
