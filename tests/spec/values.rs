//! A script's arguments and expected results, as wasmtime's values.

use fermata_testkit::anyhow::{Result, bail};
use fermata_testkit::pause::State;
use fermata_testkit::wasmtime::{AnyRef, ExternRef, Rooted, Store, Val};
use wast::core::{AbstractHeapType, HeapType, NanPattern, V128Pattern, WastArgCore, WastRetCore};
use wast::token::{F32, F64};
use wast::{WastArg, WastRet};

pub fn argument(store: &mut Store<State>, argument: &WastArg) -> Result<Val> {
    use AbstractHeapType::{Exn, Extern, Func, NoExn, NoExtern, NoFunc};
    let WastArg::Core(argument) = argument else { bail!("a component's value") };
    Ok(match argument {
        WastArgCore::I32(value) => Val::I32(*value),
        WastArgCore::I64(value) => Val::I64(*value),
        WastArgCore::F32(value) => Val::F32(value.bits),
        WastArgCore::F64(value) => Val::F64(value.bits),
        WastArgCore::V128(value) => Val::V128(u128::from_le_bytes(value.to_le_bytes()).into()),
        WastArgCore::RefNull(HeapType::Abstract { ty: Func | NoFunc, .. }) => Val::FuncRef(None),
        WastArgCore::RefNull(HeapType::Abstract { ty: Extern | NoExtern, .. }) => Val::ExternRef(None),
        WastArgCore::RefNull(HeapType::Abstract { ty: Exn | NoExn, .. }) => Val::ExnRef(None),
        WastArgCore::RefNull(_) => Val::AnyRef(None),
        WastArgCore::RefExtern(id) => ExternRef::new(store, *id)?.into(),
        WastArgCore::RefHost(id) => {
            let object = ExternRef::new(&mut *store, *id)?;
            AnyRef::convert_extern(store, object)?.into()
        }
    })
}

pub fn matches(store: &mut Store<State>, actual: &Val, expected: &WastRet) -> bool {
    matches!(expected, WastRet::Core(expected) if matches_core(store, actual, expected))
}

fn matches_core(store: &mut Store<State>, actual: &Val, expected: &WastRetCore) -> bool {
    match (*actual, expected) {
        (_, WastRetCore::Either(choices)) => choices.iter().any(|choice| matches_core(store, actual, choice)),
        (Val::I32(actual), WastRetCore::I32(expected)) => actual == *expected,
        (Val::I64(actual), WastRetCore::I64(expected)) => actual == *expected,
        (Val::F32(bits), WastRetCore::F32(pattern)) => matches_f32(bits, pattern),
        (Val::F64(bits), WastRetCore::F64(pattern)) => matches_f64(bits, pattern),
        (Val::V128(bits), WastRetCore::V128(pattern)) => matches_v128(bits.as_u128(), pattern),
        (_, WastRetCore::RefNull(_)) => actual.ref_().is_some_and(|reference| reference.is_null()),
        (Val::ExternRef(Some(_)), WastRetCore::RefExtern(None)) => true,
        (Val::ExternRef(Some(object)), WastRetCore::RefExtern(id)) => host_id(store, object) == *id,
        (Val::FuncRef(Some(_)), WastRetCore::RefFunc(_)) | (Val::AnyRef(Some(_)), WastRetCore::RefAny) => true,
        (Val::AnyRef(Some(object)), WastRetCore::RefHost(id)) => {
            ExternRef::convert_any(&mut *store, object).is_ok_and(|object| host_id(store, object) == Some(*id))
        }
        (Val::AnyRef(Some(object)), WastRetCore::RefEq) => object.is_eqref(store).unwrap(),
        (Val::AnyRef(Some(object)), WastRetCore::RefArray) => object.is_array(store).unwrap(),
        (Val::AnyRef(Some(object)), WastRetCore::RefStruct) => object.is_struct(store).unwrap(),
        (Val::AnyRef(Some(object)), WastRetCore::RefI31) => object.is_i31(store).unwrap(),
        _ => false,
    }
}

fn host_id(store: &Store<State>, object: Rooted<ExternRef>) -> Option<u32> {
    object.data(store).ok()??.downcast_ref().copied()
}

fn matches_f32(bits: u32, pattern: &NanPattern<F32>) -> bool {
    const QUIET: u32 = 0x7FC0_0000;
    match pattern {
        NanPattern::CanonicalNan => bits << 1 == QUIET << 1,
        NanPattern::ArithmeticNan => bits & QUIET == QUIET,
        NanPattern::Value(value) => bits == value.bits,
    }
}

fn matches_f64(bits: u64, pattern: &NanPattern<F64>) -> bool {
    const QUIET: u64 = 0x7FF8_0000_0000_0000;
    match pattern {
        NanPattern::CanonicalNan => bits << 1 == QUIET << 1,
        NanPattern::ArithmeticNan => bits & QUIET == QUIET,
        NanPattern::Value(value) => bits == value.bits,
    }
}

fn matches_v128(bits: u128, pattern: &V128Pattern) -> bool {
    let bytes = bits.to_le_bytes();
    match pattern {
        V128Pattern::I8x16(lanes) => lanes.map(i8::to_le_bytes).as_flattened() == bytes,
        V128Pattern::I16x8(lanes) => lanes.map(i16::to_le_bytes).as_flattened() == bytes,
        V128Pattern::I32x4(lanes) => lanes.map(i32::to_le_bytes).as_flattened() == bytes,
        V128Pattern::I64x2(lanes) => lanes.map(i64::to_le_bytes).as_flattened() == bytes,
        V128Pattern::F32x4(lanes) => (0..4).all(|lane| matches_f32((bits >> (32 * lane)) as u32, &lanes[lane])),
        V128Pattern::F64x2(lanes) => (0..2).all(|lane| matches_f64((bits >> (64 * lane)) as u64, &lanes[lane])),
    }
}
