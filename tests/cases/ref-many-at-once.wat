;; Five hundred frames each hold references, so that the side table has to grow.
;; expect: 141381364
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (table $some funcref (elem $tick $mix))
  (func $descend (param $n i32) (param $function funcref) (result i32)
    (if (result i32) (local.get $n)
      (then
        (call $descend
          (i32.sub (local.get $n) (i32.const 1))
          (select (result funcref) (table.get $some (i32.const 1)) (ref.null func) (i32.rem_u (local.get $n) (i32.const 3)))))
      (else (call $pause (call $pause (call $tick)))))
    (call $mix (ref.is_null (local.get $function))))
  (func (export "run") (result i32) (call $descend (i32.const 500) (ref.null func)))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
