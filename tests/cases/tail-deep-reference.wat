;; 50,000 tail calls through references.
;; Neither the native stack nor the buffer may grow with the depth.
;; expect: 72031056
;; buffer: 64
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $step (func (param i32 i32) (result i32)))
  (elem declare func $ping $pong)
  (func $ping (type $step) (param $n i32) (param $sum i32) (result i32)
    (if (i32.eqz (i32.rem_u (local.get $n) (i32.const 1000)))
      (then (local.set $sum (call $mix (local.get $sum) (call $pause (call $tick))))))
    (if (i32.eqz (local.get $n)) (then (return (local.get $sum))))
    (i32.sub (local.get $n) (i32.const 1))
    (local.get $sum)
    (return_call_ref $step (ref.func $pong)))
  (func $pong (type $step) (param $n i32) (param $sum i32) (result i32)
    (local.get $n)
    (i32.add (local.get $sum) (i32.const 3))
    (return_call_ref $step (ref.func $ping)))
  (func (export "run") (result i32)
    (call $mix (call $tick) (call $ping (i32.const 50000) (i32.const 1))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
