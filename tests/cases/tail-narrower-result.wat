;; The callee of a tail call returns a subtype of its caller's non-nullable result.
;; expect: 131
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $box (struct (field i32)))
  (func $narrow (param $x i32) (result (ref $box)) (struct.new $box (call $pause (local.get $x))))
  (func $small (param $x i32) (result (ref i31)) (ref.i31 (call $pause (local.get $x))))
  (func $wide (param $x i32) (result (ref eq))
    (if (i32.and (call $pause (local.get $x)) (i32.const 1)) (then (return_call $narrow (call $tick))))
    (return_call $small (call $tick)))
  (func (export "run") (result i32)
    (call $mix
      (struct.get $box 0 (ref.cast (ref $box) (call $wide (i32.const 2))))
      (i31.get_u (ref.cast (ref i31) (call $wide (i32.const 3))))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
