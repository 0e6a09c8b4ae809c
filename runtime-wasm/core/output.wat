;; Writes to pipes and sockets, which must not hold up the other tasks when they are full.
;;
;; A task cannot wait in a write: libc has no locks between tasks, and another would find the FILE half updated.
;; So what the descriptor does not take goes into a queue, and the writer is held back when it next waits anyway.
;; A thread without tasks has libc's locks, and simply waits.

;; One for each descriptor that has ever been full.
(global $queues (mut i32) (i32.const 0))

(func $fd_write (export "wasi.fd_write")
  (param $fd i32) (param $iovecs i32) (param $count i32) (param $written i32) (result i32)
  (local $error i32) (local $total i32) (local $at i32) (local $end i32)
  (if (local.tee $error (call $take_error (local.get $fd))) (then (return (local.get $error))))
  (local.set $end (i32.add (local.tee $at (local.get $iovecs)) (i32.shl (local.get $count) (i32.const 3))))
  (block $carefully
    (br_if $carefully (call $queued (local.get $fd)))
    (if (call $may_stall (local.get $fd))
      (then
        (br_if $carefully (i64.gt_u (call $length (local.get $iovecs) (local.get $end)) (i64.const @PIPE_BUFFER)))
        (br_if $carefully (i32.eqz (call $is_writable (local.get $fd) (i64.const @MILLISECOND))))))
    (local.set $error (call $host_fd_write (local.get $fd) (local.get $iovecs) (local.get $count) (local.get $written)))
    ;; Node makes a descriptor non-blocking when it polls it.
    (if (i32.and (i32.eq (local.get $error) (i32.const @ERRNO_AGAIN)) (i32.ne (global.get $main) (i32.const 0)))
      (then (br_if $carefully (call $blocks (local.get $fd)))))
    (return (local.get $error)))
  (local.set $error (i32.const 0))
  (block $done
    (loop $each
      (br_if $done (i32.eq (local.get $at) (local.get $end)))
      (br_if $done
        (local.tee $error (call $write_all (local.get $fd) (i32.load (local.get $at)) (i32.load offset=4 (local.get $at)))))
      (local.set $total (i32.add (local.get $total) (i32.load offset=4 (local.get $at))))
      (local.set $at (i32.add (local.get $at) (i32.const 8)))
      (br $each)))
  (i32.store (local.get $written) (local.get $total))
  (local.get $error))

;; There are no flags.
(func $sock_send (export "wasi.sock_send")
  (param $fd i32) (param $iovecs i32) (param $count i32) (param $flags i32) (param $written i32) (result i32)
  (call $fd_write (local.get $fd) (local.get $iovecs) (local.get $count) (local.get $written)))

(func $length (param $at i32) (param $end i32) (result i64)
  (local $total i64)
  (loop $each
    (if (i32.ne (local.get $at) (local.get $end))
      (then
        (local.set $total (i64.add (local.get $total) (i64.load32_u offset=4 (local.get $at))))
        (local.set $at (i32.add (local.get $at) (i32.const 8)))
        (br $each))))
  (local.get $total))

;; Whether a write could block while there are others to run.
(func $may_stall (param $fd i32) (result i32)
  (if (i32.or (i32.eqz (global.get $current)) (i32.eqz (global.get $tasks))) (then (return (i32.const 0))))
  (i32.and
    (call $blocks (local.get $fd))
    (i32.ne (i32.load8_u offset=@shared.fdstat (global.get $main)) (i32.const @FILETYPE_TERMINAL))))

;; With no timeout, hosts miss what is ready. One that fails the poll will fail the write, or take it.
(func $is_writable (param $fd i32) (param $timeout i64) (result i32)
  (local $at i32)
  (i64.store (local.tee $at (call $batched (i32.const 0))) (i64.const 0))
  (i32.store offset=@subscription.type (local.get $at) (i32.const @TYPE_FD_WRITE))
  (i32.store offset=@subscription.id (local.get $at) (local.get $fd))
  (if (call $poll_host (i32.const 1) (local.get $timeout)) (then (return (i32.const 1))))
  (i64.ne (call $collect_events) (i64.const 0)))

;; Writes a little to a descriptor that is ready. Returns how much, or the error negated.
(func $write_some (param $fd i32) (param $data i32) (param $size i32) (result i32)
  (local $error i32)
  (i32.store offset=@shared.iovec (global.get $main) (local.get $data))
  (i32.store offset=4 (call $shared (i32.const @shared.iovec))
    (select (local.get $size) (i32.const @PIPE_BUFFER) (i32.lt_u (local.get $size) (i32.const @PIPE_BUFFER))))
  (local.set $error
    (call $host_fd_write (local.get $fd)
      (call $shared (i32.const @shared.iovec)) (i32.const 1) (call $shared (i32.const @shared.written))))
  (if (i32.eq (local.get $error) (i32.const @ERRNO_AGAIN)) (then (return (i32.const 0))))
  (select (i32.sub (i32.const 0) (local.get $error)) (i32.load offset=@shared.written (global.get $main)) (local.get $error)))

(func $write_all (param $fd i32) (param $data i32) (param $size i32) (result i32)
  (local $done i32) (local $patience i64)
  (local.set $patience (select (i64.const @MILLISECOND) (i64.const @HOUR) (call $may_stall (local.get $fd))))
  (loop $next
    (br_if 1 (i32.const 0) (i32.eqz (local.get $size)))
    (drop)
    (if (i32.eqz (call $queued (local.get $fd)))
      (then
        (if (call $is_writable (local.get $fd) (local.get $patience))
          (then
            (if (i32.lt_s (local.tee $done (call $write_some (local.get $fd) (local.get $data) (local.get $size))) (i32.const 0))
              (then (return (i32.sub (i32.const 0) (local.get $done)))))
            (local.set $data (i32.add (local.get $data) (local.get $done)))
            (local.set $size (i32.sub (local.get $size) (local.get $done)))
            (br $next)))
        (br_if $next (i64.eq (local.get $patience) (i64.const @HOUR)))
        (if (global.get $uses_threads)
          (then
            (if (i32.eqz (i32.load offset=@thread.tasks (global.get $thread)))
              (then
                (call $await_descriptor (local.get $fd) (i32.const @TYPE_FD_WRITE) (i32.const 0) (i32.const 0))
                (br $next)))))))
    (if (global.get $current)
      (then (br_if 2 (i32.const 0) (call $append (local.get $fd) (local.get $data) (local.get $size))) (drop)))
    ;; It cannot be queued, so everyone waits.
    (call $drain (call $queue_of (local.get $fd)))
    (local.set $patience (i64.const @HOUR))
    (br $next))
  (unreachable))

(func $queue_of (param $fd i32) (result i32)
  (local $queue i32)
  (local.set $queue (global.get $queues))
  (loop $each
    (if (local.get $queue)
      (then
        (br_if 0 (i32.eq (i32.load offset=@queue.fd (local.get $queue)) (local.get $fd)))
        (local.set $queue (i32.load offset=@queue.next (local.get $queue)))
        (br $each))))
  (local.get $queue))

;; The descriptor's queue, if that holds anything.
(func $queued (param $fd i32) (result i32)
  (local $queue i32)
  (if (i32.eqz (local.tee $queue (call $queue_of (local.get $fd)))) (then (return (i32.const 0))))
  (select (local.get $queue) (i32.const 0) (i32.load offset=@queue.length (local.get $queue))))

(func $take_error (param $fd i32) (result i32)
  (local $queue i32)
  (if (i32.eqz (local.tee $queue (call $queue_of (local.get $fd)))) (then (return (i32.const 0))))
  (i32.load offset=@queue.error (local.get $queue))
  (i32.store offset=@queue.error (local.get $queue) (i32.const 0)))

(func $new_queue (param $fd i32) (result i32)
  (local $queue i32)
  (if (local.tee $queue (call $allocate (i32.const @queue.size)))
    (then
      (call $prepare (local.get $queue) (i32.const 0) (i32.const 0))
      (i32.store8 offset=@task.kind (local.get $queue) (i32.const @QUEUE))
      (i32.store offset=@queue.next (local.get $queue) (global.get $queues))
      (i32.store offset=@queue.fd (local.get $queue) (local.get $fd))
      (i64.store offset=@queue.data (local.get $queue) (i64.const 0))
      (i64.store offset=@queue.length (local.get $queue) (i64.const 0))
      (i64.store offset=@queue.error (local.get $queue) (i64.const 0))
      (i32.store offset=@queue.closes (local.get $queue) (i32.const 0))
      (global.set $queues (local.get $queue))))
  (local.get $queue))

(func $first_queued (param $queue i32) (result i32)
  (i32.add (i32.load offset=@queue.data (local.get $queue)) (i32.load offset=@queue.start (local.get $queue))))

;; Returns 0 if that would be too much, or there is no memory.
(func $append (param $fd i32) (param $data i32) (param $size i32) (result i32)
  (local $queue i32) (local $length i32) (local $total i32) (local $larger i32)
  (block $refused
    (if (i32.eqz (local.tee $queue (call $queue_of (local.get $fd))))
      (then (br_if $refused (i32.eqz (local.tee $queue (call $new_queue (local.get $fd)))))))
    (local.set $length (i32.load offset=@queue.length (local.get $queue)))
    (br_if $refused (i32.gt_u (local.get $size) (i32.sub (i32.const @QUEUE_LIMIT) (local.get $length))))
    (local.set $total (i32.add (local.get $length) (local.get $size)))
    (if (i32.gt_u
          (i32.add (i32.load offset=@queue.start (local.get $queue)) (local.get $total))
          (i32.load offset=@queue.capacity (local.get $queue)))
      (then
        (br_if $refused (i32.eqz (local.tee $larger (call $allocate (i32.shl (local.get $total) (i32.const 1))))))
        (call $copy (local.get $larger) (call $first_queued (local.get $queue)) (local.get $length))
        (call $replace_data (local.get $queue) (local.get $larger) (i32.shl (local.get $total) (i32.const 1)))))
    (call $copy (i32.add (call $first_queued (local.get $queue)) (local.get $length)) (local.get $data) (local.get $size))
    (i32.store offset=@queue.length (local.get $queue) (local.get $total))
    (i32.store offset=@task.debt (global.get $current) (local.get $queue))
    (if (i32.eqz (i32.load offset=@task.subscriptions (local.get $queue))) (then (call $watch_queue (local.get $queue))))
    (return (i32.const 1)))
  (i32.const 0))

(func $replace_data (param $queue i32) (param $data i32) (param $capacity i32)
  (call $free (i32.load offset=@queue.data (local.get $queue)) (i32.load offset=@queue.capacity (local.get $queue)))
  (i64.store offset=@queue.data (local.get $queue) (i64.extend_i32_u (local.get $data)))
  (i32.store offset=@queue.capacity (local.get $queue) (local.get $capacity)))

(func $watch_queue (param $queue i32)
  (i32.store offset=@task.outcome (local.get $queue) (i32.const @PARKED))
  (call $watch_one (local.get $queue) (i32.load offset=@queue.fd (local.get $queue)) (i32.const @TYPE_FD_WRITE)))

;; The turn of a queue whose descriptor is ready.
(func $serve_queue (param $queue i32)
  (call $end_watch (local.get $queue))
  (call $flush (local.get $queue) (i64.const @MILLISECOND))
  (if (i32.load offset=@queue.length (local.get $queue))
    (then (call $watch_queue (local.get $queue)))
    (else (call $replace_data (local.get $queue) (i32.const 0) (i32.const 0)))))

;; Writes for as long as the descriptor becomes ready within the timeout.
(func $flush (param $queue i32) (param $timeout i64)
  (local $fd i32) (local $done i32) (local $length i32)
  (local.set $fd (i32.load offset=@queue.fd (local.get $queue)))
  (block $stopped
    (loop $next
      (br_if $stopped (i32.eqz (local.tee $length (i32.load offset=@queue.length (local.get $queue)))))
      (br_if $stopped (i32.eqz (call $is_writable (local.get $fd) (local.get $timeout))))
      (local.set $done (call $write_some (local.get $fd) (call $first_queued (local.get $queue)) (local.get $length)))
      (if (i32.lt_s (local.get $done) (i32.const 0))
        (then
          (i32.store offset=@queue.error (local.get $queue) (i32.sub (i32.const 0) (local.get $done)))
          (local.set $done (local.get $length))))
      (i32.store offset=@queue.start (local.get $queue)
        (i32.add (i32.load offset=@queue.start (local.get $queue)) (local.get $done)))
      (i32.store offset=@queue.length (local.get $queue) (i32.sub (local.get $length) (local.get $done)))
      (br $next)))
  (if (i32.le_u (local.get $length) (i32.const @QUEUE_COMFORT))
    (then (drop (call $notify (local.get $queue) (i32.const -1)))))
  (br_if 0 (local.get $length))
  (if (global.get $uses_sock_shutdown)
    (then
      (br_if 0 (i32.eqz (i32.load offset=@queue.shutdown (local.get $queue))))
      (drop (call $host_sock_shutdown (local.get $fd) (i32.load offset=@queue.shutdown (local.get $queue))))
      (i32.store offset=@queue.shutdown (local.get $queue) (i32.const 0))))
  (if (global.get $uses_fd_close)
    (then
      (br_if 0 (i32.eqz (i32.load offset=@queue.closes (local.get $queue))))
      (drop (call $host_fd_close (local.get $fd)))
      (i32.store offset=@queue.closes (local.get $queue) (i32.const 0))
      (i32.store offset=@queue.error (local.get $queue) (i32.const 0)))))

;; Holds up the program until a queue, or 0, is empty.
(func $drain (param $queue i32)
  (br_if 0 (i32.eqz (local.get $queue)))
  (loop $next
    (call $flush (local.get $queue) (i64.const @HOUR))
    (br_if $next (i32.load offset=@queue.length (local.get $queue))))
  ;; Its descriptor may never be ready again.
  (if (i32.eq (i32.load offset=@task.outcome (local.get $queue)) (i32.const @PARKED))
    (then
      (call $unwatch (local.get $queue))
      (i32.store offset=@task.outcome (local.get $queue) (i32.const @WOKEN)))))

;; Before the program ends, or returns to its host.
(func $drain_all (export "link.drain_all")
  (local $queue i32)
  (local.set $queue (global.get $queues))
  (loop $each
    (br_if 1 (i32.eqz (local.get $queue)))
    (call $drain (local.get $queue))
    (local.set $queue (i32.load offset=@queue.next (local.get $queue)))
    (br $each)))

;; Waits until the queue that the running task has filled is short again.
(func $settle
  (local $queue i32)
  (br_if 0 (i32.eqz (local.tee $queue (i32.load offset=@task.debt (global.get $current)))))
  (i32.store offset=@task.debt (global.get $current) (i32.const 0))
  (br_if 0 (i32.le_u (i32.load offset=@queue.length (local.get $queue)) (i32.const @QUEUE_COMFORT)))
  (call $add_waiter (call $park) (local.get $queue))
  (call $switch_in_library))

(func $proc_exit (export "wasi.proc_exit") (param $code i32)
  (call $drain_all)
  (call $host_proc_exit (local.get $code)))

(func $fd_close (export "wasi.fd_close") (param $fd i32) (result i32)
  (local $queue i32) (local $error i32)
  (if (local.tee $queue (call $queued (local.get $fd)))
    (then
      (i32.store offset=@queue.closes (local.get $queue) (i32.const 1))
      (return (i32.const 0))))
  (local.set $error (call $take_error (local.get $fd)))
  (select (local.get $error) (call $host_fd_close (local.get $fd)) (local.get $error)))

(func $sock_shutdown (export "wasi.sock_shutdown") (param $fd i32) (param $how i32) (result i32)
  (local $queue i32)
  (if (local.tee $queue (call $queued (local.get $fd)))
    (then
      (i32.store offset=@queue.shutdown (local.get $queue)
        (i32.or (i32.load offset=@queue.shutdown (local.get $queue)) (local.get $how)))
      (return (i32.const 0))))
  (call $host_sock_shutdown (local.get $fd) (local.get $how)))

(func $fd_renumber (export "wasi.fd_renumber") (param $from i32) (param $to i32) (result i32)
  (call $drain (call $queued (local.get $from)))
  (call $drain (call $queued (local.get $to)))
  (call $host_fd_renumber (local.get $from) (local.get $to)))

