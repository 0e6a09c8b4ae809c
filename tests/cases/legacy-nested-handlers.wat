;; A pause inside two handlers, then a rethrow of the outer one's exception.
;; expect: 140
;; engine: node
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (tag $outer (param i32 i64))
  (tag $inner (param f64))
  (func $nested
    try
      (throw $outer (call $pause (call $tick)) (i64.const 0x500000007))
    catch $outer
      try
        (throw $inner (f64.convert_i32_s (call $pause (call $tick))))
      catch $inner
        (drop (call $pause (call $tick)))
        (drop (call $pause (i32.trunc_f64_s)))
        rethrow 1
      end
      unreachable
    end)
  (func (export "run") (result i32)
    try (result i32)
      call $nested
      i32.const -1
    catch $outer
      (call $mix (call $pause (i32.wrap_i64 (i64.shr_u (i64.const 32)))))
    end)
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
