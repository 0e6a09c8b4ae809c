//! Sizes at which the generated code takes another form. They run on Node, which compiles them sooner.

use fermata_testkit::pause::Trace;
use fermata_testkit::{Configuration, run_with_input, tools};
use wasm_fermata::{Options, Strategy};

use crate::transform::machine::{module, transform};

fn assert_same(fields: &str, interval: usize, strategies: &[Strategy]) {
    assert_same_with(fields, interval, strategies.iter().map(|&each| Options::new().force_strategy(each)));
}

fn assert_same_with(fields: &str, interval: usize, options: impl Iterator<Item = Options>) {
    let input = wat::parse_str(module(fields)).unwrap();
    let outputs: Vec<_> = options.map(|options| transform(&input, &options).wasm).collect();
    let jobs: Vec<_> = [(&input[..], 0)].into_iter().chain(outputs.iter().map(|wasm| (&wasm[..], interval))).collect();
    let traces = Trace::on_node(&jobs);
    assert!(traces[0].result.is_ok(), "{:?}", traces[0].result);
    for trace in &traces[1..] {
        assert_eq!(trace.difference(&traces[0]), None);
        assert!(trace.suspensions > 5);
    }
}

fn each(count: usize, code: impl Fn(usize) -> String) -> String {
    (1..=count).map(code).collect()
}

#[test]
fn more_live_locals_than_liveness_follows() {
    let locals = "i32 ".repeat(4001);
    let fill = each(4000, |n| format!("(local.set {n} (i32.add (i32.load (i32.const 0)) (i32.const {n})))"));
    let sites = each(200, |n| format!("(local.set {n} (call $pause (local.get {})))", n + 1));
    let sum = each(4000, |n| format!("(i32.add (i32.mul (i32.const 3)) (local.get {n}))"));
    let twice = "(br_if 0 (i32.lt_u (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 2)))";
    let body = format!("(local {locals}) {fill} loop {sites} {twice} end (i32.const 0) {sum}");
    assert_same(&format!(r#"(func (export "run") (result i32) {body})"#), 37, Strategy::ALL);
}

#[test]
fn long_loops_that_values_pass_through() {
    // Each step has another number of temporaries alive, so its sites zero sets that contain each other.
    let step = |n: usize| {
        let fill = each(n % 9, |k| format!("(local.set {k} (call $pause (i32.add (local.get $sum) (i32.const {k}))))"));
        let uses = each(n % 9, |k| format!("(i32.xor (i32.mul (i32.const 5)) (local.get {k}))"));
        format!("{fill} (i32.add (local.get $sum) (local.get $narrow)) {uses} (local.set $sum)")
    };
    let again = |counter| {
        format!("(br_if 0 (i32.and (local.tee {counter} (i32.add (local.get {counter}) (i32.const 1))) (i32.const 1)))")
    };
    let fields = format!(
        r#"(func (export "run") (result i32) (local {temporaries})
          (local $sum i32) (local $narrow i32) (local $wide i64) (local $real f64) (local $inner i32) (local $outer i32)
          (local.set $wide (i64.shl (i64.extend_i32_u (call $pause (i32.const 7))) (i64.const 33)))
          (local.set $real (f64.convert_i32_u (call $pause (i32.const 8))))
          loop
            (local.set $narrow (call $pause (local.get $outer)))
            (local.get $sum)
            loop (param i32)
              (local.set $sum) {steps}
              (i32.wrap_i64 (i64.shr_u (local.get $wide) (i64.const 31)))
              (i32.add (i32.add (local.get $sum) (i32.trunc_f64_u (local.get $real))))
              {inner} (local.set $sum)
            end
            {outer}
          end
          (local.get $sum))"#,
        temporaries = "i32 ".repeat(9),
        steps = each(45, step),
        inner = again("$inner"),
        outer = again("$outer"),
    );
    assert_same_with(&fields, 1, Configuration::all().into_iter().map(|each| each.options));
}

#[test]
fn more_tail_callers_than_one_table_of_a_forwarder_lists() {
    let hop = |n| {
        let argument = format!("(i32.add (i32.const {n}) (call $pause (local.get 0)))");
        format!("(func $f{n} (param i32) (result i32) (return_call $f{} {argument}))", n + 1)
    };
    let ends = r#"(func (export "run") (result i32) (return_call $f1 (i32.const 1)))
        (func $f2301 (param i32) (result i32) (local.get 0))"#;
    assert_same(&(each(2300, hop) + ends), 7, Strategy::ALL);
}

#[test]
fn more_sites_than_one_table_of_a_dispatch_lists() {
    let fields = format!(
        r#"(global $calls (mut i32) (i32.const 0))
        (func $sometimes
          (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
          (if (i32.eqz (i32.rem_u (global.get $calls) (i32.const 1001))) (then (drop (call $pause (global.get $calls))))))
        (func (export "run") (result i32) {} (global.get $calls))"#,
        "(call $sometimes)".repeat(52_000)
    );
    // Nothing is live, so the strategies agree, and Node takes long over each.
    assert_same(&fields, 1, &[Strategy::Scoped]);
}

/// An interpreter of `cases` opcodes, each of which runs once. `extra` gives more code for a case, which may leave for `$fail`.
fn interpreter(cases: usize, locals: &str, extra: impl Fn(usize) -> String) -> String {
    let case = |n: usize| {
        let fill = each(n % 4, |k| format!("(local.set {k} (call $pause (i32.add (local.get $sum) (i32.const {k}))))"));
        let uses = each(n % 4, |k| format!("(i32.xor (i32.mul (i32.const 5)) (local.get {k}))"));
        let bump = "(local.set $count (i32.add (local.get $count) (i32.load (i32.const 4))))".repeat(6);
        let fails = format!("(br_if $fail (i32.eq (local.get $pc) (i32.const {})))", n / 50 * 50 + 7);
        let total = format!("(i32.add (local.get $sum) (local.get $count)) {uses} (local.set $sum)");
        format!("end {bump} {fill} {} {total} {fails} (br $next)", extra(n))
    };
    format!(
        r#"(func $interpret (param $pc i32) (result i32) (local i32 i32 i32 i32) (local $sum i32) (local $count i32) {locals}
          (i32.store (i32.const 4) (i32.const 3))
          loop $restart (result i32)
            block $fail
              loop $next (result i32)
                block $end {blocks}
                  (br_table {labels} (i32.sub (local.tee $pc (i32.add (local.get $pc) (i32.const 1))) (i32.const 1)))
                {cases}
                end
                (local.get $sum)
              end
              return
            end
            (local.set $sum (call $pause (local.get $count)))
            (br $restart)
          end)"#,
        blocks = "block ".repeat(cases),
        labels = each(cases + 1, |n| format!("{} ", n - 1)),
        cases = each(cases, case),
    )
}

const RUN_INTERPRETER: &str = r#"(func (export "run") (result i32) (call $interpret (i32.const 0)))"#;

#[test]
fn a_vast_loop_with_every_kind_of_scope_and_value() {
    let extra = |n: usize| match n % 10 {
        0 => {
            "(local.set 4 (i32.const 2)) loop (drop (call $pause (local.get 4)))
              (br_if 0 (local.tee 4 (i32.sub (local.get 4) (i32.const 1)))) end"
        }
        1 => "try (call $raise (local.get $sum)) unreachable catch $error (local.set $count (call $pause)) end",
        2 => {
            "(local.set $kept (ref.func $raise)) (drop (call $pause (i32.const 1)))
              (local.set $sum (i32.add (local.get $sum) (ref.is_null (local.get $kept))))"
        }
        3 => {
            "(local.set $wide (i64.add (local.get $wide) (i64.extend_i32_u (call $pause (local.get $pc)))))
              (local.set $count (i32.wrap_i64 (local.get $wide)))"
        }
        4 => "(if (i32.eq (local.get $pc) (i32.const 294)) (then (call $raise (local.get $sum)) unreachable))",
        _ => "",
    };
    let interpret = interpreter(300, "(local $kept funcref) (local $wide i64)", |n| extra(n).to_owned());
    let fields = format!(
        r#"(tag $error (param i32)) (elem declare func $raise) {interpret}
        (func $raise (param i32) (throw $error (call $pause (local.get 0))))
        (func (export "run") (result i32)
          try (result i32) (call $interpret (i32.const 0)) catch $error end
          (i32.add (call $interpret (i32.const 295))))"#
    );
    assert_same_with(&fields, 1, Configuration::all().into_iter().map(|each| each.options));
}

#[test]
fn a_vast_loop_keeps_its_native_frame_small_on_v8() {
    let recurse =
        "(global.set $depth (i32.add (global.get $depth) (i32.const 1))) (drop (call $interpret (i32.const 0)))";
    let interpret = interpreter(600, "", |n| if n == 1 { recurse.to_owned() } else { String::new() });
    let fields = format!(r#"(global $depth (export "depth") (mut i32) (i32.const 0)) {interpret} {RUN_INTERPRETER}"#);
    let script = "const module = new WebAssembly.Module(fs.readFileSync(0));
        const { run, depth } = new WebAssembly.Instance(module, { env: { pause: () => 0 } }).exports;
        try { run(); } catch (error) { if (error instanceof RangeError) console.log(depth.value); }";
    for configuration in Configuration::main() {
        let wasm = transform(module(&fields), &configuration.options).wasm;
        let printed = run_with_input(tools::node().args(["--no-liftoff", "--eval", script]), &wasm).success().stdout;
        // A slot for each value at each site would leave room for fewer than a hundred calls.
        assert!(printed.trim().parse::<u32>().unwrap() > 1000, "{}: {printed}", configuration.name);
    }
}
