;; fermata opt -g -O1 --no-inline=*
;; Equal functions become one, and then so do their callers.
(module
  (func $first (param i32) (result i32) (i32.mul (local.get 0) (i32.const 3)))
  (func $second (param i32) (result i32) (i32.mul (local.get 0) (i32.const 3)))
  (func $via_first (param i32) (result i32) (i32.eqz (call $first (local.get 0))))
  (func $via_second (param i32) (result i32) (i32.eqz (call $second (local.get 0))))
  (func $run (export "run") (param $x i32) (result i32) (call $via_first (call $via_second (local.get $x)))))
