;; The program behind the stored snapshots. Its text must never change, since they hold its hash.
;;
;; `run(seed)` keeps state in a local, on the operand stack, on a C stack, in globals and in two memories, across
;; two waits behind an indirect call. With `wait(n) = n + 1`, it returns 543,216 + 103 * seed.
(module
  (import "env" "wait" (func $wait (param i32) (result i32)))
  (memory $first (export "memory") 1)
  (memory $second 1)
  (global $heap (mut i32) (i32.const 8192))
  (global $__stack_pointer (mut i32) (i32.const 4096))
  (global $wide (mut i64) (i64.const 0))
  (global $real (mut f64) (f64.const 0))
  (global $lanes (mut v128) (v128.const i32x4 0 0 0 0))
  (data (i32.const 1024) "initial")
  (table funcref (elem $with_frame))

  (func (export "malloc") (param $size i32) (result i32)
    (global.get $heap)
    (global.set $heap (i32.add (global.get $heap) (local.get $size))))
  (func (export "free") (param i32))
  (func (export "stack_position") (param i32) (result i32) (global.get $__stack_pointer))

  (func $with_frame (param $seed i32) (result i32) (local $frame i32)
    (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 16))))
    (i32.store (local.get $frame) (i32.mul (local.get $seed) (i32.const 100)))
    (i32.add (call $wait (local.get $seed)) (call $wait (i32.add (local.get $seed) (i32.const 4))))
    (i32.add (i32.load (local.get $frame)))
    (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 16))))

  (func (export "run") (param $seed i32) (result i32)
    (drop (memory.grow $first (i32.const 1)))
    (i32.store $first (i32.const 1024) (i32.const 0))
    (i32.store $first (i32.const 70000) (i32.const 10))
    (i32.store $second (i32.const 8) (i32.const 200))
    (global.set $wide (i64.const -3000))
    (global.set $real (f64.const 40000))
    (global.set $lanes (v128.const i32x4 0 0 0 500000))
    (i32.add (local.get $seed) (call_indirect (param i32) (result i32) (local.get $seed) (i32.const 0)))
    (i32.add (i32.load $first (i32.const 1024)))
    (i32.add (i32.load $first (i32.const 70000)))
    (i32.add (i32.load $second (i32.const 8)))
    (i32.sub (i32.wrap_i64 (global.get $wide)))
    (i32.add (i32.trunc_f64_s (global.get $real)))
    (i32.add (i32x4.extract_lane 3 (global.get $lanes)))))
