//! The control-flow graph, with the reads and writes of locals in each basic block.
//!
//! Each `try` and `try_table` has one extra node that stands for "an exception arrives here". Calls
//! and throws lead to it, and it leads to the handlers and to the next such node, so the graph stays
//! linear however deeply they nest.

use super::code::{Code, Form, Kind, Label};
use super::local_set::LocalSet;
use super::locals::Local;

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
    /// Nodes are numbered in the order of the code.
    pub nodes: usize,
    pub accesses: Vec<Access>,
    /// Where each node's entries start in `predecessors`.
    starts: Vec<u32>,
    predecessors: Vec<Node>,
    /// The node that starts with each site's call.
    pub sites: Vec<Node>,
    /// The node that starts with each scope's dispatch.
    pub scopes: Vec<Node>,
    /// The node that a branch to each label leads to.
    pub labels: Vec<Node>,
    /// The locals that are written in a loop which holds a site.
    pub written_in_loops: LocalSet,
}

impl Flow {
    pub fn predecessors(&self, node: Node) -> &[Node] {
        &self.predecessors[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    pub fn edges(&self) -> usize {
        self.predecessors.len()
    }
}

struct Builder<'c> {
    code: &'c Code,
    flow: Flow,
    /// `None` after an instruction that does not fall through.
    current: Option<Node>,
    edges: Vec<(Node, Node)>,
    branches: Vec<(Node, Label)>,
    /// For an `if`, the node of its test until `else` is seen. For a `try`, its exception node.
    pending: Vec<Node>,
    /// For each local, the last node that read it and the last that wrote it.
    last_access: Vec<[Node; 2]>,
    next_access: usize,
    /// How many of the open loops hold a site.
    open_loops: u32,
}

pub fn build(code: &Code) -> Flow {
    let flow = Flow {
        nodes: 1,
        accesses: Vec::with_capacity(code.ops.len() / 3 + code.accesses.len()),
        starts: Vec::new(),
        predecessors: Vec::new(),
        sites: vec![UNKNOWN; code.sites.len()],
        scopes: vec![UNKNOWN; code.scopes.len()],
        labels: vec![UNKNOWN; code.constructs.len()],
        written_in_loops: LocalSet::default(),
    };
    let mut builder = Builder {
        code,
        flow,
        current: Some(0),
        next_access: 0,
        open_loops: 0,
        edges: Vec::with_capacity(code.ops.len()),
        branches: Vec::with_capacity(code.ops.len() / 4),
        pending: vec![UNKNOWN; code.constructs.len()],
        last_access: vec![[UNKNOWN; 2]; code.locals.len()],
    };
    code.ops.iter().for_each(|op| builder.visit(op.kind));
    builder.finish()
}

impl Builder<'_> {
    #[inline]
    fn visit(&mut self, kind: Kind) {
        let code = self.code;
        match kind {
            Kind::Plain | Kind::Pure | Kind::Moved => {}
            Kind::Statements(end) => {
                let accesses = std::mem::replace(&mut self.next_access, end as usize)..end as usize;
                code.accesses[accesses].iter().for_each(|&(local, is_write)| self.access(local, is_write));
            }
            Kind::Get(local) => self.access(local, false),
            Kind::Set(local) | Kind::Tee(local) => self.access(local, true),
            Kind::Site(site) => self.flow.sites[site as usize] = self.split(),
            Kind::Dispatch(scope) => self.flow.scopes[scope as usize] = self.split(),
            Kind::Open(label) => self.open(label),
            Kind::Else(label) => {
                let test = std::mem::replace(&mut self.pending[label.index()], UNKNOWN);
                self.start_arm(label, test);
            }
            Kind::Catch(handler) => {
                let owner = code.handlers[handler as usize].owner;
                self.start_arm(owner, self.pending[owner.index()]);
            }
            Kind::End(label) => self.end(label),
            Kind::Branch(label) => {
                self.branch(label);
                self.current = None;
            }
            Kind::BranchIf(label) | Kind::BranchUnless(label) => {
                self.branch(label);
                self.split();
            }
            Kind::Table(table) => {
                let labels = code.labels(&code.tables[table as usize]);
                labels.chunk_by(|a, b| a == b).for_each(|run| self.branch(run[0]));
                self.current = None;
            }
            Kind::Return | Kind::Exit | Kind::Rethrow(_) => self.current = None,
            Kind::MayThrowTo(catcher) => {
                self.edges.extend(self.current.map(|node| (node, self.pending[catcher.index()])));
                self.split();
            }
        }
    }

    #[inline]
    fn access(&mut self, local: Local, is_write: bool) {
        let Some(node) = self.current else { return };
        let [read, written] = &mut self.last_access[local.0 as usize];
        let already = if is_write {
            std::mem::replace(written, node) == node
        } else {
            *written == node || std::mem::replace(read, node) == node
        };
        if !already {
            self.flow.accesses.push(Access { node, local, is_write });
            if is_write && self.open_loops > 0 {
                self.flow.written_in_loops.insert(local);
            }
        }
    }

    fn add_node(&mut self) -> Node {
        self.flow.nodes += 1;
        self.flow.nodes as Node - 1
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
        let construct = self.code.construct(label);
        match construct.form {
            Form::Block => {}
            Form::Loop => {
                self.open_loops += u32::from(construct.has_site);
                self.flow.labels[label.index()] = self.split();
            }
            Form::If => {
                self.pending[label.index()] = self.current.unwrap_or(UNKNOWN);
                self.split();
            }
            Form::Try | Form::TryTable => {
                let arrival = self.add_node();
                self.pending[label.index()] = arrival;
                self.edges.extend(construct.next_catcher.map(|next| (arrival, self.pending[next.index()])));
                if construct.form == Form::TryTable {
                    self.branches.extend(self.code.labels(&construct.clauses).iter().map(|&clause| (arrival, clause)));
                }
            }
        }
    }

    /// Leaves the construct from the current node, and goes on in an arm that `from` leads to.
    fn start_arm(&mut self, label: Label, from: Node) {
        self.branch(label);
        self.current = Some(from);
        self.split();
    }

    fn end(&mut self, label: Label) {
        let form = self.code.construct(label).form;
        if form == Form::Loop {
            self.open_loops -= u32::from(self.code.construct(label).has_site);
            // No branch leads to the end of a loop.
            self.split();
            return;
        }
        let after = self.split();
        self.flow.labels[label.index()] = after;
        if form == Form::If && self.pending[label.index()] != UNKNOWN {
            self.edges.push((self.pending[label.index()], after));
        }
    }

    fn finish(mut self) -> Flow {
        let flow = &mut self.flow;
        self.edges.extend(self.branches.iter().map(|&(node, label)| (node, flow.labels[label.index()])));
        flow.starts = vec![0; flow.nodes + 1];
        self.edges.iter().for_each(|&(_, to)| flow.starts[to as usize] += 1);
        (1..=flow.nodes).for_each(|node| flow.starts[node] += flow.starts[node - 1]);
        flow.predecessors = vec![0; self.edges.len()];
        for &(from, to) in &self.edges {
            flow.starts[to as usize] -= 1;
            flow.predecessors[flow.starts[to as usize] as usize] = from;
        }
        self.flow
    }
}
