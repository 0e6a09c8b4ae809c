;; The global that held the target of a call_ref changes while that target is suspended.
;; expect: 31131
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $op (func (param i32) (result i32)))
  (global $next (export "next") (mut (ref $op)) (ref.func $first))
  (elem declare func $pause)
  (func $first (type $op)
    (global.set $next (ref.func $pause))
    (i32.add (call $pause (local.get 0)) (i32.const 1000)))
  (func (export "run") (result i32)
    (call $mix (call_ref $op (call $tick) (global.get $next)) (call_ref $op (call $tick) (global.get $next))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
