;; fermata opt -g --simplify-locals
;; The sum moves to its use. The load does not pass the store.
(module
  (memory (export "memory") 1)
  (func $run (export "run") (param $x i32) (result i32) (local $sum i32) (local $loaded i32) (local $unread i32)
    (local.set $sum (i32.add (local.get $x) (i32.const 4)))
    (local.set $loaded (i32.load (local.get $x)))
    (local.set $unread (i32.const 7))
    (i32.store (i32.const 0) (i32.const 1))
    (i32.xor (local.get $sum) (local.get $loaded))))
