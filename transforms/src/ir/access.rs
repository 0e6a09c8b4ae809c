//! The load and the store of each type of number.

use wasm_encoder::{InstructionSink, MemArg, ValType};

pub fn load(code: &mut InstructionSink, ty: ValType, place: MemArg) {
    match ty {
        ValType::I32 => code.i32_load(place),
        ValType::I64 => code.i64_load(place),
        ValType::F32 => code.f32_load(place),
        ValType::F64 => code.f64_load(place),
        ValType::V128 => code.v128_load(place),
        ValType::Ref(_) => unreachable!("a reference cannot be in memory"),
    };
}

pub fn store(code: &mut InstructionSink, ty: ValType, place: MemArg) {
    match ty {
        ValType::I32 => code.i32_store(place),
        ValType::I64 => code.i64_store(place),
        ValType::F32 => code.f32_store(place),
        ValType::F64 => code.f64_store(place),
        ValType::V128 => code.v128_store(place),
        ValType::Ref(_) => unreachable!("a reference cannot be in memory"),
    };
}
