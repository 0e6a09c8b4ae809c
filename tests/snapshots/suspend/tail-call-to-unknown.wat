;; fermata opt -g --asyncify
;; The host can put anything in an exported table.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $step (func (param i32) (result i32)))
  (table $steps (export "table") 1 funcref)
  (func $run (export "run") (type $step) (return_call_indirect (type $step) (local.get 0) (i32.const 0))))
