;; An operand is a copy of a local that changes before the pause, or after it in a loop.
;; expect: 70595
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func (export "run") (result i32) (local $x i32) (local $round i32)
    (local.set $x (call $tick))
    (local.get $x)
    (loop $again
      (local.get $x)
      (local.set $x (call $pause (local.get $x)))
      (local.set $x (call $mix (call $pause (local.get $x))))
      (local.set $round (i32.add (local.get $round) (i32.const 1)))
      (br_if $again (i32.lt_u (local.get $round) (i32.const 3))))
    (call $mix (local.get $x)))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
