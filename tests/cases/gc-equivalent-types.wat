;; An indirect call and its target name two types that are equal but declared apart.
;; expect: 4062
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (rec (type $a (func (param (ref null $a)) (result i32))) (type (struct)))
  (rec (type $b (func (param (ref null $b)) (result i32))) (type (struct)))
  (table funcref (elem $target))
  (func $target (type $a)
    (call $mix (call $pause (call $tick)) (ref.is_null (local.get 0))))
  (func (export "run") (result i32)
    (call $mix
      (call_indirect (type $b) (ref.func $target) (i32.const 0))
      (call_indirect (type $b) (ref.null $b) (i32.const 0))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
