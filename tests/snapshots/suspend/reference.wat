;; fermata opt -g --asyncify
;; A live reference waits in a side table.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (param $object externref) (result externref)
    (drop (call $pause (i32.const 1)))
    (local.get $object)))
