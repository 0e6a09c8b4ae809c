;; The buffer is in the second memory, chosen by name; the same addresses in the first stay intact.
;; expect: 54892725
;; memory: memory
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory $other 1)
  (memory $main (export "memory") 1)
  (data (memory $other) (i32.const 32768) "0123456789abcdef")
  (func (export "run") (result i32)
    (i32.store $main (i32.const 8) (call $pause (call $tick)))
    (call $mix (call $pause (call $tick)) (i32.load $main (i32.const 8)))
    (call $mix (call $fold (i64.load $other (i32.const 32768))))
    (call $mix (call $fold (i64.load $other (i32.const 32776)))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1)))
  (func $fold (param i64) (result i32)
    (i32.wrap_i64 (i64.rem_u (local.get 0) (i64.const 4294967291)))))
