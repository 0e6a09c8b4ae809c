;; The WASI calls behind libc's sched_yield, sleep, poll and read. They park the task instead of the
;; program. Before `init` there is no other task, and they go straight to the host.

(func $sched_yield (export "wasi.sched_yield") (result i32)
  (if (call $get_state)
    (then (call $stop_rewind))
    (else
      (br_if 0 (i32.eqz (global.get $current)))
      (call $give_way)
      (call $start_unwind (global.get $current))))
  (i32.const 0))

(func $poll_oneoff (export "wasi.poll_oneoff")
  (param $subscriptions i32) (param $events i32) (param $count i32) (param $event_count i32) (result i32)
  (local $task i32)
  (local.set $task (global.get $current))
  (if (call $get_state)
    (then
      (call $stop_rewind)
      (if (i32.eq (i32.load offset=@task.outcome (local.get $task)) (i32.const @TIMED_OUT))
        (then
          (call $write_event (i32.load offset=@task.events (local.get $task)) (i32.const 0))
          (call $address_event (local.get $task) (i32.load offset=@task.alarm (local.get $task)))))
      (i32.store (local.get $event_count)
        (i32.div_u
          (i32.sub (i32.load offset=@task.events (local.get $task)) (local.get $events))
          (i32.const @event.size)))
      (return (i32.const 0))))
  (if (call $subscribe (local.get $subscriptions) (local.get $count) (local.get $events))
    (then
      (call $start_unwind (local.get $task))
      (return (i32.const 0))))
  (call $host_poll_oneoff (local.get $subscriptions) (local.get $events) (local.get $count) (local.get $event_count)))

;; Parks the running task for a poll, and returns 1. It returns 0 for a poll that the host has to answer.
(func $subscribe (param $subscriptions i32) (param $count i32) (param $events i32) (result i32)
  (local $at i32) (local $left i32) (local $type i32) (local $task i32)
  (local $has_descriptor i32) (local $alarm i32) (local $duration i64) (local $shortest i64)
  (if (i32.or (i32.eqz (global.get $current)) (i32.eqz (local.get $count))) (then (return (i32.const 0))))
  (local.set $at (local.get $subscriptions))
  (local.set $left (local.get $count))
  (local.set $shortest (i64.const -1))
  (loop $each
    (local.set $type (i32.load8_u offset=@subscription.type (local.get $at)))
    (if (i32.gt_u (local.get $type) (i32.const @TYPE_FD_WRITE)) (then (return (i32.const 0))))
    (if (local.get $type)
      (then (local.set $has_descriptor (i32.const 1)))
      (else
        (if (i32.gt_u (i32.load offset=@subscription.id (local.get $at)) (i32.const @CLOCK_MONOTONIC))
          (then (return (i32.const 0))))
        (local.set $duration (call $duration_of (local.get $at)))
        (if (i64.le_u (local.get $duration) (local.get $shortest))
          (then
            (local.set $shortest (local.get $duration))
            (local.set $alarm (local.get $at))))))
    (local.set $at (i32.add (local.get $at) (i32.const @subscription.size)))
    (br_if $each (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
  (local.set $task (call $park))
  (i32.store offset=@task.alarm (local.get $task) (local.get $alarm))
  (i32.store offset=@task.events (local.get $task) (local.get $events))
  (if (local.get $alarm) (then (call $set_timer (local.get $task) (local.get $shortest))))
  (if (local.get $has_descriptor)
    (then (call $watch (local.get $task) (local.get $subscriptions) (local.get $count) (local.get $events))))
  (i32.const 1))

;; The time until a clock's subscription, which is absolute if its lowest flag is set, is due.
(func $duration_of (param $clock i32) (result i64)
  (call $remaining
    (i64.load offset=@subscription.timeout (local.get $clock))
    (if (result i64) (i32.and (i32.load8_u offset=@subscription.flags (local.get $clock)) (i32.const 1))
      (then (call $time (i32.load offset=@subscription.id (local.get $clock))))
      (else (i64.const 0)))))

(func $fd_read (export "wasi.fd_read")
  (param $fd i32) (param $iovecs i32) (param $count i32) (param $bytes_read i32) (result i32)
  (local $task i32) (local $resumed i32) (local $error i32) (local $end i32) (local $subscription i32)
  (local.set $task (global.get $current))
  (local.set $end (i32.add (local.get $iovecs) (i32.shl (local.get $count) (i32.const 3))))
  (if (local.tee $resumed (call $get_state))
    (then
      (call $stop_rewind)
      (call $unwatch (local.get $task))
      (global.set $reads_due (i32.sub (global.get $reads_due) (i32.const 1)))))
  (if (if (result i32) (local.get $resumed)
        (then (i32.const 1))
        (else (i32.eqz (call $read_parks (local.get $fd) (local.get $iovecs) (local.get $end)))))
    (then
      (local.set $error
        (call $host_fd_read (local.get $fd) (local.get $iovecs) (local.get $count) (local.get $bytes_read)))
      ;; Node makes a descriptor non-blocking when it polls it, and another process may take the data.
      (if (i32.or (i32.eqz (local.get $resumed)) (i32.ne (local.get $error) (i32.const @ERRNO_AGAIN)))
        (then (return (local.get $error))))))
  (call $refuse_overlap (local.get $iovecs) (local.get $end))
  (i32.store offset=@task.iovecs (local.get $task) (local.get $iovecs))
  (i32.store offset=@task.iovecs_end (local.get $task) (local.get $end))
  (local.set $subscription (i32.add (local.get $task) (i32.const @task.subscription)))
  (i32.store offset=@subscription.type (local.get $subscription) (i32.const @TYPE_FD_READ))
  (i32.store offset=@subscription.id (local.get $subscription) (local.get $fd))
  (call $watch (call $park) (local.get $subscription) (i32.const 1) (i32.const 0))
  (call $start_unwind (local.get $task))
  (i32.const 0))

(func $read_parks (param $fd i32) (param $iovecs i32) (param $end i32) (result i32)
  (if (i32.eqz (global.get $current)) (then (return (i32.const 0))))
  (if (call $stat (local.get $fd)) (then (return (i32.const 0))))
  (i32.and
    (i32.eqz
      (i32.or (call $is_file)
        (i32.and (i32.load8_u offset=@fdstat.flags (call $shared (i32.const @shared.fdstat)))
          (i32.const @FDFLAG_NONBLOCK))))
    ;; A read of no bytes overlaps nothing, not even itself.
    (call $overlap (local.get $iovecs) (local.get $end) (local.get $iovecs) (local.get $end))))

;; libc has no locks here, so a second task inside a FILE would corrupt it. Both read into its buffer.
(func $refuse_overlap (param $iovecs i32) (param $end i32)
  (local $other i32)
  (local.set $other (global.get $first_watcher))
  (loop $tasks
    (br_if 1 (i32.eqz (local.get $other)))
    (if (i32.eqz (i32.load offset=@task.events (local.get $other)))
      (then
        (if (call $overlap (local.get $iovecs) (local.get $end)
              (i32.load offset=@task.iovecs (local.get $other))
              (i32.load offset=@task.iovecs_end (local.get $other)))
          (then (call $overlapping_reads)))))
    (local.set $other (i32.load offset=@task.next_watcher (local.get $other)))
    (br $tasks)))

;; Whether two arrays of iovecs have a byte in common.
(func $overlap (param $a i32) (param $a_end i32) (param $b_start i32) (param $b_end i32) (result i32)
  (local $b i32)
  (loop $outer
    (if (i32.lt_u (local.get $a) (local.get $a_end))
      (then
        (local.set $b (local.get $b_start))
        (loop $inner
          (if (i32.lt_u (local.get $b) (local.get $b_end))
            (then
              (if (i32.or
                    (call $starts_within (local.get $a) (local.get $b))
                    (call $starts_within (local.get $b) (local.get $a)))
                (then (return (i32.const 1))))
              (local.set $b (i32.add (local.get $b) (i32.const 8)))
              (br $inner))))
        (local.set $a (i32.add (local.get $a) (i32.const 8)))
        (br $outer))))
  (i32.const 0))

(func $starts_within (param $inner i32) (param $outer i32) (result i32)
  (i32.and
    (i32.ne (i32.load offset=4 (local.get $inner)) (i32.const 0))
    (i32.lt_u
      (i32.sub (i32.load (local.get $inner)) (i32.load (local.get $outer)))
      (i32.load offset=4 (local.get $outer)))))

