;; A tail call leaves its try_table behind: what the callee throws after a pause is not caught there.
;; expect: 13
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (tag $oops (param i32))
  (func $thrower (param i32) (result i32) (throw $oops (call $pause (local.get 0))))
  (func $leaver (result i32)
    (block $wrong (result i32)
      (try_table (catch $oops $wrong) (return_call $thrower (call $pause (call $tick))))
      unreachable)
    (i32.add (i32.const 5000)))
  (func (export "run") (result i32)
    (block $right (result i32)
      (try_table (result i32) (catch $oops $right) (i32.add (call $leaver) (i32.const 9000)))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0))))
