;; fermata opt -g -O2
;; Nothing is inlined across the boundary, and marks tell Binaryen the same.
(module
  (import "asyncify" "start_unwind" (func $start_unwind (param i32)))
  (import "asyncify" "stop_unwind" (func $stop_unwind))
  (memory (export "memory") 1)
  (func $sleep (call $start_unwind (i32.const 16)))
  (func $work (call $sleep) (i32.store (i32.const 0) (i32.const 1)))
  (func $drive (export "drive") (call $work) (call $stop_unwind)))
