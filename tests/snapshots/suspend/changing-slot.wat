;; fermata opt -g --asyncify
;; show: $run table
;; The slot may hold another function by the time of the rewind, so the target is kept.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $step (func (result i32)))
  (table $steps funcref (elem $first))
  (func $first (type $step)
    (table.set $steps (i32.const 0) (ref.null func))
    (call $pause (i32.const 1)))
  (func $run (export "run") (result i32) (call_indirect (type $step) (i32.const 0))))
