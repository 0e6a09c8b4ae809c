;; Locals with a single constant assignment, which has not always run when the pause comes.
;; expect: -387326368
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $visit (param $set i32) (result i32) (local $once i32) (local $late i32) (local $sum i32)
    (if (local.get $set) (then (local.set $once (i32.const 77))))
    (loop $again
      (local.set $sum (call $mix (local.get $sum) (call $pause (call $tick))))
      (local.set $sum (call $mix (call $mix (local.get $sum) (local.get $once)) (local.get $late)))
      (if (i32.eqz (local.get $late)) (then (local.set $late (i32.const 5)) (br $again))))
    (local.get $sum))
  (func (export "run") (result i32)
    (call $mix (call $visit (i32.const 0)) (call $visit (i32.const 1))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
