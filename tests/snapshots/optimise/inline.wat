;; fermata opt -g -O2
;; A small function is inlined everywhere, and a larger one into its only caller.
(module
  (memory (export "memory") 1)
  (func $small (param $x i32) (result i32) (i32.load (local.get $x)))
  (func $once (param $x i32) (result i32) (local $y i32)
    (if (local.get $x) (then (return (i32.const 1))))
    (local.set $y (call $small (i32.const 4)))
    (i32.mul (local.get $y) (local.get $y)))
  (func $run (export "run") (param $x i32) (result i32) (call $once (call $small (local.get $x)))))
