;; References and vectors are saved in a 64-bit memory, through a tail call.
;; expect: 962058
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") i64 1)
  (elem declare func $inner)
  (func $inner (param $function funcref) (param $lanes v128) (param $x i32) (result i32)
    (call $mix (call $pause (local.get $x)) (ref.is_null (local.get $function)))
    (call $mix (i32x4.extract_lane 3 (local.get $lanes))))
  (func $outer (param $x i32) (result i32)
    (return_call $inner (ref.func $inner) (i32x4.splat (local.get $x)) (call $pause (local.get $x))))
  (func (export "run") (result i32) (call $mix (call $outer (i32.const 3)) (call $outer (i32.const 4))))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
