//! Each atomic instruction, lowered, beside the engine's own.

use fermata_testkit::wasmtime::{Instance, Module, Store};
use fermata_testkit::{compile, engine};
use wasm_fermata::transform;

use super::green;
use crate::tasks::guest::Embedding;

const WIDTHS: [(&str, &str); 7] =
    [("i32", ""), ("i64", ""), ("i32", "8"), ("i32", "16"), ("i64", "8"), ("i64", "16"), ("i64", "32")];

/// The name of each instruction, with a body that applies it to an address and up to two values.
fn instructions() -> Vec<(String, String)> {
    let mut all = Vec::new();
    for (ty, bits) in WIDTHS {
        let (narrow, widen) = if ty == "i32" { ("i32.wrap_i64", "i64.extend_i32_u") } else { ("", "") };
        let unsigned = if bits.is_empty() { "" } else { "_u" };
        let mut add = |name: String, values: usize, after: &str| {
            let operands = String::from_iter((1..=values).map(|local| format!("local.get {local} {narrow} ")));
            all.push((name.clone(), format!("{operands} {name} offset=8 {after}")));
        };
        add(format!("{ty}.atomic.load{bits}{unsigned}"), 0, widen);
        add(format!("{ty}.atomic.store{bits}"), 1, "atomic.fence i64.const 0");
        for operation in ["add", "sub", "and", "or", "xor", "xchg", "cmpxchg"] {
            add(format!("{ty}.atomic.rmw{bits}.{operation}{unsigned}"), 1 + usize::from(operation == "cmpxchg"), widen);
        }
    }
    for (name, operands) in
        [("wait32", "i32.wrap_i64 i64.const 0"), ("wait64", "i64.const 0"), ("notify", "i32.wrap_i64")]
    {
        all.push((name.into(), format!("local.get 1 {operands} memory.atomic.{name} offset=8 i64.extend_i32_u")));
    }
    all
}

/// What an instruction gives, or `None` for a trap, and the word that it leaves.
fn apply<T>(
    store: &mut Store<T>,
    instance: Instance,
    name: &str,
    word: u64,
    operands: (u32, u64, u64),
) -> [Option<u64>; 2] {
    let swap = instance.get_typed_func::<u64, u64>(&mut *store, "swap").unwrap();
    swap.call(&mut *store, word).unwrap();
    let result = instance.get_typed_func(&mut *store, name).unwrap().call(&mut *store, operands);
    [result.ok(), swap.call(store, 0).ok()]
}

#[test]
fn they_give_the_same_results_and_traps() {
    let instructions = instructions();
    assert_eq!(instructions.len(), 66);
    let functions = String::from_iter(instructions.iter().map(|(name, body)| {
        format!(r#"(func (export "{name}") (param i32 i64 i64) (result i64) local.get 0 {body})"#)
    }));
    let input = format!(
        r#"(module (memory 1 1 shared) {functions}
            (func (export "swap") (param i64) (result i64) (i64.load (i32.const 16)) (i64.store (i32.const 16) (local.get 0))))"#
    );
    let mut store = Store::new(engine(), ());
    let real = Instance::new(&mut store, &compile(&input), &[]).unwrap();
    let lowered: Module = compile(transform(input.as_bytes(), &green()).unwrap().wasm);

    let mut random = fastrand::Rng::with_seed(1);
    for (name, _) in &instructions {
        for address in [8, 8, 8, 8, 8, 8, 9, 10, 12, 0xffff_fff8, 0x7fff_0000] {
            // A trap spoils the scheduler's state.
            let mut embedding = Embedding::new("", ());
            let green = embedding.linker.instantiate(&mut embedding.store, &lowered).unwrap();
            let word = random.u64(..);
            let first = word ^ random.choice([0, 0, 1, 1 << 8, 1 << 16, 1 << 32, u64::MAX]).unwrap();
            let operands = (address, first, random.u64(..));
            let expected = apply(&mut store, real, name, word, operands);
            assert_eq!(apply(&mut embedding.store, green, name, word, operands), expected, "{name} {operands:x?}");
        }
    }
}
