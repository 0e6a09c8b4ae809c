;; A catch_all that pauses and rethrows is entered with each of three tags in a loop.
;; expect: 10702
;; engine: node
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (tag $empty)
  (tag $number (param i32))
  (tag $function (param funcref i32))
  (elem declare func $tick)
  (func $raise (param $which i32)
    (if (i32.eq (local.get $which) (i32.const 1)) (then (throw $number (call $pause (call $tick)))))
    (if (i32.eq (local.get $which) (i32.const 2)) (then (throw $function (ref.func $tick) (call $tick))))
    (throw $empty))
  (func (export "run") (result i32) (local $which i32) (local $sum i32)
    loop $next
      (local.get $sum)
      try (result i32)
        try
          (call $raise (local.get $which))
        catch_all
          (drop (call $pause (local.get $which)))
          rethrow 0
        end
        i32.const -1
      catch $empty
        i32.const 11
      catch $number
      catch $function
        (local.set $sum (call $pause))
        (i32.add (ref.is_null) (local.get $sum))
      end
      (local.set $sum (call $mix))
      (br_if $next (i32.lt_u (local.tee $which (i32.add (local.get $which) (i32.const 1))) (i32.const 3)))
    end
    (local.get $sum))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0)))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
