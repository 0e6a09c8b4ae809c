;; The slot changes while the arguments are evaluated, and the import is its new occupant.
;; expect: 13
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $op (func (param i32) (result i32)))
  (table $t funcref (elem $plain))
  (elem declare func $pause)
  (func $plain (type $op) (i32.const -1))
  (func $swap (result i32)
    (table.set $t (i32.const 0) (ref.func $pause))
    (call $pause (call $tick)))
  (func (export "run") (result i32)
    (call_indirect (type $op) (call $swap) (i32.const 0)))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0))))
