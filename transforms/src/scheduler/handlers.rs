//! Calls that put the scheduler's state right when an exception passes.

use wasm_encoder::{BlockType, Catch, InstructionSink, ValType};

use crate::ir::{FuncId, Module};

/// The kind of handler that the module has, and that added code may therefore use.
#[derive(Clone, Copy)]
pub enum Handlers {
    Absent,
    Legacy,
    TryTable,
}

impl Handlers {
    pub fn of(module: &Module) -> Self {
        match module.bodies().map(|(_, body)| body.uses()).find(|uses| uses.has_legacy_try || uses.has_try_table) {
            None => Self::Absent,
            Some(uses) if uses.has_try_table => Self::TryTable,
            Some(_) => Self::Legacy,
        }
    }

    /// Passes the parameters on to `callee`, and runs `restore` if that throws.
    pub fn call(
        self,
        module: &mut Module,
        code: &mut InstructionSink,
        callee: FuncId,
        restore: impl Fn(&mut InstructionSink),
    ) {
        if let Self::Absent = self {
            call_with_params(module, code, callee);
            return;
        }
        module.types.intern_results(module.functions[callee].ty);
        let ty = module.types.block_type(module.signature(callee).results());
        let call = |code: &mut InstructionSink| _ = call_with_params(module, code, callee);
        if let Self::Legacy = self {
            call(code.try_(ty));
            restore(code.catch_all());
            code.rethrow(0).end();
        } else {
            call(
                code.block(ty)
                    .block(BlockType::Result(ValType::EXNREF))
                    .try_table(BlockType::Empty, [Catch::AllRef { label: 0 }]),
            );
            restore(code.br(2).end().unreachable().end());
            code.throw_ref().end();
        }
    }
}

pub fn call_with_params<'c, 's>(
    module: &Module,
    code: &'c mut InstructionSink<'s>,
    callee: FuncId,
) -> &'c mut InstructionSink<'s> {
    let params = module.signature(callee).params().len() as u32;
    (0..params).fold(code, |code, param| code.local_get(param)).call(callee.0)
}
