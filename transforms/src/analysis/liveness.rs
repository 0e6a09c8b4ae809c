//! Finds the locals that are live at the start and at the end of each node of a function's graph.
//!
//! Locals are solved 64 at a time, walking backwards from their reads and visiting only the nodes in
//! which one of them is live. That is linear unless very many locals are live across very many
//! nodes. Such a function exhausts a budget, and its remaining locals count as live everywhere.

use super::flow::{Access, Flow, Node};
use super::local_set::LocalSet;

/// Steps for each node and edge. Compiled code needs a tenth of this.
const BUDGET: usize = 40;

/// One word of a [`LocalSet`], at both ends of a node.
pub struct LiveWord {
    pub word: u32,
    pub at_start: u64,
    pub at_end: u64,
}

/// Reports each word that is not empty, in ascending order. Returns the locals that it gave up on.
pub fn solve(flow: &Flow, mut report: impl FnMut(Node, LiveWord)) -> LocalSet {
    let word_of = |access: &Access| LocalSet::place(access.local).0;
    let mut accesses = std::borrow::Cow::from(&flow.accesses);
    if accesses.iter().any(|access| word_of(access) > 0) {
        accesses.to_mut().sort_by_key(word_of);
    }
    let (mut solver, mut everywhere) = (Solver::new(flow), LocalSet::default());
    for accesses in accesses.chunk_by(|a, b| word_of(a) == word_of(b)) {
        if solver.steps > BUDGET * (flow.nodes().len() + flow.edges()) {
            accesses.iter().filter(|access| !access.is_write).for_each(|access| everywhere.insert(access.local));
        } else {
            solver.solve_word(word_of(&accesses[0]), accesses, &mut report);
        }
    }
    everywhere
}

/// What is live at the end of each node, and at the start of the function.
pub struct Liveness {
    pub flow: Flow,
    pub at_ends: Vec<LocalSet>,
    pub on_entry: LocalSet,
    /// Locals that were not solved, and are in none of the sets above.
    pub everywhere: LocalSet,
}

impl Liveness {
    pub fn of(code: &crate::ir::Code) -> Self {
        let flow = Flow::new(code, &[]);
        let (mut at_ends, mut on_entry) = (vec![LocalSet::default(); flow.nodes().len()], LocalSet::default());
        let everywhere = solve(&flow, |node, live| {
            at_ends[node as usize].insert_word(live.word, live.at_end);
            if node == 0 {
                on_entry.insert_word(live.word, live.at_start);
            }
        });
        Self { flow, at_ends, on_entry, everywhere }
    }
}

#[derive(Clone, Copy, Default)]
struct NodeState {
    live: u64,
    written: u64,
    live_at_end: u64,
}

struct Solver<'f> {
    flow: &'f Flow,
    nodes: Vec<NodeState>,
    /// The nodes in which anything is live.
    touched: Vec<Node>,
    /// A bit for each node whose predecessors have yet to hear of its set.
    dirty: Vec<u64>,
    dirty_count: usize,
    /// No word of `dirty` above this one has a bit set.
    highest: usize,
    steps: usize,
}

impl<'f> Solver<'f> {
    fn new(flow: &'f Flow) -> Self {
        let count = flow.nodes().len();
        let (nodes, dirty) = (vec![NodeState::default(); count], vec![0; count.div_ceil(64)]);
        Self { flow, nodes, touched: Vec::with_capacity(count), dirty, dirty_count: 0, highest: 0, steps: 0 }
    }

    fn solve_word(&mut self, word: u32, accesses: &[Access], report: &mut impl FnMut(Node, LiveWord)) {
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
                let state = &mut self.nodes[predecessor as usize];
                if state.live | state.live_at_end == 0 {
                    self.touched.push(predecessor);
                }
                state.live_at_end |= live;
                let passing = live & !state.written;
                self.make_live(predecessor, passing);
            }
        }
        for node in self.touched.drain(..) {
            let state = &mut self.nodes[node as usize];
            report(
                node,
                LiveWord {
                    word,
                    at_start: std::mem::take(&mut state.live),
                    at_end: std::mem::take(&mut state.live_at_end),
                },
            );
        }
        accesses.iter().for_each(|access| self.nodes[access.node as usize].written = 0);
    }

    #[inline]
    fn make_live(&mut self, node: Node, bits: u64) {
        let NodeState { live, live_at_end, .. } = &mut self.nodes[node as usize];
        if bits & !*live == 0 {
            return;
        }
        if *live | *live_at_end == 0 {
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
