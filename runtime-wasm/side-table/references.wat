;; Saves and restores the references of one type, for which `extern` stands. The handle 0 means null.

(import "guest" "take" (func $take_slot (result i64)))
(import "guest" "release" (func $release_slot (param i64) (result i32)))
(import "guest" "slots" (global $slots (mut i32)))
(import "guest" "push" (func $push_handle (param i64)))
(import "guest" "pop" (func $pop_handle (result i64)))
(import "uses" "ring" (global $is_ring i32))

(table $waiting 0 externref)

(func $push_reference (export "push") (param $reference externref)
  (local $handle i64)
  (if (i32.eqz (ref.is_null (local.get $reference)))
    (then
      (local.set $handle (call $take_slot))
      (drop (table.grow $waiting (ref.null extern) (i32.sub (global.get $slots) (table.size $waiting))))
      (table.set $waiting (i32.sub (i32.wrap_i64 (local.get $handle)) (i32.const 1)) (local.get $reference))))
  (call $push_handle (local.get $handle)))

(func $pop_reference (export "pop") (result externref)
  (local $handle i64) (local $slot i32)
  (if (i64.eqz (local.tee $handle (call $pop_handle))) (then (return (ref.null extern))))
  (if (i32.lt_s (local.tee $slot (call $release_slot (local.get $handle))) (i32.const 0))
    (then
      (if (global.get $is_ring) (then (return (ref.null extern))))
      (unreachable)))
  (table.get $waiting (local.get $slot))
  (table.set $waiting (local.get $slot) (ref.null extern)))
