;; Hands out the slots in which references wait while their function is suspended.
;;
;; A frame holds a *handle*: a *stamp* that the slot got when it was handed out, and below that the slot's
;; number plus one. A handle is stale if its slot is free or has another stamp. A stamp mixes the lap of the
;; search for a free slot with the frame's address, since every instance counts the same laps.
;;
;; The stamps cannot go into the program's memory, and a second memory would be a new feature. So a table holds
;; them, as six hexadecimal digits each: references to 16 functions that return 0 to 15.

;; The low bits of the buffer's position.
(import "guest" "position" (func $position (result i32)))
;; Where a stale handle does no harm, a large table takes back its oldest slots instead of growing.
(import "uses" "ring" (global $is_ring i32))

(table $stamps 16 funcref)
(elem (table $stamps) (i32.const 0) func
  $digit_0 $digit_1 $digit_2 $digit_3 $digit_4 $digit_5 $digit_6 $digit_7
  $digit_8 $digit_9 $digit_a $digit_b $digit_c $digit_d $digit_e $digit_f)

(global $slots (export "slots") (mut i32) (i32.const 0))
(global $slots_used (mut i32) (i32.const 0))
(global $slot_cursor (mut i32) (i32.const 0))
(global $slot_lap (mut i32) (i32.const 0))

;; At most half the slots are in use, so the search for a free one is short.
(func $take_slot (export "take") (result i64)
  (local $at i32) (local $stamp i32) (local $shift i32) (local $may_grow i32)
  (local.set $may_grow (i32.const 1))
  (if (global.get $is_ring) (then (local.set $may_grow (i32.lt_u (global.get $slots) (i32.const 65520)))))
  (if (i32.and (local.get $may_grow) (i32.ge_u (i32.shl (global.get $slots_used) (i32.const 1)) (global.get $slots)))
    (then
      (local.set $at (i32.add (global.get $slots) (i32.const 16)))
      (if (i32.lt_s (table.grow $stamps (ref.null func) (i32.mul (local.get $at) (i32.const 6))) (i32.const 0))
        (then (unreachable)))
      (global.set $slots (i32.add (global.get $slots) (local.get $at)))))

  (loop $search
    (global.set $slot_cursor (i32.add (global.get $slot_cursor) (i32.const 1)))
    (if (i32.ge_u (global.get $slot_cursor) (global.get $slots))
      (then
        (global.set $slot_cursor (i32.const 0))
        (global.set $slot_lap (i32.add (global.get $slot_lap) (i32.const 1)))))
    (local.set $at (call $first_digit (global.get $slot_cursor)))
    (br_if $search (i32.gt_u (local.get $may_grow) (ref.is_null (table.get $stamps (local.get $at))))))

  ;; The factor spreads addresses over the upper bits.
  (local.set $stamp
    (i32.shr_u
      (i32.add (i32.mul (call $position) (i32.const 0x9e3779b9)) (i32.shl (global.get $slot_lap) (i32.const 8)))
      (i32.const 8)))
  (loop $digits
    (table.set $stamps (local.get $at)
      (table.get $stamps (i32.and (i32.shr_u (local.get $stamp) (local.get $shift)) (i32.const 15))))
    (local.set $at (i32.add (local.get $at) (i32.const 1)))
    (br_if $digits (i32.lt_u (local.tee $shift (i32.add (local.get $shift) (i32.const 4))) (i32.const 24))))
  (global.set $slots_used (i32.add (global.get $slots_used) (i32.const 1)))
  (i64.or
    (i64.shl (i64.extend_i32_u (local.get $stamp)) (i64.const 32))
    (i64.extend_i32_u (i32.add (global.get $slot_cursor) (i32.const 1)))))

;; Frees a handle's slot and returns it, or returns -1 if the handle is stale.
(func $release_slot (export "release") (param $handle i64) (result i32)
  (local $slot i32) (local $at i32) (local $stamp i32) (local $digit i32)
  (block $stale
    (local.set $slot (i32.sub (i32.wrap_i64 (local.get $handle)) (i32.const 1)))
    (br_if $stale (i32.ge_u (local.get $slot) (global.get $slots)))
    (br_if $stale (ref.is_null (table.get $stamps (local.tee $at (call $first_digit (local.get $slot))))))
    (local.set $digit (i32.const 6))
    (loop $digits
      (local.set $digit (i32.sub (local.get $digit) (i32.const 1)))
      (local.set $stamp
        (i32.or
          (i32.shl (local.get $stamp) (i32.const 4))
          (call_indirect $stamps (result i32) (i32.add (local.get $at) (local.get $digit)))))
      (br_if $digits (local.get $digit)))
    (br_if $stale (i64.ne (i64.extend_i32_u (local.get $stamp)) (i64.shr_u (local.get $handle) (i64.const 32))))
    (table.set $stamps (local.get $at) (ref.null func))
    (global.set $slots_used (i32.sub (global.get $slots_used) (i32.const 1)))
    (return (local.get $slot)))
  (i32.const -1))

;; That entry is null while the slot is free.
(func $first_digit (param $slot i32) (result i32)
  (i32.add (i32.mul (local.get $slot) (i32.const 6)) (i32.const 16)))

(func $digit_0 (result i32) (i32.const 0))
(func $digit_1 (result i32) (i32.const 1))
(func $digit_2 (result i32) (i32.const 2))
(func $digit_3 (result i32) (i32.const 3))
(func $digit_4 (result i32) (i32.const 4))
(func $digit_5 (result i32) (i32.const 5))
(func $digit_6 (result i32) (i32.const 6))
(func $digit_7 (result i32) (i32.const 7))
(func $digit_8 (result i32) (i32.const 8))
(func $digit_9 (result i32) (i32.const 9))
(func $digit_a (result i32) (i32.const 10))
(func $digit_b (result i32) (i32.const 11))
(func $digit_c (result i32) (i32.const 12))
(func $digit_d (result i32) (i32.const 13))
(func $digit_e (result i32) (i32.const 14))
(func $digit_f (result i32) (i32.const 15))
