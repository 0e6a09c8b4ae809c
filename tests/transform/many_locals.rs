//! Engines allow 50,000 locals in a function. What can be brought below that is not refused.

use wasm_fermata::{OptLevel, Options};

use crate::transform::machine::{Machine, module};

#[test]
fn locals_that_are_never_live_together_are_merged() {
    for count in [49_999, 60_000] {
        let chain: String = (0..count)
            .step_by(50)
            .map(|n| format!("(local.set {n} (i32.add (i32.const 1))) (local.get {n})"))
            .collect();
        let locals = "i32 ".repeat(count);
        let module = module(&format!(
            r#"(func (export "run") (param i32) (result i32) (local {locals})
                (local.get 0) {chain} (i32.add (call $pause (i32.const 2))))"#
        ));
        for level in [OptLevel::O0, OptLevel::Oz] {
            let mut machine = Machine::new(&module, &Options::new().level(level));
            machine.suspend("run", &[5]);
            assert_eq!(machine.finish("run", &[0]), 12 + count.div_ceil(50) as i32);
        }
    }
}
