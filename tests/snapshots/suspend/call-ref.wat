;; fermata opt -g --asyncify
;; show: $run table
;; The target of the call waits in a side table.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $step (func (result i32)))
  (func $run (export "run") (param $target (ref $step)) (result i32) (call_ref $step (local.get $target))))
