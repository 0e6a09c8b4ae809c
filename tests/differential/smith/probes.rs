//! The code that goes into a wasm-smith module.
//!
//! Pauses alone would prove little: most of its locals stay zero, and most of its values are never used. So probes
//! also give locals and operands fresh values, and mix them into a digest at address 0 of the buffer's memory.

use fastrand::Rng;
use fermata_testkit::inject::{Injector, Point};
use wasm_encoder::{InstructionSink, MemArg};
use wasmparser::{ExternalKind, Operator, ValType};

pub struct Probes {
    rng: Rng,
    wide_buffer: bool,
    /// Some functions get no pause, so that they suspend only through their callees, if at all.
    function_pauses: bool,
    exported_functions: usize,
}

impl Probes {
    pub fn new(mut rng: Rng) -> Self {
        Self { wide_buffer: rng.u8(..8) == 0, function_pauses: true, exported_functions: 0, rng }
    }

    /// A local that is sure to be initialised.
    fn local(&mut self, point: &Point) -> Option<(u32, ValType)> {
        let index = self.rng.choice(0..point.validator.len_locals())?;
        Some((index, point.validator.get_local_type(index)?)).filter(|(_, ty)| ty.is_defaultable())
    }

    fn address(&self, code: &mut InstructionSink) {
        if self.wide_buffer {
            code.i64_const(0)
        } else {
            code.i32_const(0)
        };
    }

    fn load_digest(&self, point: &Point, code: &mut InstructionSink) {
        self.address(code);
        code.i64_load(digest(point));
    }

    fn read(&mut self, point: &Point, code: &mut InstructionSink, (local, ty): (u32, ValType)) {
        self.address(code);
        self.load_digest(point, code);
        code.i64_const(0x0100_0000_01B3).i64_mul().local_get(local);
        match ty {
            ValType::I32 => code.i64_extend_i32_u(),
            ValType::I64 => code,
            ValType::F32 => code.i32_reinterpret_f32().i64_extend_i32_u(),
            ValType::F64 => code.i64_reinterpret_f64(),
            ValType::V128 => code.i64x2_extract_lane(self.rng.u8(..2)),
            ValType::Ref(_) => code.ref_is_null().i64_extend_i32_u(),
        };
        code.i64_add().i64_store(digest(point));
    }

    fn write(&mut self, point: &Point, code: &mut InstructionSink, (local, ty): (u32, ValType)) {
        if ty.is_reference_type() {
            return;
        }
        self.load_digest(point, code);
        code.i64_const(self.rng.i64(..)).i64_add();
        match ty {
            // Small ones make addresses and indices that are in bounds.
            ValType::I32 => code.i32_wrap_i64().i32_const(if self.rng.bool() { 3 } else { -1 }).i32_and(),
            ValType::F32 => code.i32_wrap_i64().f32_reinterpret_i32(),
            ValType::F64 => code.f64_reinterpret_i64(),
            ValType::V128 => code.i64x2_splat(),
            ValType::I64 | ValType::Ref(_) => code,
        };
        code.local_set(local);
    }

    /// Mixes in the top of the operand stack, if it is a number.
    fn read_operand(&mut self, point: &Point, code: &mut InstructionSink) {
        const SCRATCH: [ValType; 5] = [ValType::I32, ValType::I64, ValType::F32, ValType::F64, ValType::V128];
        let validator = point.validator;
        let in_block = validator.operand_stack_height() as usize > validator.get_control_frame(0).unwrap().height;
        let top = validator.get_operand_type(0).flatten().filter(|_| in_block);
        if let Some(slot) = SCRATCH.iter().position(|&ty| Some(ty) == top) {
            let local = validator.len_locals() + slot as u32;
            code.local_tee(local);
            self.read(point, code, (local, SCRATCH[slot]));
        }
    }
}

fn digest(point: &Point) -> MemArg {
    MemArg { offset: 0, align: 3, memory_index: point.buffer_memory }
}

impl Injector for Probes {
    const SCRATCH: &[wasm_encoder::ValType] = {
        use wasm_encoder::ValType::{F32, F64, I32, I64, V128};
        &[I32, I64, F32, F64, V128]
    };

    fn at(&mut self, point: &Point, code: &mut InstructionSink) {
        if point.index == 0 {
            self.function_pauses = point.validator.index() == 0 || self.rng.u8(..4) > 0;
        }
        // About five probes in a function: more near its start, which is sure to run, and fewer in dead code.
        let odds = match point.next {
            _ if point.validator.get_control_frame(0).unwrap().unreachable => 4 * point.length,
            _ if point.index == 0 => 1,
            Operator::End | Operator::Else | Operator::Call { .. } | Operator::BrIf { .. } => 4,
            _ => 2 + point.index / 2,
        };
        if self.rng.usize(..odds) > 0 {
            return;
        }
        let local = self.local(point);
        if let Some(local) = local.filter(|_| self.rng.bool()) {
            self.write(point, code, local);
        }
        if self.function_pauses && self.rng.u8(..4) > 0 {
            point.call_pause(code).drop();
        }
        match self.rng.u8(..3) {
            0 => self.read_operand(point, code),
            1 => local.into_iter().for_each(|local| self.read(point, code, local)),
            _ => self.local(point).into_iter().for_each(|local| self.read(point, code, local)),
        }
    }

    fn wide_buffer(&self) -> bool {
        self.wide_buffer
    }

    /// What is not exported can be pruned, inlined and removed.
    fn keeps(&mut self, export: &wasmparser::Export) -> bool {
        match export.kind {
            ExternalKind::Func => {
                self.exported_functions += 1;
                self.exported_functions == 1 || self.rng.u8(..3) > 0
            }
            ExternalKind::Table | ExternalKind::Tag => self.rng.bool(),
            _ => true,
        }
    }
}
