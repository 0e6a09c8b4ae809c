;; The WASI calls behind libc's sched_yield, sleep, poll, read, recv and accept. They park the task instead of the
;; program. Before `init` there is no other task, and they go straight to the host.

(global $futile_yields (mut i32) (i32.const 0))

(func $sched_yield (export "wasi.sched_yield") (result i32)
  (if (global.get $current)
    (then
      (block $queued
        (if (global.get $uses_timers) (then (global.set $yielder (global.get $current)) (br $queued)))
        (call $enqueue (global.get $current)))
      (if (global.get $uses_threads) (then (call $pin_leniently) (global.set $futile_yields (i32.const 0))))
      (call $switch)
      (if (global.get $uses_output) (then (if (global.get $uses_one_thread) (then (call $settle))))))
    (else
      (if (global.get $uses_threads)
        (then
          (global.set $futile_yields (i32.add (global.get $futile_yields) (i32.const 1)))
          (if (i32.gt_u (global.get $futile_yields) (i32.const @FUTILE_YIELDS)) (then (call $wait_outside_task)))))))
  (i32.const 0))

(func $poll_oneoff (export "wasi.poll_oneoff")
  (param $subscriptions i32) (param $events i32) (param $count i32) (param $event_count i32) (result i32)
  (local $task i32)
  (if (global.get $uses_output) (then (if (global.get $current) (then (call $settle)))))
  (if (call $subscribe (local.get $subscriptions) (local.get $count) (local.get $events))
    (then
      (call $switch_in_library)
      (if (i32.eq (i32.load offset=@task.outcome (local.tee $task (global.get $current))) (i32.const @TIMED_OUT))
        (then
          (call $write_event (i32.load offset=@task.events (local.get $task)) (i32.const 0))
          (call $address_event (local.get $task) (i32.load offset=@task.alarm (local.get $task)))))
      (i32.store (local.get $event_count)
        (i32.div_u
          (i32.sub (i32.load offset=@task.events (local.get $task)) (local.get $events))
          (i32.const @event.size)))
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

;; Each of the next three tries again after AGAIN: Node makes a descriptor non-blocking when it polls it, and
;; another process may take the data.
(func $fd_read (export "wasi.fd_read")
  (param $fd i32) (param $iovecs i32) (param $count i32) (param $bytes_read i32) (result i32)
  (local $has_waited i32) (local $error i32)
  (loop $again
    (local.set $has_waited (call $await_data (local.get $fd) (local.get $iovecs) (local.get $count)))
    (local.set $error (call $host_fd_read (local.get $fd) (local.get $iovecs) (local.get $count) (local.get $bytes_read)))
    (br_if $again (i32.and (local.get $has_waited) (i32.eq (local.get $error) (i32.const @ERRNO_AGAIN)))))
  (local.get $error))

(func $sock_recv (export "wasi.sock_recv")
  (param $fd i32) (param $iovecs i32) (param $count i32) (param $flags i32) (param $bytes_read i32) (param $out_flags i32)
  (result i32)
  (local $has_waited i32) (local $error i32)
  (if (i32.and
        (i32.and (i32.eq (local.get $flags) (i32.const @RECV_WAITALL)) (i32.eq (local.get $count) (i32.const 1)))
        (i32.ne (global.get $current) (i32.const 0)))
    (then (return (call $receive_all (local.get $fd) (local.get $iovecs) (local.get $bytes_read) (local.get $out_flags)))))
  (loop $again
    (local.set $has_waited (call $await_data (local.get $fd) (local.get $iovecs) (local.get $count)))
    (local.set $error
      (call $host_sock_recv (local.get $fd) (local.get $iovecs) (local.get $count) (local.get $flags)
        (local.get $bytes_read) (local.get $out_flags)))
    (br_if $again (i32.and (local.get $has_waited) (i32.eq (local.get $error) (i32.const @ERRNO_AGAIN)))))
  (local.get $error))

(func $sock_accept (export "wasi.sock_accept") (param $fd i32) (param $flags i32) (param $accepted i32) (result i32)
  (local $has_waited i32) (local $error i32)
  (loop $again
    (if (local.tee $has_waited (call $may_await (local.get $fd)))
      (then (call $await_descriptor (local.get $fd) (i32.const @TYPE_FD_READ) (i32.const 0) (i32.const 0))))
    (local.set $error (call $host_sock_accept (local.get $fd) (local.get $flags) (local.get $accepted)))
    (br_if $again (i32.and (local.get $has_waited) (i32.eq (local.get $error) (i32.const @ERRNO_AGAIN)))))
  (local.get $error))

;; MSG_WAITALL, for which the host would block after the first bytes. The iovec is moved along, and then put back.
(func $receive_all (param $fd i32) (param $iovec i32) (param $bytes_read i32) (param $out_flags i32) (result i32)
  (local $whole i64) (local $error i32) (local $done i32) (local $total i32)
  (local.set $whole (i64.load (local.get $iovec)))
  (block $ended
    (loop $more
      (br_if $ended
        (local.tee $error
          (call $sock_recv (local.get $fd) (local.get $iovec) (i32.const 1) (i32.const 0)
            (local.get $bytes_read) (local.get $out_flags))))
      (br_if $ended (i32.eqz (local.tee $done (i32.load (local.get $bytes_read)))))
      (local.set $total (i32.add (local.get $total) (local.get $done)))
      (i32.store (local.get $iovec) (i32.add (i32.load (local.get $iovec)) (local.get $done)))
      (i32.store offset=4 (local.get $iovec) (i32.sub (i32.load offset=4 (local.get $iovec)) (local.get $done)))
      (br_if $more (i32.load offset=4 (local.get $iovec)))))
  (i64.store (local.get $iovec) (local.get $whole))
  (i32.store (local.get $bytes_read) (local.get $total))
  (select (i32.const 0) (local.get $error) (local.get $total)))

(func $may_await (param $fd i32) (result i32)
  (if (i32.eqz (global.get $current)) (then (return (i32.const 0))))
  (call $blocks (local.get $fd)))

;; Waits until a read would not block, and returns 1, unless it cannot block anyway.
(func $await_data (param $fd i32) (param $iovecs i32) (param $count i32) (result i32)
  (local $end i32)
  (local.set $end (i32.add (local.get $iovecs) (i32.shl (local.get $count) (i32.const 3))))
  (if (i32.eqz (call $may_await (local.get $fd))) (then (return (i32.const 0))))
  ;; A read of no bytes overlaps nothing, not even itself.
  (if (i32.eqz (call $overlap (local.get $iovecs) (local.get $end) (local.get $iovecs) (local.get $end)))
    (then (return (i32.const 0))))
  (call $await_descriptor (local.get $fd) (i32.const @TYPE_FD_READ) (local.get $iovecs) (local.get $end))
  (i32.const 1))

(func $await_descriptor (param $fd i32) (param $type i32) (param $iovecs i32) (param $end i32)
  (if (global.get $uses_output) (then (call $settle)))
  (call $refuse_overlap (local.get $iovecs) (local.get $end))
  (i32.store offset=@task.iovecs (global.get $current) (local.get $iovecs))
  (i32.store offset=@task.iovecs_end (global.get $current) (local.get $end))
  (loop $again
    (call $watch_one (call $park) (local.get $fd) (local.get $type))
    (call $switch_in_library)
    (br_if $again (i32.eqz (i32.load offset=@task.subscriptions (global.get $current)))))
  (call $end_watch (global.get $current)))

;; libc has no locks between the tasks of a thread, so a second one inside a FILE would corrupt it. Both read into its buffer.
(func $refuse_overlap (param $iovecs i32) (param $end i32)
  (local $other i32)
  (local.set $other (global.get $first_watcher))
  (loop $tasks
    (br_if 1 (i32.eqz (local.get $other)))
    (if (i32.and
          (i32.eqz (i32.load offset=@task.events (local.get $other)))
          (i32.eq (i32.load offset=@task.thread (local.get $other)) (i32.load offset=@task.thread (global.get $current))))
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

