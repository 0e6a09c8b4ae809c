;; Tail calls of the import itself: direct, through a table and through a reference.
;; expect: 4071
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $op (func (param i32) (result i32)))
  (table funcref (elem $pause))
  (func $direct (param i64) (result i32) (return_call $pause (call $tick)))
  (func $indirect (result i32) (return_call_indirect (type $op) (call $tick) (i32.const 0)))
  (func $reference (param f32) (result i32) (return_call_ref $op (call $tick) (ref.func $pause)))
  (func (export "run") (result i32)
    (call $mix (call $mix (call $direct (i64.const 1)) (call $indirect)) (call $reference (f32.const 2))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
