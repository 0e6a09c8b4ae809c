;; Timers, in a skew heap of the records, and the check for events that precedes each switch.

(global $tickets (mut i64) (i64.const 0))

(func $sleep (export "fermata.sleep") (param $duration i64)
  (call $set_timer (call $park) (local.get $duration))
  (call $switch)
  (if (global.get $uses_output) (then (call $settle))))

(func $time (param $clock i32) (result i64)
  (drop (call $clock_time_get (local.get $clock) (i64.const 1) (call $shared (i32.const @shared.time))))
  (i64.load offset=@shared.time (global.get $main)))

(func $shared (param $offset i32) (result i32)
  (i32.add (global.get $main) (local.get $offset)))

(func $shorter (param $a i64) (param $b i64) (result i64)
  (select (local.get $a) (local.get $b) (i64.lt_u (local.get $a) (local.get $b))))

(func $remaining (param $deadline i64) (param $now i64) (result i64)
  (i64.sub (local.get $deadline) (call $shorter (local.get $deadline) (local.get $now))))

(func $set_timer (param $task i32) (param $duration i64)
  (local $now i64)
  (local.set $now (call $time (i32.const @CLOCK_MONOTONIC)))
  (i64.store offset=@task.deadline (local.get $task)
    (i64.add (local.get $now) (call $shorter (local.get $duration) (i64.sub (i64.const -1) (local.get $now)))))
  (global.set $tickets (i64.add (global.get $tickets) (i64.const 1)))
  (i64.store offset=@task.ticket (local.get $task) (global.get $tickets))
  (i64.store offset=@task.timer_left (local.get $task) (i64.const 0))
  (call $meld (call $shared (i32.const @shared.timers)) (call $next_timer) (local.get $task)))

(func $next_timer (result i32)
  (i32.load offset=@shared.timers (global.get $main)))

(func $cancel_timer (param $task i32)
  (br_if 0 (i32.eqz (i32.load offset=@task.timer_slot (local.get $task))))
  (call $meld
    (i32.load offset=@task.timer_slot (local.get $task))
    (i32.load offset=@task.timer_left (local.get $task))
    (i32.load offset=@task.timer_right (local.get $task)))
  (i32.store offset=@task.timer_slot (local.get $task) (i32.const 0)))

;; Merges two heaps, of which either may be empty, into a slot.
(func $meld (param $slot i32) (param $a i32) (param $b i32)
  (local $root i32)
  (loop $descend
    (if (i32.or (i32.eqz (local.get $a)) (i32.eqz (local.get $b)))
      (then (return (call $attach (local.get $slot) (i32.or (local.get $a) (local.get $b))))))
    (local.set $root (local.get $a))
    (if (call $expires_before (local.get $b) (local.get $a))
      (then
        (local.set $root (local.get $b))
        (local.set $b (local.get $a))))
    (call $attach (local.get $slot) (local.get $root))
    (local.set $a (i32.load offset=@task.timer_right (local.get $root)))
    (local.set $slot (i32.add (local.get $root) (i32.const @task.timer_left)))
    (call $attach (i32.add (local.get $root) (i32.const @task.timer_right)) (i32.load (local.get $slot)))
    (br $descend)))

(func $attach (param $slot i32) (param $task i32)
  (i32.store (local.get $slot) (local.get $task))
  (if (local.get $task) (then (i32.store offset=@task.timer_slot (local.get $task) (local.get $slot)))))

(func $expires_before (param $a i32) (param $b i32) (result i32)
  (local $first i64) (local $second i64)
  (select
    (i64.lt_u (i64.load offset=@task.ticket (local.get $a)) (i64.load offset=@task.ticket (local.get $b)))
    (i64.lt_u
      (local.tee $first (i64.load offset=@task.deadline (local.get $a)))
      (local.tee $second (i64.load offset=@task.deadline (local.get $b))))
    (i64.eq (local.get $first) (local.get $second))))

;; Wakes the tasks whose time or data has come. With no task ready, it waits until one is, if any can be.
;; Only the clock knows how long the last task ran, so it is read at each switch while anything waits for it.
(func $check_events
  (local $now i64) (local $timeout i64) (local $task i32)
  (br_if 0 (i32.eqz (call $expects_events)))
  ;; Until a woken reader has read, a poll would report its data a second time.
  (br_if 0 (global.get $reads_due))
  (local.set $now (call $time (i32.const @CLOCK_MONOTONIC)))
  (if (global.get $uses_host_parks)
    (then (if (call $is_busy) (then (call $give_host_a_turn (local.get $now))))))
  (loop $idle
    (local.set $timeout (select (i64.const 0) (i64.const @HOUR) (call $is_busy)))
    (if (local.tee $task (call $next_timer))
      (then
        (local.set $timeout
          (call $shorter (local.get $timeout)
            (call $remaining (i64.load offset=@task.deadline (local.get $task)) (local.get $now))))))
    (block $waited
      (if (global.get $uses_descriptors)
        (then
          (if (global.get $first_watcher)
            (then
              (call $check_descriptors (local.get $now) (local.get $timeout))
              (br $waited)))))
      (br_if $waited (i64.eqz (local.get $timeout)))
      (drop (call $poll_host (i32.const 0) (local.get $timeout))))
    ;; Hosts return early and late, so only the clock says which timers have expired.
    (if (i64.ne (local.get $timeout) (i64.const 0))
      (then (local.set $now (call $time (i32.const @CLOCK_MONOTONIC)))))
    (loop $expire
      (if (local.tee $task (call $next_timer))
        (then
          (br_if 0 (i64.gt_u (i64.load offset=@task.deadline (local.get $task)) (local.get $now)))
          (call $wake (local.get $task) (i32.const @TIMED_OUT))
          (br $expire))))
    (br_if $idle (i32.eqz (call $is_busy)))))

(func $expects_events (result i32)
  (if (global.get $uses_host_parks)
    (then (if (i32.or (global.get $awaiting) (i32.or (call $is_busy) (global.get $current))) (then (return (i32.const 1))))))
  (i32.or (call $next_timer) (global.get $first_watcher)))

(func $is_busy (result i32)
  (i32.or (global.get $first_ready) (global.get $yielder)))

;; Polls for a timeout and the first `count` subscriptions of the batch, and returns WASI's errno.
(func $poll_host (param $count i32) (param $timeout i64) (result i32)
  (local $clock i32)
  (local.set $clock (call $shared (i32.const @shared.clock)))
  (i64.store (local.get $clock) (i64.const -1))
  (i64.store offset=@subscription.type (local.get $clock) (i64.const 0))
  (i64.store offset=@subscription.id (local.get $clock) (i64.const @CLOCK_MONOTONIC))
  ;; Node rounds down to milliseconds, which would make the rest of a sleep a busy loop.
  (i64.store offset=@subscription.timeout (local.get $clock)
    (i64.mul
      (i64.div_u (i64.add (local.get $timeout) (i64.const 999999)) (i64.const @MILLISECOND))
      (i64.const @MILLISECOND)))
  (i64.store offset=@subscription.precision (local.get $clock) (i64.const 0))
  (i64.store offset=@subscription.flags (local.get $clock) (i64.const 0))
  (call $host_poll_oneoff
    (local.get $clock)
    (call $shared (i32.const @shared.events))
    (i32.add (local.get $count) (i32.const 1))
    (call $shared (i32.const @shared.count))))

