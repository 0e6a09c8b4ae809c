;; A million tail calls through a table, of which the last reaches the import in the same table.
;; expect: 596
;; buffer: 64
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $step (func (param i32) (result i32)))
  (table (export "table") funcref (elem $count $pause))
  (func $count (type $step)
    (return_call_indirect (type $step) (i32.sub (local.get 0) (i32.const 1)) (i32.lt_u (local.get 0) (i32.const 8))))
  (func (export "run") (result i32)
    (call $mix (call $count (i32.const 1000000)) (call $count (i32.const 3))))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
