;; A catch_all that pauses, in a module that has no tag of its own to throw.
;; expect: 13
;; engine: node
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func (export "run") (result i32)
    try (result i32)
      (call $pause (call $pause (call $tick)))
    catch_all
      (call $pause (i32.const 9))
    end)
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0))))
