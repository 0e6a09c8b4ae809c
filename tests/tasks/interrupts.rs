//! Whatever repeats can be stopped by the host, and goes on as if it had not been.

use fermata_testkit::wasmtime::{Caller, Linker, Store};
use fermata_testkit::{compile, engine};
use wasm_fermata::{OptLevel, Options, transform};

const SHAPES: &str = r#"(module
  (memory (export "memory") 32)
  (tag $again (param i32))
  (table funcref (elem $through_table))
  (func (export "innermost") (param $n i32) (result i32) (local $sum i32)
    (i32.add (i32.const 7)
      (loop $next (result i32)
        (local.set $sum (i32.add (i32.mul (local.get $sum) (i32.const 31)) (local.get $n)))
        (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1))))
        (local.get $sum))))
  (func $short (param $sum i32) (result i32) (local $i i32)
    (loop $next
      (local.set $sum (i32.rotl (i32.add (local.get $sum) (local.get $i)) (i32.const 3)))
      (br_if $next (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 3))))
    (local.get $sum))
  (func (export "around_short_loops") (param $n i32) (result i32) (local $sum i32)
    (loop $next
      (local.set $sum (call $short (local.get $sum)))
      (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $sum))
  (func (export "with_parameters") (param $n i32) (result i32)
    (i32.const 1)
    (loop $next (param i32) (result i32)
      (i32.add (i32.mul (i32.const 3)) (local.get $n))
      (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))
  (func $tree (param $n i32) (result i32)
    (if (i32.lt_u (local.get $n) (i32.const 2)) (then (return (local.get $n))))
    (i32.add
      (i32.mul (call $tree (i32.shr_u (local.get $n) (i32.const 1))) (i32.const 3))
      (call $tree (i32.shr_u (i32.add (local.get $n) (i32.const 1)) (i32.const 1)))))
  (export "recursion" (func $tree))
  (func $through_table (export "tail_calls") (param $n i32) (result i32)
    (if (i32.eqz (local.get $n)) (then (return (i32.const 5))))
    (return_call_indirect (param i32) (result i32) (i32.sub (local.get $n) (i32.const 1)) (i32.const 0)))
  (func (export "by_throwing") (param $n i32) (result i32)
    (i32.shr_u (local.get $n) (i32.const 4))
    (loop $next (param i32)
      (local.set $n)
      (try_table (catch $again $next)
        (if (local.get $n) (then (throw $again (i32.sub (local.get $n) (i32.const 1)))))))
    (i32.const 9))
  (func $walk (param $n i32) (result i32) (local $sum i32)
    (loop $next
      (local.set $sum (i32.add (local.get $sum) (i32.load8_u offset=65536 (local.get $n))))
      (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $sum))
  (func (export "few_long_walks") (param $n i32) (result i32) (local $i i32)
    (loop $next
      (i32.store8 offset=65537 (local.get $i) (i32.add (call $walk (local.get $n)) (i32.const 1)))
      (br_if $next (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 5))))
    (call $walk (local.get $n)))
  (func (export "few_large_fills") (param $n i32) (result i32) (local $i i32)
    (loop $next
      (memory.fill (i32.const 65536) (local.get $i) (local.get $n))
      (br_if $next (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 20))))
    (i32.load (i32.const 65536))))"#;

/// The result, and how often the call was suspended on the way.
fn call(wasm: &[u8], export: &str) -> (i32, u32) {
    const HEADER: i32 = 16;
    let mut linker = Linker::new(engine());
    let interrupt = |mut caller: Caller<bool>| {
        let suspends = !std::mem::replace(caller.data_mut(), false);
        let name = if suspends { "asyncify_start_unwind" } else { "asyncify_stop_rewind" };
        *caller.data_mut() = suspends;
        let control = caller.get_export(name).unwrap().into_func().unwrap();
        control.call(&mut caller, &[HEADER.into()][..usize::from(suspends)], &mut [])
    };
    linker.func_wrap("fermata_host", "interrupt", interrupt).unwrap();
    let mut store = Store::new(engine(), false);
    let instance = linker.instantiate(&mut store, &compile(wasm)).unwrap();
    let header = [HEADER + 8, 65536].map(i32::to_le_bytes).concat();
    instance.get_memory(&mut store, "memory").unwrap().write(&mut store, HEADER as usize, &header).unwrap();
    let function = instance.get_typed_func::<i32, i32>(&mut store, export).unwrap();
    let (mut result, mut suspensions) = (function.call(&mut store, 1_500_000).unwrap(), 0);
    while *store.data() {
        let rewind = instance.get_typed_func::<i32, ()>(&mut store, "asyncify_start_rewind").unwrap();
        rewind.call(&mut store, HEADER).unwrap();
        (result, suspensions) = (function.call(&mut store, -1).unwrap(), suspensions + 1);
    }
    (result, suspensions)
}

#[test]
fn every_kind_of_repetition_is_interrupted_whatever_the_lists_say() {
    let input = wat::parse_str(SHAPES).unwrap();
    let lists = Options::new().remove_functions(["tree"]).ignore_indirect(true);
    let outputs = [Options::new(), lists.level(OptLevel::O3), Options::new().level(OptLevel::Oz)]
        .map(|options| transform(&input, &options.interruptible(true)).unwrap().wasm);
    let exports =
        "innermost around_short_loops with_parameters recursion tail_calls by_throwing few_large_fills few_long_walks";
    for export in exports.split(' ') {
        let expected = call(&input, export).0;
        for output in &outputs {
            let (result, suspensions) = call(output, export);
            assert!(result == expected && suspensions > 0, "{export}: {result} for {expected}, {suspensions} times");
        }
    }
}

#[test]
fn only_a_loop_that_must_run_off_the_end_of_memory_goes_without_a_poll() {
    let is_polled = |body: &str| {
        let body = body.replace("STEP", "(local.set $i (i32.add (local.get $i) (i32.const 4)))");
        let body =
            body.replace("LOAD", "(drop (i32.load (local.get $i)))").replace("BIT", "(i32.load (local.get $base))");
        let module = format!(
            r#"(memory 1) (func (export "run") (param $base i32) (local $i i32) (local $other i32) (loop $next {body} (br $next)))"#
        );
        !transform(module.as_bytes(), &Options::new().interruptible(true)).unwrap().report.instrumented.is_empty()
    };
    for walk in [
        "LOAD STEP",
        "STEP (if BIT (then (return))) LOAD",
        "LOAD (if BIT (then STEP) (else STEP))",
        "LOAD STEP (br_if $next BIT)",
        "(i32.store (i32.add (local.get $base) (i32.shl (local.get $i) (i32.const 3))) (i32.const 0)) STEP",
        "(drop (v128.load (local.tee $other (i32.sub (local.get $i) (i32.const 16))))) (local.set $i (local.get $other))",
    ] {
        assert!(!is_polled(walk), "{walk}");
    }
    for endless in [
        "STEP",
        "LOAD",
        "LOAD (if BIT (then STEP))",
        "STEP (if BIT (then LOAD))",
        "STEP (block $past (br_if $past BIT) LOAD)",
        "LOAD (br_if $next BIT) STEP",
        "STEP (br_if $next BIT) LOAD",
        "LOAD (block $on (br_table $on $next BIT)) STEP",
        "LOAD STEP (if BIT (then (local.set $i (i32.const 0))))",
        "LOAD STEP (local.set $i (i32.sub (local.get $i) (i32.const 4)))",
        "LOAD (local.set $i (i32.add (local.get $i) (local.get $base)))",
        "LOAD (local.set $i (i32.add (local.get $other) (i32.const 4)))",
        "LOAD (local.set $i (i32.add (local.get $i) (i32.const 0x80000000)))",
        "LOAD (local.set $i (i32.load (local.get $i)))",
        "STEP (drop (i32.load (i32.and (local.get $i) (i32.const 255))))",
        "STEP (drop (i32.load (i32.shl (local.get $i) (i32.const 30))))",
        "STEP (drop (i32.load (i32.sub (local.get $i) (local.get $i))))",
        "STEP (i32.store (local.get $base) (local.get $i))",
        "STEP (local.set $other (i32.sub (local.get $other) (i32.const 4))) (drop (i32.load (i32.add (local.get $i) (local.get $other))))",
    ] {
        assert!(is_polled(endless), "{endless}");
    }
}

#[test]
fn a_module_with_its_own_runtime_is_refused() {
    let module = r#"(module (import "asyncify" "stop_unwind" (func)) (memory 1))"#;
    let error = transform(module.as_bytes(), &Options::new().interruptible(true)).unwrap_err();
    assert!(error.to_string().contains("cannot be interrupted"), "{error}");
}
