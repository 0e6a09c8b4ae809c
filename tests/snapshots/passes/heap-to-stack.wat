;; fermata opt -g --heap-to-stack
;; The allocation gets a frame, and its free goes.
(module
  (import "env" "malloc" (func $malloc (param i32) (result i32)))
  (import "env" "free" (func $free (param i32)))
  (memory (export "memory") 1)
  (global $__stack_pointer (mut i32) (i32.const 4096))
  (func $run (export "run") (param $x i32) (result i32) (local $cell i32)
    (i32.store (local.tee $cell (call $malloc (i32.const 4))) (local.get $x))
    (i32.load (local.get $cell))
    (call $free (local.get $cell))))
