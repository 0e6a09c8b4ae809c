//! The call graph, with its edges reversed.
//!
//! Indirect calls that share a source and a type form one *group*, which stands between their
//! callers and their targets. That keeps the graph linear in the size of the module.

use rustc_hash::FxHashMap;

use super::targets::{Source, Targets};
use crate::ir::{Callee, FuncId, Module, PerFunction, TypeId};

/// An index in [`CallGraph::groups`].
pub type GroupId = usize;

pub struct CallGroup {
    pub source: Source,
    /// In canonical form.
    pub ty: TypeId,
    pub callers: Vec<FuncId>,
    /// The module's own functions and imports that may have the type, or a subtype of it.
    pub targets: Vec<FuncId>,
    /// Whether a target may also come from outside.
    pub open: bool,
}

pub struct CallGraph {
    pub callers: PerFunction<Vec<FuncId>>,
    pub groups: Vec<CallGroup>,
    /// The groups in which each function is a target.
    pub target_of: PerFunction<Vec<GroupId>>,
    pub targets: Targets,
    /// By callee as it is written, so that one group may be here under equivalent types.
    group_ids: FxHashMap<Callee, GroupId>,
}

impl CallGraph {
    pub fn new(module: &Module) -> Self {
        let mut graph = Self {
            callers: module.functions.map(|_| Vec::new()),
            groups: Vec::new(),
            target_of: module.functions.map(|_| Vec::new()),
            targets: Targets::new(module),
            group_ids: FxHashMap::default(),
        };
        let mut by_key = FxHashMap::default();
        for (caller, body) in module.bodies() {
            for &(call, _) in &body.uses().calls {
                let (source, ty) = match call.callee {
                    Callee::Direct(callee) => {
                        graph.callers[callee].push(caller);
                        continue;
                    }
                    Callee::Indirect { table, ty } => (Source::Table(table), module.types.canonical(ty)),
                    Callee::Reference { ty } => (Source::Reference, module.types.canonical(ty)),
                };
                let id = *by_key.entry((source, ty)).or_insert_with(|| {
                    let open = graph.targets.contents(source).open;
                    graph.groups.push(CallGroup { source, ty, callers: Vec::new(), targets: Vec::new(), open });
                    graph.groups.len() - 1
                });
                graph.group_ids.insert(call.callee, id);
                graph.groups[id].callers.push(caller);
            }
        }

        let mut sources: Vec<_> = graph.groups.iter().map(|group| group.source).collect();
        sources.sort_unstable();
        sources.dedup();
        let mut narrower = FxHashMap::<_, Vec<_>>::default();
        for (id, group) in graph.groups.iter().enumerate() {
            module
                .types
                .ancestors(group.ty)
                .skip(1)
                .for_each(|ty| narrower.entry((group.source, ty)).or_default().push(id));
        }
        for source in sources {
            for &target in &graph.targets.contents(source).functions {
                let function = &module.functions[target];
                let wider = module.types.ancestors(function.ty).filter_map(|ty| by_key.get(&(source, ty)));
                // The host may supply an import with any subtype of its type.
                let narrower =
                    function.import().and_then(|_| narrower.get(&(source, module.types.canonical(function.ty))));
                for &id in wider.chain(narrower.into_iter().flatten()) {
                    graph.groups[id].targets.push(target);
                    graph.target_of[target].push(id);
                }
            }
        }
        graph
    }

    pub fn node(&self, module: &Module, callee: Callee) -> usize {
        match callee {
            Callee::Direct(function) => function.0 as usize,
            _ => module.functions.len() + self.group_ids[&callee],
        }
    }

    /// The edges the right way round, among nodes that are the functions and then the groups.
    pub fn callees(&self, module: &Module) -> Vec<Vec<usize>> {
        let node = |callee| self.node(module, callee);
        let functions = module.functions.iter().map(|function| {
            function.body().iter().flat_map(|body| &body.uses().calls).map(|(call, _)| node(call.callee)).collect()
        });
        let groups = self.groups.iter().map(|group| group.targets.iter().map(|target| target.0 as usize).collect());
        functions.chain(groups).collect()
    }

    /// The group of an indirect call that some body of the module makes.
    pub fn group_of(&self, callee: Callee) -> Option<GroupId> {
        self.group_ids.get(&callee).copied()
    }
}
