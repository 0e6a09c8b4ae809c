;; fermata opt -g --asyncify -O2
;; Inlining comes first, and saves a frame.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $nap (result i32) (call $pause (i32.const 1)))
  (func $run (export "run") (param $x i32) (result i32) (i32.add (call $nap) (local.get $x))))
