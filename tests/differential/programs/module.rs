//! Chooses a program's types, tags and functions, and writes all that surrounds the bodies.

use fastrand::Rng;

use super::body::Body;
use super::types::{self, I32, Type, list};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// WebAssembly 3.0, for wasmtime.
    Standard,
    /// Legacy exceptions, and no typed references, for Node.
    Legacy,
}

/// What a call of `$pause` does, apart from telling the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pausing {
    /// The host may suspend.
    Host,
    /// It yields to another task, and traps unless that has run.
    Scheduler,
    /// Nothing. The program is the same as for the scheduler otherwise.
    Twin,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Signature {
    pub params: Vec<Type>,
    pub results: Vec<Type>,
}

/// What the bodies of one program may use. Function `n` is `$fn`, of type `$sn`, in slot `n` of `$functions`.
pub struct Plan {
    pub dialect: Dialect,
    pub types: Vec<Type>,
    /// The payload of each tag `$tn`. Without tags there are no exceptions.
    pub tags: Vec<Vec<Type>>,
    /// The last one is the import, which `$pause` also names.
    pub functions: Vec<Signature>,
    pub tail_calls: bool,
    pub changes_table: bool,
    /// The index type of the memory and of `$functions`.
    pub address: &'static str,
}

impl Plan {
    fn new(rng: &mut Rng, dialect: Dialect, pausing: Pausing) -> Self {
        let is_standard = dialect == Dialect::Standard;
        let mut types = vec![I32];
        for _ in 0..rng.usize(..4) {
            let family = if is_standard && rng.u8(..3) == 0 { types::GC } else { types::COMMON };
            types.extend(rng.choice(family));
        }
        let some_types =
            |rng: &mut Rng, most| (0..rng.usize(..=most)).map(|_| types[rng.usize(..types.len())]).collect();
        let tags = (0..rng.usize(usize::from(!is_standard)..3)).map(|_| some_types(rng, 2)).collect();

        // Signatures repeat, since only functions with the same one can tail-call or replace each other.
        let mut functions = vec![Signature { params: vec![I32], results: vec![I32] }];
        for _ in 0..rng.usize(1..=4) {
            let mut signature = functions[0].clone();
            if rng.u8(..3) > 0 {
                signature.params = some_types(rng, 3);
            }
            if rng.u8(..3) == 0 {
                signature.results = some_types(rng, 2);
            }
            functions.insert(0, signature);
        }
        let address = if is_standard && pausing == Pausing::Host && rng.u8(..8) == 0 { "i64" } else { "i32" };
        Self { dialect, types, tags, functions, tail_calls: rng.bool(), changes_table: rng.u8(..4) == 0, address }
    }

    pub fn import(&self) -> usize {
        self.functions.len() - 1
    }

    pub fn name(&self, function: usize) -> String {
        if function == self.import() { "$pause".to_owned() } else { format!("$f{function}") }
    }
}

pub fn generate(seed: u64, dialect: Dialect, pausing: Pausing) -> String {
    let rng = &mut Rng::with_seed(seed);
    let plan = Plan::new(rng, dialect, pausing);
    let mut fields = declarations(&plan, rng, pausing);
    fields.extend((0..plan.import()).map(|function| Body::function(&plan, rng, function)));
    let prelude = if pausing == Pausing::Scheduler { START_SPINNER } else { "" };
    let prelude = prelude.replace("SLOT", &plan.functions.len().to_string());
    fields.push(Body::run(&plan, rng, &prelude));
    fields.push(if pausing == Pausing::Scheduler { DEEP_ENTRY } else { r#"(export "run" (func $run))"# }.to_owned());
    format!("(module\n{})", fields.join("\n"))
}

/// The scheduler's memory is where a host's buffer would be. It cuts stacks only after many switches.
const START_SPINNER: &str = "(call $init (i32.const 32768) (i32.const 28672) (i32.const 0))
    (call $spawn (i32.const 61440) (i32.const 1024) (i32.const 0) (i32.const 0) (i32.const SLOT) (i32.const 0) (i32.const 0))
    (call $warm_up (i32.const 520))";

/// The scheduler cuts only stacks that are deep.
const DEEP_ENTRY: &str = r#"
    (func $warm_up (param i32) (loop (call $yield) (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
    (func $dive (param i32) (result i32)
      (if (i32.eqz (local.get 0)) (then (return (call $run))))
      (i32.xor (call $dive (i32.sub (local.get 0) (i32.const 1))) (local.get 0)))
    ;; The numbers from 1 to 15 cancel out.
    (func (export "run") (result i32) (call $dive (i32.const 15)))"#;

const YIELDING_PAUSE: &str = r#"
    (import "env" "pause" (func $tell (type $pause)))
    (import "fermata" "init" (func $init (param i32 i32 i32)))
    (import "fermata" "spawn" (func $spawn (param i32 i32 i32 i32 i32 i32 i32)))
    (import "fermata" "yield" (func $yield))
    (global $has_spun (mut i32) (i32.const 0))
    (func $spinner (type $pause) (loop (global.set $has_spun (i32.const 1)) (call $yield) (br 0)) (i32.const 0))
    (func $pause (type $pause)
      (global.set $has_spun (i32.const 0))
      (call $yield) (call $yield) (call $yield) (call $yield) (call $yield)
      (if (i32.eqz (global.get $has_spun)) (then unreachable))
      (call $tell (local.get 0)))"#;

fn declarations(plan: &Plan, rng: &mut Rng, pausing: Pausing) -> Vec<String> {
    let address = plan.address;
    let mut fields = Vec::new();
    for (index, Signature { params, results }) in plan.functions.iter().enumerate() {
        fields.push(format!("(type $s{index} (func {} {}))", list("param", params), list("result", results)));
    }
    let pause = if pausing == Pausing::Scheduler {
        YIELDING_PAUSE
    } else {
        r#"(import "env" "pause" (func $pause (type $pause)))"#
    };
    fields.push(r#"(import "env" "raise" (func $raise))"#.to_owned());
    fields.push(pause.replace("(type $pause)", &format!("(type $s{})", plan.import())));
    if !plan.tags.is_empty() {
        fields.push(r#"(tag $raised) (func $throws (export "raise") (throw $raised))"#.to_owned());
        fields.push("(func $fail (param i32) (call $note (call $pause (local.get 0))) (throw $raised))".to_owned());
    }
    fields.extend(plan.tags.iter().enumerate().map(|(tag, types)| format!("(tag $t{tag} {})", list("param", types))));

    let mut names: Vec<_> = (0..plan.functions.len()).map(|function| plan.name(function)).collect();
    names.extend((pausing == Pausing::Scheduler).then(|| "$spinner".to_owned()));
    let export = if rng.u8(..4) == 0 { r#"(export "table")"# } else { "" };
    fields.push(format!("(table $functions {export} {address} funcref (elem {}))", names.join(" ")));
    fields.push(format!(
        r#"(table $maybe 2 funcref)
        (elem (table $maybe) (i32.const 0) func $note)
        (memory (export "memory") {address} 1)
        (global $fuel (mut i32) (i32.const 60))
        (func $note (param i32)
          (i32.store ({address}.const 0)
            (i32.add (i32.rotl (i32.mul (i32.load ({address}.const 0)) (i32.const 16777619)) (i32.const 13))
                     (i32.add (local.get 0) (i32.const 1)))))
        ;; Mostly true, until the fuel is gone. It guards whatever could otherwise go on for ever.
        (func $again (result i32)
          (global.set $fuel (i32.sub (global.get $fuel) (i32.const 1)))
          (i32.and (i32.gt_s (global.get $fuel) (i32.const 0))
                   (i32.ne (i32.and (global.get $fuel) (i32.const 3)) (i32.const 0))))"#
    ));
    if plan.types.iter().any(|ty| ty.name.contains("$box")) {
        fields.insert(0, "(type $box (struct (field i32)))".to_owned());
        fields.push("(func $box (param i32) (result (ref $box)) (struct.new $box (local.get 0)))".to_owned());
    }
    fields
}
