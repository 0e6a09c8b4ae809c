;; fermata opt -g --duplicate-function-elimination
;; Two equal functions become one.
(module
  (func $first (result i32) (i32.const 3))
  (func $second (result i32) (i32.const 3))
  (func $run (export "run") (result i32 i32) (call $first) (call $second)))
