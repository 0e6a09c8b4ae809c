;; fermata opt -g --asyncify
;; An import has no frame to tag, so a thunk stands in for it.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (param $x i32) (result i32) (return_call $pause (local.get $x))))
