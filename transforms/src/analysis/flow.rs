//! The control-flow graph of one function, with the reads and writes of locals in each basic block.
//!
//! Each `try` and `try_table` has one extra node that stands for "an exception arrives here". Calls
//! and throws lead to it, and it leads to the handlers and to the next such node, so the graph stays
//! linear however deeply they nest.

use std::ops::Range;

use crate::ir::{Code, Form, Label, Local, Op};

/// Nodes are numbered in the order of the code.
pub type Node = u32;

const UNKNOWN: Node = Node::MAX;

/// The first access to a local in a node, or a later write.
#[derive(Clone, Copy)]
pub struct Access {
    pub node: Node,
    pub local: Local,
    pub is_write: bool,
}

pub struct Flow {
    pub accesses: Vec<Access>,
    /// The node that starts at each of the instructions that were asked for.
    pub cuts: Vec<Node>,
    /// The node that a branch to each label leads to.
    pub labels: Vec<Node>,
    /// Each node's first instruction, and then the end of the code.
    firsts: Vec<u32>,
    /// Where each node's entries start in `predecessors`.
    starts: Vec<u32>,
    predecessors: Vec<Node>,
}

struct FlowBuilder<'c> {
    code: &'c Code<'c, 'c>,
    flow: Flow,
    /// `None` after an instruction that does not fall through.
    current: Option<Node>,
    /// Where the next node starts.
    next_first: u32,
    edges: Vec<(Node, Node)>,
    branches: Vec<(Node, Label)>,
    /// For an `if`, the node of its test until `else` is seen. For a `try`, its exception node.
    pending: Vec<Node>,
    /// The exception node that a throw leads to from here.
    catcher: Option<Node>,
    /// The same just outside each label, and just inside it.
    catchers: Vec<[Option<Node>; 2]>,
    /// For each local, the last node that read it and the last that wrote it.
    last_access: Vec<[Node; 2]>,
}

impl Flow {
    /// A node starts at each instruction in `cuts`, which is sorted. A block needs no `Open`.
    pub fn new(code: &Code, cuts: &[u32]) -> Self {
        let (length, labels) = (code.instrs.len(), code.constructs.len());
        let flow = Self {
            accesses: Vec::with_capacity(length / 3),
            cuts: Vec::with_capacity(cuts.len()),
            labels: vec![UNKNOWN; labels],
            firsts: Vec::with_capacity(length / 4 + 2),
            starts: Vec::new(),
            predecessors: Vec::new(),
        };
        let mut builder = FlowBuilder {
            code,
            flow,
            current: None,
            next_first: 0,
            edges: Vec::with_capacity(length / 3),
            branches: Vec::with_capacity(length / 8),
            pending: vec![UNKNOWN; labels],
            catcher: None,
            catchers: vec![[None; 2]; labels],
            last_access: vec![[UNKNOWN; 2]; code.locals.len()],
        };
        builder.split();
        let mut start = 0;
        for &cut in cuts {
            builder.visit_all(start..cut);
            start = cut;
            builder.next_first = cut;
            let node = builder.split();
            builder.flow.cuts.push(node);
        }
        builder.visit_all(start..length as u32);
        builder.finish()
    }

    pub fn nodes(&self) -> Range<Node> {
        0..self.firsts.len() as Node - 1
    }

    pub fn instructions(&self, node: Node) -> Range<usize> {
        self.firsts[node as usize] as usize..self.firsts[node as usize + 1] as usize
    }

    pub fn predecessors(&self, node: Node) -> &[Node] {
        &self.predecessors[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    pub fn edges(&self) -> usize {
        self.predecessors.len()
    }
}

impl FlowBuilder<'_> {
    fn visit_all(&mut self, range: Range<u32>) {
        for (index, instr) in range.clone().zip(&self.code.instrs[range.start as usize..range.end as usize]) {
            match instr.op {
                Op::Get(local) => self.access(local, false),
                Op::Set(local) | Op::Tee(local) => self.access(local, true),
                Op::Numeric(_) | Op::I32(_) | Op::Load(..) | Op::Store(..) => {}
                op => {
                    self.next_first = index + 1;
                    self.visit(op);
                }
            }
        }
    }

    fn visit(&mut self, op: Op) {
        match op {
            Op::Open(label) => self.open(label),
            Op::Else(label) => {
                let test = std::mem::replace(&mut self.pending[label.index()], UNKNOWN);
                self.start_arm(label, test);
            }
            Op::Catch(label, _) => {
                self.catcher = self.catchers[label.index()][0];
                self.catchers[label.index()][1] = self.catcher;
                self.start_arm(label, self.pending[label.index()]);
            }
            Op::End(label) => self.end(label),
            Op::Br(label) => self.branch(label),
            Op::BrIf(label) | Op::BrOn(label, _) => {
                self.branch(label);
                self.split();
            }
            Op::BrTable(table) => self.code.table(table).chunk_by(|a, b| a == b).for_each(|run| self.branch(run[0])),
            Op::Call(call) if call.tail => {}
            Op::Call(_) | Op::Throw(_) | Op::ThrowRef | Op::Rethrow(_) if self.catcher.is_some() => {
                self.edges.extend(self.current.zip(self.catcher));
                self.split();
            }
            _ => {}
        }
        if !op.continues() {
            self.current = None;
        }
    }

    #[inline]
    fn access(&mut self, local: Local, is_write: bool) {
        let Some(node) = self.current else { return };
        let [read, written] = &mut self.last_access[local.index()];
        let already = match is_write {
            true => std::mem::replace(written, node) == node,
            false => *written == node || std::mem::replace(read, node) == node,
        };
        if !already {
            self.flow.accesses.push(Access { node, local, is_write });
        }
    }

    fn add_node(&mut self) -> Node {
        self.flow.firsts.push(self.next_first);
        self.flow.firsts.len() as Node - 1
    }

    /// Starts a node into which the current one falls.
    fn split(&mut self) -> Node {
        let next = self.add_node();
        self.edges.extend(self.current.replace(next).map(|node| (node, next)));
        next
    }

    fn branch(&mut self, label: Label) {
        self.branches.extend(self.current.map(|node| (node, label)));
    }

    fn open(&mut self, label: Label) {
        let outside = self.catcher;
        match self.code.construct(label).form {
            Form::Block => {}
            Form::Loop => self.flow.labels[label.index()] = self.split(),
            Form::If => {
                self.pending[label.index()] = self.current.unwrap_or(UNKNOWN);
                self.split();
            }
            form @ (Form::Try(_) | Form::TryTable(_)) => {
                let arrival = self.add_node();
                (self.pending[label.index()], self.catcher) = (arrival, Some(arrival));
                let next =
                    if let Form::Try(Some(delegate)) = form { self.catchers[delegate.index()][1] } else { outside };
                self.edges.extend(next.map(|next| (arrival, next)));
                if let Form::TryTable(clauses) = form {
                    self.branches.extend(self.code.clauses(clauses).iter().map(|clause| (arrival, clause.label)));
                }
                self.split();
            }
        }
        self.catchers[label.index()] = [outside, self.catcher];
    }

    /// Leaves the construct from the current node, and goes on in an arm that `from` leads to.
    fn start_arm(&mut self, label: Label, from: Node) {
        self.branch(label);
        self.current = Some(from);
        self.split();
    }

    fn end(&mut self, label: Label) {
        let (form, after) = (self.code.construct(label).form, self.split());
        if form != Form::Loop {
            self.flow.labels[label.index()] = after;
        }
        if form == Form::If && self.pending[label.index()] != UNKNOWN {
            self.edges.push((self.pending[label.index()], after));
        }
        if form.catches() {
            self.catcher = self.catchers[label.index()][0];
        }
    }

    fn finish(mut self) -> Flow {
        let flow = &mut self.flow;
        flow.firsts.push(self.code.instrs.len() as u32);
        self.edges.extend(self.branches.iter().map(|&(node, label)| (node, flow.labels[label.index()])));
        flow.starts = vec![0; flow.firsts.len()];
        self.edges.iter().for_each(|&(_, to)| flow.starts[to as usize] += 1);
        (1..flow.starts.len()).for_each(|node| flow.starts[node] += flow.starts[node - 1]);
        flow.predecessors = vec![0; self.edges.len()];
        for &(from, to) in &self.edges {
            flow.starts[to as usize] -= 1;
            flow.predecessors[flow.starts[to as usize] as usize] = from;
        }
        self.flow
    }
}
