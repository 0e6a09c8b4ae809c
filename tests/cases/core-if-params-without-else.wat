;; An `if` with parameters and no `else` passes them through when it is skipped.
;; expect: 5314
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $maybe (param $take i32) (result i32)
    (call $tick) (call $pause (call $tick))
    (if (param i32 i32) (result i32 i32) (local.get $take)
      (then (call $pause) (call $mix) (call $pause (i32.const 4))))
    (call $mix))
  (func (export "run") (result i32)
    (call $mix (call $maybe (i32.const 0)) (call $maybe (i32.const 1))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
