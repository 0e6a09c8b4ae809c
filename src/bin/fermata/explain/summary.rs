//! The rankings and lists that describe a whole module.

use std::cmp::Reverse;

use wasm_fermata::{Allocation, Explanation, FunctionInfo, ImportCost, IndirectCost, InstrumentedFunction, Report};

pub struct Summary<'e> {
    pub functions: usize,
    pub instrumented: usize,
    pub imports: Vec<ImportCost<'e>>,
    pub indirect_calls: Vec<IndirectCost<'e>>,
    pub growth: Vec<Measured<'e>>,
    pub frames: Vec<Measured<'e>>,
    /// All of them, since they have no rank.
    pub allocations: Vec<Allocation>,
}

pub type Measured<'e> = (&'e FunctionInfo, InstrumentedFunction);

impl<'e> Summary<'e> {
    pub fn new(explanation: &'e Explanation, report: &Report, rows: usize) -> Self {
        let ranked = |measure: fn(&InstrumentedFunction) -> usize| {
            let mut ranking: Vec<_> = report.instrumented.iter().filter(|function| measure(function) > 0).collect();
            ranking.sort_by_key(|function| Reverse(measure(function)));
            let described = ranking
                .into_iter()
                .filter_map(|function| Some((explanation.functions().get(function.index as usize)?, function.clone())));
            described.take(rows).collect()
        };
        Self {
            functions: report.functions,
            instrumented: report.instrumented.len(),
            imports: explanation.import_costs().into_iter().take(rows).collect(),
            indirect_calls: explanation.indirect_costs().into_iter().take(rows).collect(),
            growth: ranked(|function| function.size_after.saturating_sub(function.size_before)),
            frames: ranked(|function| function.frame_size),
            allocations: report.allocations.clone(),
        }
    }
}
