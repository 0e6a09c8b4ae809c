;; fermata opt -g --asyncify
;; A tail call stays one, and a rewind is forwarded to the function that owns the frame.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $leaf (param $x i32) (result i32) (i32.add (call $pause (i32.const 1)) (local.get $x)))
  (func $run (export "run") (param $x i32) (result i32) (return_call $leaf (local.get $x))))
