//! Finds the locals that are live at each site, and wherever else a rewind arrives.
//!
//! Locals are solved 64 at a time, walking backwards from their reads and visiting only the nodes in
//! which one of them is live. That is linear unless very many locals are live across very many
//! nodes. Such a function exhausts a budget, and its remaining locals count as live everywhere.

use super::code::Code;
use super::flow::{self, Access, Flow, Node};
use super::local_set::LocalSet;

/// Steps for each node and edge. Compiled code needs a tenth of this.
const BUDGET: usize = 40;

pub struct Liveness {
    /// What the code after each site reads, with what its handlers read.
    pub sites: Vec<LocalSet>,
    /// What is live at the start of each scope.
    pub scopes: Vec<LocalSet>,
    /// What is live where each target of each scope resumes.
    pub targets: Vec<Vec<LocalSet>>,
    /// Locals that were not solved, and are in none of the sets above.
    pub everywhere: LocalSet,
    pub written_in_loops: LocalSet,
    /// Whether the compiler seems to have given one local to values that are never live together.
    pub reuses_locals: bool,
}

pub fn solve(code: &Code) -> Liveness {
    let mut flow = flow::build(code);
    let resumes = || code.scopes.iter().flat_map(|scope| &scope.targets).filter_map(|target| target.resume);
    let asked: Vec<_> = flow
        .sites
        .iter()
        .chain(&flow.scopes)
        .copied()
        .chain(resumes().map(|label| flow.labels[label.index()]))
        .collect();
    let mut accesses = std::mem::take(&mut flow.accesses);
    let reuses_locals = reuses_locals(&accesses, code.locals.len());
    let word_of = |access: &Access| LocalSet::place(access.local).0;
    if code.locals.len() > 64 {
        accesses.sort_by_key(word_of);
    }

    let mut solver = Solver::new(&flow, &asked);
    let mut everywhere = LocalSet::default();
    for accesses in accesses.chunk_by(|a, b| word_of(a) == word_of(b)) {
        if solver.steps > BUDGET * (flow.nodes + flow.edges()) {
            accesses.iter().filter(|access| !access.is_write).for_each(|access| everywhere.insert(access.local));
        } else {
            solver.solve_word(word_of(&accesses[0]), accesses);
        }
    }

    let mut answers = solver.answers.into_iter();
    let sites = answers.by_ref().take(code.sites.len()).collect();
    let scopes = answers.by_ref().take(code.scopes.len()).collect();
    let mut at_target = |resume: Option<_>| resume.and_then(|_| answers.next()).unwrap_or_default();
    let targets =
        code.scopes.iter().map(|scope| scope.targets.iter().map(|target| at_target(target.resume)).collect()).collect();
    Liveness { sites, scopes, targets, everywhere, written_in_loops: flow.written_in_loops, reuses_locals }
}

/// Without that step, nearly every local is written in one place.
fn reuses_locals(accesses: &[Access], locals: usize) -> bool {
    let mut writes = vec![0u32; locals];
    accesses.iter().for_each(|access| writes[access.local.0 as usize] += u32::from(access.is_write));
    let written = |times| writes.iter().filter(|&&writes| writes >= times).count();
    written(2) * 4 >= written(1)
}

#[derive(Clone, Copy)]
struct State {
    live: u64,
    written: u64,
    /// Its position in `Solver::answers`, if its set is wanted.
    answer: u32,
}

struct Solver<'f> {
    flow: &'f Flow,
    nodes: Vec<State>,
    /// The nodes in which `live` is not zero.
    touched: Vec<Node>,
    /// A bit for each node whose predecessors have yet to hear of its set.
    dirty: Vec<u64>,
    dirty_count: usize,
    /// No word of `dirty` above this one has a bit set.
    highest: usize,
    answers: Vec<LocalSet>,
    steps: usize,
}

impl<'f> Solver<'f> {
    fn new(flow: &'f Flow, asked: &[Node]) -> Self {
        let mut nodes = vec![State { live: 0, written: 0, answer: u32::MAX }; flow.nodes];
        (0..).zip(asked).for_each(|(answer, &node)| nodes[node as usize].answer = answer);
        let (dirty, answers) = (vec![0; flow.nodes.div_ceil(64)], vec![LocalSet::default(); asked.len()]);
        Self {
            flow,
            nodes,
            touched: Vec::with_capacity(flow.nodes),
            dirty,
            dirty_count: 0,
            highest: 0,
            answers,
            steps: 0,
        }
    }

    fn solve_word(&mut self, word: u32, accesses: &[Access]) {
        self.highest = 0;
        for access in accesses {
            let bit = LocalSet::place(access.local).1;
            if access.is_write {
                self.nodes[access.node as usize].written |= bit;
            } else {
                self.make_live(access.node, bit);
            }
        }
        while let Some(node) = self.take_last_dirty() {
            let live = self.nodes[node as usize].live;
            let predecessors = self.flow.predecessors(node);
            self.steps += 1 + predecessors.len();
            for &predecessor in predecessors {
                self.make_live(predecessor, live & !self.nodes[predecessor as usize].written);
            }
        }
        for node in self.touched.drain(..) {
            let state = &mut self.nodes[node as usize];
            let live = std::mem::take(&mut state.live);
            if let Some(answer) = self.answers.get_mut(state.answer as usize) {
                answer.insert_word(word, live);
            }
        }
        accesses.iter().for_each(|access| self.nodes[access.node as usize].written = 0);
    }

    #[inline]
    fn make_live(&mut self, node: Node, bits: u64) {
        let live = &mut self.nodes[node as usize].live;
        if bits & !*live == 0 {
            return;
        }
        if *live == 0 {
            self.touched.push(node);
        }
        *live |= bits;
        let (word, bit) = (node as usize / 64, 1 << (node % 64));
        self.dirty_count += usize::from(self.dirty[word] & bit == 0);
        self.dirty[word] |= bit;
        self.highest = self.highest.max(word);
    }

    /// Working from the end of the code backwards visits most nodes once.
    #[inline]
    fn take_last_dirty(&mut self) -> Option<Node> {
        self.dirty_count = self.dirty_count.checked_sub(1)?;
        while self.dirty[self.highest] == 0 {
            self.highest -= 1;
            self.steps += 1;
        }
        let bit = self.dirty[self.highest].ilog2();
        self.dirty[self.highest] ^= 1 << bit;
        Some(self.highest as Node * 64 + bit)
    }
}
