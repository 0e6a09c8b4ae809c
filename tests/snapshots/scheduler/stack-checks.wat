;; fermata opt -g --asyncify
;; show: $leaf $framed
;; A frame that moves the stack pointer, and a leaf that only reads it.
(module
  (import "fermata" "init" (func $init (param i32 i32 i32)))
  (import "fermata" "spawn" (func $spawn (param i32 i32 i32 i32 i32 i32 i32)))
  (import "fermata" "yield" (func $yield))
  (import "fermata" "stack_limit" (func $stack_limit (param i32)))
  (memory (export "memory") 1)
  (global $__stack_pointer (mut i32) (i32.const 65536))
  (table funcref (elem $framed))
  (func $leaf (param $size i32) (result i32)
    (i32.store (i32.sub (global.get $__stack_pointer) (i32.const 1024)) (i32.const 1))
    (i32.load (i32.sub (global.get $__stack_pointer) (i32.and (local.get $size) (i32.const -16)))))
  (func $framed (param $size i32) (result i32) (local $frame i32)
    (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 32))))
    (call $leaf (local.get $size))
    (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 32))))
  (func $main (export "_start")
    (call $init (i32.const 16384) (i32.const 16384) (i32.const 0))
    (call $stack_limit (i32.const 49152))
    (call $spawn (i32.const 4096) (i32.const 864) (i32.const 8192) (i32.const 4096) (i32.const 0) (i32.const 16) (i32.const 0))
    (call $yield)))
