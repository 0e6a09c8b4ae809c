;; A task's buffer. Unless the guest supplied one, it grows in the middle of an unwind, and shrinks after it.

;; Indices in the table. Until the guest gives them, a call traps.
(global $allocate_index (mut i32) (i32.const -1))
(global $free_index (mut i32) (i32.const -1))

(func $set_allocator (export "fermata.set_allocator") (param $allocate i32) (param $free i32)
  (if (global.get $uses_guest_allocator)
    (then
      (global.set $allocate_index (local.get $allocate))
      (global.set $free_index (local.get $free)))))

(func $set_buffer (export "fermata.set_buffer") (param $buffer i32) (param $size i32)
  ;; Under a host call the guest cannot tell which task it is, and main's frames may be in the old buffer.
  (if (i32.eq (global.get $entered) (i32.const 2)) (then (call $buffer_under_host_call)))
  (if (global.get $uses_one_thread)
    (then
      (if (global.get $uses_cuts)
        (then
          (br_if 0 (i32.le_u (call $set_aside (global.get $main)) (local.get $size)))
          (call $say_size (local.get $size))
          (call $stop_for_buffer)))
      ;; Outside a blocking export, main's stack pointer has not been saved.
      (if (global.get $uses_allocation) (then (call $save (global.get $main))))
      (call $move_buffer (global.get $main) (local.get $buffer) (local.get $size))
      (i32.store8 offset=@task.is_fixed (global.get $main) (i32.const 1)))))

(func $place_buffer (param $task i32) (param $buffer i32) (param $size i32) (param $used i32)
  (i32.store offset=@task.buffer (local.get $task) (local.get $buffer))
  (i32.store offset=@task.position (local.get $task) (i32.add (local.get $buffer) (local.get $used)))
  (i32.store offset=@task.end (local.get $task) (i32.add (local.get $buffer) (local.get $size))))

(func $capacity (param $task i32) (result i32)
  (local $end i32)
  (local.set $end (i32.load offset=@task.end (local.get $task)))
  (if (global.get $uses_cuts) (then (local.set $end (i32.add (local.get $end) (call $set_aside (local.get $task))))))
  (i32.sub (local.get $end) (i32.load offset=@task.buffer (local.get $task))))

(func $used (param $task i32) (result i32)
  (i32.sub (i32.load offset=@task.position (local.get $task)) (i32.load offset=@task.buffer (local.get $task))))

;; With what is set aside.
(func $held (param $task i32) (result i32)
  (if (global.get $uses_cuts)
    (then (return (i32.add (call $used (local.get $task)) (call $set_aside (local.get $task))))))
  (call $used (local.get $task)))

;; Called by a push that does not fit. It returns the new position.
(func $make_room (export "link.make_room") (param $size i32) (result i32)
  (local $task i32) (local $aim i32)
  (if (global.get $uses_host_unwinds) (then (if (i32.eqz (global.get $is_switching)) (then (unreachable)))))
  (local.set $task (global.get $current))
  (call $stop_unwind)
  (if (global.get $uses_cuts) (then (local.set $aim (global.get $aim)) (global.set $aim (i32.const 0))))
  (if (global.get $uses_allocation)
    (then
      (if (i32.eqz (i32.load8_u offset=@task.is_fixed (local.get $task)))
        (then
          (if (call $resize (local.get $task)
                (i32.add (i32.shl (i32.add (call $held (local.get $task)) (local.get $size)) (i32.const 1)) (i32.const 32)))
            (then
              (if (global.get $uses_cuts) (then (global.set $aim (local.get $aim))))
              (call $start_unwind (local.get $task))
              (return (i32.load offset=@task.position (local.get $task)))))
          (call $say_size (call $capacity (local.get $task)))
          (call $stop_for_memory)))))
  (call $say_size (call $capacity (local.get $task)))
  (call $stop_for_buffer)
  (unreachable))

(func $trim_buffer (param $task i32)
  (if (i32.gt_u (i32.shr_u (call $capacity (local.get $task)) (i32.const 2)) (call $held (local.get $task)))
    (then (drop (call $resize (local.get $task) (i32.add (call $held (local.get $task)) (i32.const 32)))))))

;; Returns 0, and changes nothing, if there is no memory.
(func $resize (param $task i32) (param $size i32) (result i32)
  (local $buffer i32)
  (if (local.tee $buffer (call $allocate (local.get $size)))
    (then (call $move_buffer (local.get $task) (local.get $buffer) (local.get $size))))
  (local.get $buffer))

(func $move_buffer (param $task i32) (param $buffer i32) (param $size i32)
  (local $used i32)
  (call $copy (local.get $buffer) (i32.load offset=@task.buffer (local.get $task)) (local.tee $used (call $used (local.get $task))))
  (if (global.get $uses_cuts)
    (then
      (call $copy
        (i32.add (local.get $buffer) (local.tee $size (i32.sub (local.get $size) (call $set_aside (local.get $task)))))
        (i32.load offset=@task.end (local.get $task))
        (call $set_aside (local.get $task)))))
  (if (global.get $uses_allocation) (then (call $free_buffer (local.get $task))))
  (call $place_buffer (local.get $task) (local.get $buffer) (local.get $size) (local.get $used)))

(func $free_buffer (param $task i32)
  (br_if 0 (i32.load8_u offset=@task.is_fixed (local.get $task)))
  (call $free (i32.load offset=@task.buffer (local.get $task)) (call $capacity (local.get $task))))

;; No unwind leaves the next two.
(func $allocate (export "link.allocate") (param $size i32) (result i32)
  (local $task i32)
  (if (global.get $uses_threads) (then (local.set $size (call $take_block (local.get $size)))))
  (if (global.get $uses_guest_allocator)
    (then
      (local.set $task (global.get $current))
      (call $leave_task)
      (local.set $size (call_indirect (param i32) (result i32) (local.get $size) (global.get $allocate_index)))
      (if (global.get $uses_host_unwinds) (then (if (call $get_state) (then (call $wait_outside_task)))))
      (call $return_to_task (local.get $task))))
  (local.get $size))

(func $free (export "link.free") (param $block i32) (param $size i32)
  (local $task i32)
  (br_if 0 (i32.eqz (local.get $size)))
  (if (global.get $uses_threads) (then (call $give_block (local.get $block) (local.get $size))))
  (if (global.get $uses_guest_allocator)
    (then
      (local.set $task (global.get $current))
      (call $leave_task)
      (call_indirect (param i32 i32) (local.get $block) (local.get $size) (global.get $free_index))
      (if (global.get $uses_host_unwinds) (then (if (call $get_state) (then (call $wait_outside_task)))))
      (call $return_to_task (local.get $task)))))

;; The guest may not have bulk memory. The two may overlap if `to` is the lower.
(func $copy (param $to i32) (param $from i32) (param $size i32)
  (local $done i32)
  (if (global.get $uses_cuts)
    (then
      (loop $words
        (br_if 1 (i32.lt_u (i32.sub (local.get $size) (local.get $done)) (i32.const 8)))
        (i64.store (i32.add (local.get $to) (local.get $done)) (i64.load (i32.add (local.get $from) (local.get $done))))
        (local.set $done (i32.add (local.get $done) (i32.const 8)))
        (br $words))))
  (loop $bytes
    (br_if 1 (i32.eq (local.get $done) (local.get $size)))
    (i32.store8 (i32.add (local.get $to) (local.get $done)) (i32.load8_u (i32.add (local.get $from) (local.get $done))))
    (local.set $done (i32.add (local.get $done) (i32.const 1)))
    (br $bytes)))

