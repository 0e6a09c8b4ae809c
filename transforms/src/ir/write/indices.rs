//! The one map from ids to the indices of the output.

use std::convert::Infallible;

use wasm_encoder::ConstExpr;
use wasm_encoder::reencode::{Error, Reencode};

use crate::ir::{
    Callee, Constant, Definition, FuncId, GlobalSource, Import, Module, PerFunction, TypeId, Uses, VALIDATED,
};

pub struct Indices {
    functions: PerFunction<Option<u32>>,
    globals: Vec<u32>,
    types: Option<Vec<u32>>,
    /// The functions of the output, in its order.
    pub function_order: Vec<FuncId>,
    pub global_order: Vec<u32>,
}

/// Sorts imports, in their own order, before definitions.
fn rank(import: Option<&Import>) -> u64 {
    import.map_or(u64::MAX, |import| import.position.into())
}

impl Indices {
    pub fn of(module: &Module) -> Self {
        let is_written =
            |&id: &FuncId| matches!(module.functions[id].definition, Definition::Import(_) | Definition::Body(_));
        let mut function_order: Vec<_> = module.functions.ids().filter(is_written).collect();
        function_order.sort_by_key(|&id| (rank(module.functions[id].import()), module.functions[id].rank));
        let mut functions = module.functions.map(|_| None);
        for (index, &id) in (0..).zip(&function_order) {
            functions[id] = Some(index);
        }

        let mut global_order: Vec<_> = (0..module.globals.len() as u32)
            .filter(|&id| !matches!(module.globals[id as usize].source, GlobalSource::Removed))
            .collect();
        global_order.sort_by_key(|&id| rank(module.globals[id as usize].import()));
        let mut globals = vec![u32::MAX; module.globals.len()];
        (0..).zip(&global_order).for_each(|(index, &id)| globals[id as usize] = index);

        let types = module.types.order.as_ref().map(|order| {
            let mut indices = vec![0; module.types.all().len()];
            (0..).zip(order).for_each(|(index, id)| indices[id.0 as usize] = index);
            (0..indices.len() as u32).map(|id| indices[module.types.canonical(TypeId(id)).0 as usize]).collect()
        });
        Self { functions, globals, types, function_order, global_order }
    }

    pub fn ty(&self, id: TypeId) -> u32 {
        self.types.as_ref().map_or(id.0, |types| types[id.0 as usize])
    }

    /// Whether any index in a body has to change.
    pub fn moves_any(&self, uses: &Uses) -> bool {
        let moves_callee = |callee| match callee {
            Callee::Direct(function) => self.moves_function(function),
            Callee::Indirect { ty, .. } | Callee::Reference { ty } => self.ty(ty) != ty.0,
        };
        uses.calls.iter().any(|(call, _)| moves_callee(call.callee))
            || uses.references.iter().any(|&function| self.moves_function(function))
            || uses.globals.iter().any(|&(global, _)| self.global(global) != global)
            || uses.block_types.iter().any(|&ty| self.ty(ty) != ty.0)
    }

    pub fn function(&self, id: FuncId) -> u32 {
        self.functions[id].expect("a function is removed only when nothing mentions it")
    }

    pub fn global(&self, id: u32) -> u32 {
        self.globals[id as usize]
    }

    pub fn moves_function(&self, id: FuncId) -> bool {
        self.functions[id] != Some(id.0)
    }

    pub fn constant(mut self: &Self, constant: &Constant) -> ConstExpr {
        self.const_expr(constant.parsed()).expect(VALIDATED)
    }
}

impl Reencode for &Indices {
    type Error = Infallible;

    fn function_index(&mut self, id: u32) -> Result<u32, Error> {
        Ok(self.function(FuncId(id)))
    }

    fn type_index(&mut self, id: u32) -> Result<u32, Error> {
        Ok(self.ty(TypeId(id)))
    }

    fn global_index(&mut self, id: u32) -> Result<u32, Error> {
        Ok(self.global(id))
    }
}
