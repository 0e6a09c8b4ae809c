;; A throw just before a try_table, after a resume, must not be caught by it.
;; expect: 13
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (tag $oops (param i32))
  (func $thrower (param i32) (result i32) (throw $oops (call $pause (local.get 0))))
  (func $inner (result i32)
    (block $wrong (result i32)
      (call $thrower (call $pause (call $tick)))
      (try_table (param i32) (result i32) (catch $oops $wrong) (call $pause)))
    (i32.add (i32.const 5000)))
  (func (export "run") (result i32)
    (block $right (result i32)
      (try_table (result i32) (catch $oops $right) (call $inner))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0))))
