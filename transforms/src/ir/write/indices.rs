//! The one map from ids to the indices of the output.

use std::convert::Infallible;

use wasm_encoder::ConstExpr;
use wasm_encoder::reencode::{Error, Reencode};

use crate::ir::{Constant, Definition, FuncId, Import, Module, PerFunction, VALIDATED};

pub struct Indices {
    functions: PerFunction<Option<u32>>,
    globals: Vec<u32>,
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
        function_order.sort_by_key(|&id| rank(module.functions[id].import()));
        let mut functions = module.functions.map(|_| None);
        for (index, &id) in (0..).zip(&function_order) {
            functions[id] = Some(index);
        }
        for id in module.functions.ids() {
            let mut survivor = id;
            while let Definition::MergedInto(other) = module.functions[survivor].definition {
                survivor = other;
            }
            functions[id] = functions[survivor];
        }

        let mut global_order: Vec<_> = (0..module.globals.len() as u32).collect();
        global_order.sort_by_key(|&id| rank(module.globals[id as usize].import()));
        let mut globals = vec![0; global_order.len()];
        for (index, &id) in (0..).zip(&global_order) {
            globals[id as usize] = index;
        }
        Self { functions, globals, function_order, global_order }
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

    pub fn moves_functions(&self) -> bool {
        self.functions.ids().any(|id| self.moves_function(id))
    }

    pub fn moves_globals(&self) -> bool {
        !self.globals.is_sorted()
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

    fn global_index(&mut self, id: u32) -> Result<u32, Error> {
        Ok(self.global(id))
    }
}
