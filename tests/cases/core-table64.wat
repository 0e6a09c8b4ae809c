;; An indirect call through a 64-bit table, whose index is dead afterwards.
;; expect: 8015
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $op (func (param i32) (result i32)))
  (table i64 funcref (elem $twice $pause $offset))
  (func $twice (type $op) (i32.mul (call $pause (local.get 0)) (i32.const 2)))
  (func $offset (type $op) (i32.add (call $pause (local.get 0)) (i32.const 100)))
  (func (export "run") (result i32) (local $slot i64) (local $sum i32)
    (loop $next
      (local.set $sum (call $mix (local.get $sum) (call_indirect (type $op) (call $tick) (local.get $slot))))
      (br_if $next (i64.lt_u (local.tee $slot (i64.add (local.get $slot) (i64.const 1))) (i64.const 3))))
    (local.get $sum))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
