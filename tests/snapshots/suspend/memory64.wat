;; fermata opt -g --asyncify
;; Addresses and the header are 64 bits wide.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") i64 1)
  (func $run (export "run") (param $a i32) (param $b i64) (result i64)
    (drop (call $pause (i32.const 1)))
    (i64.add (i64.extend_i32_u (local.get $a)) (local.get $b))))
