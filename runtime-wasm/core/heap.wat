;; The scheduler's own memory, in a program with threads. The guest's allocator cannot be found, and may be locked.
;;
;; It comes from `memory.grow`, in few pieces, since each is a gap in the guest's heap. A block is a power of two.

(global $heap_next (mut i32) (i32.const 0))
(global $heap_left (mut i32) (i32.const 0))
(global $heap_pages (mut i32) (i32.const 0))
;; The linker sets this to the memory's own maximum, which now applies to the guest's pages alone.
(global $most_guest_pages (export "link.most_guest_pages") i32 (i32.const 0))

;; In place of the guest's `memory.grow`.
(func $grow (export "threads.grow") (param $pages i32) (result i32)
  (if (i32.gt_u (local.get $pages)
        (i32.sub (global.get $most_guest_pages) (i32.sub (memory.size) (global.get $heap_pages))))
    (then (return (i32.const -1))))
  (memory.grow (local.get $pages)))

;; Returns fresh bytes, or 0.
(func $carve (param $size i32) (result i32)
  (local $pages i32) (local $first i32)
  (local.set $size (i32.and (i32.add (local.get $size) (i32.const 15)) (i32.const -16)))
  (if (i32.gt_u (local.get $size) (global.get $heap_left))
    (then
      (local.set $pages
        (i32.add (i32.shr_u (local.get $size) (i32.const 16))
          (i32.add (i32.shr_u (global.get $heap_pages) (i32.const 2)) (i32.const 1))))
      (if (i32.lt_s (local.tee $first (memory.grow (local.get $pages))) (i32.const 0)) (then (return (i32.const 0))))
      (global.set $heap_pages (i32.add (global.get $heap_pages) (local.get $pages)))
      (global.set $heap_next (i32.shl (local.get $first) (i32.const 16)))
      (global.set $heap_left (i32.shl (local.get $pages) (i32.const 16)))))
  (global.get $heap_next)
  (global.set $heap_next (i32.add (global.get $heap_next) (local.get $size)))
  (global.set $heap_left (i32.sub (global.get $heap_left) (local.get $size))))

(func $order_of (param $size i32) (result i32)
  (i32.sub (i32.const 32) (i32.clz (i32.or (i32.sub (local.get $size) (i32.const 1)) (i32.const 31)))))

(func $free_list (param $size i32) (result i32)
  (i32.add (call $shared (i32.const @shared.free_blocks)) (i32.shl (call $order_of (local.get $size)) (i32.const 2))))

(func $take_block (param $size i32) (result i32)
  (local $list i32) (local $block i32)
  (if (i32.gt_u (local.get $size) (i32.const 0x40000000)) (then (return (i32.const 0))))
  (if (i32.eqz (local.tee $block (i32.load (local.tee $list (call $free_list (local.get $size))))))
    (then (return (call $carve (i32.shl (i32.const 1) (call $order_of (local.get $size)))))))
  (i32.store (local.get $list) (i32.load (local.get $block)))
  (local.get $block))

(func $give_block (param $block i32) (param $size i32)
  (local $list i32)
  (i32.store (local.get $block) (i32.load (local.tee $list (call $free_list (local.get $size)))))
  (i32.store (local.get $list) (local.get $block)))

