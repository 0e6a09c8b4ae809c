;; Waiting for descriptors.
;;
;; A watcher is a task in `read` or `poll`, with an array of subscriptions. Descriptors are polled in
;; windows of 32, which is nearly always all of them. Each has two bits in a window's mask, for
;; reading and for writing, so the host is asked about it once however many tasks wait for it.

(global $first_watcher (mut i32) (i32.const 0))
(global $last_watcher (mut i32) (i32.const 0))
;; The readers that have been woken, and have yet to run.
(global $reads_due (mut i32) (i32.const 0))
;; While tasks are ready, the times of the next poll, and of the next one that waits a little.
(global $poll_at (mut i64) (i64.const 0))
(global $patient_poll_at (mut i64) (i64.const 0))
;; About how long a poll takes on account of the watchers.
(global $poll_cost (mut i64) (i64.const 0))
;; The state of one pass over the windows.
(global $next_window (mut i32) (i32.const 0))
(global $polled (mut i32) (i32.const 0))

(func $watch (param $task i32) (param $subscriptions i32) (param $count i32) (param $events i32)
  (i32.store offset=@task.subscriptions (local.get $task) (local.get $subscriptions))
  (i32.store offset=@task.subscribed (local.get $task)
    (i32.add (local.get $subscriptions) (i32.mul (local.get $count) (i32.const @subscription.size))))
  (i32.store offset=@task.events (local.get $task) (local.get $events))
  (i32.store offset=@task.next_watcher (local.get $task) (i32.const 0))
  (i32.store offset=@task.prior_watcher (local.get $task) (global.get $last_watcher))
  (if (global.get $first_watcher)
    (then (i32.store offset=@task.next_watcher (global.get $last_watcher) (local.get $task)))
    (else
      (global.set $first_watcher (local.get $task))
      (global.set $poll_at (i64.const 0))))
  (global.set $last_watcher (local.get $task))
  (global.set $poll_cost (i64.add (global.get $poll_cost) (i64.const @WATCHER_COST)))
  ;; Its timer must not expire before its descriptors have been polled.
  (if (i32.load offset=@task.timer_slot (local.get $task))
    (then (global.set $poll_at (call $shorter (global.get $poll_at) (i64.load offset=@task.deadline (local.get $task)))))))

;; Makes a record wait for one descriptor, like a reader: each event goes to only one such record.
(func $watch_one (param $task i32) (param $fd i32) (param $type i32)
  (local $subscription i32)
  (local.set $subscription (i32.add (local.get $task) (i32.const @task.subscription)))
  (i32.store offset=@subscription.type (local.get $subscription) (local.get $type))
  (i32.store offset=@subscription.id (local.get $subscription) (local.get $fd))
  (call $watch (local.get $task) (local.get $subscription) (i32.const 1) (i32.const 0)))

;; When the turn of such a record has come.
(func $end_watch (param $task i32)
  (call $unwatch (local.get $task))
  (global.set $reads_due (i32.sub (global.get $reads_due) (i32.const 1))))

(func $unwatch (param $task i32)
  (local $prior i32) (local $next i32)
  (i32.store offset=@task.subscriptions (local.get $task) (i32.const 0))
  (global.set $poll_cost (i64.sub (global.get $poll_cost) (i64.const @WATCHER_COST)))
  (local.set $prior (i32.load offset=@task.prior_watcher (local.get $task)))
  (local.set $next (i32.load offset=@task.next_watcher (local.get $task)))
  (if (local.get $prior)
    (then (i32.store offset=@task.next_watcher (local.get $prior) (local.get $next)))
    (else (global.set $first_watcher (local.get $next))))
  (if (local.get $next)
    (then (i32.store offset=@task.prior_watcher (local.get $next) (local.get $prior)))
    (else (global.set $last_watcher (local.get $prior)))))

;; A task in `poll` stops watching when it is woken. A reader does when it runs, since it still owns its buffers.
(func $end_poll (param $task i32)
  (br_if 0 (i32.eqz (i32.load offset=@task.subscriptions (local.get $task))))
  (if (i32.load offset=@task.events (local.get $task)) (then (call $unwatch (local.get $task)))))

(func $check_descriptors (param $now i64) (param $timeout i64)
  (local $window i32) (local $ready i64)
  ;; With a zero timeout, wasmtime misses new data once, and Node always. So a poll waits for a
  ;; millisecond after each event, and now and then.
  (if (i64.eqz (local.get $timeout))
    (then
      (br_if 1 (i64.lt_u (local.get $now) (global.get $poll_at)))
      (if (i64.ge_u (local.get $now) (global.get $patient_poll_at))
        (then (local.set $timeout (i64.const @MILLISECOND))))))
  ;; A poll visits every watcher, so the more there are, the longer ready tasks run between two.
  (global.set $poll_at (i64.add (local.get $now) (i64.add (global.get $poll_cost) (i64.const @MILLISECOND))))
  (if (i64.ne (local.get $timeout) (i64.const 0))
    (then (global.set $patient_poll_at (i64.add (local.get $now) (i64.const @PATIENT_POLL_PERIOD)))))
  (global.set $polled (i32.const 0))
  (loop $windows
    (local.set $ready (call $poll_window (local.get $window) (call $awaited (local.get $window)) (local.get $timeout)))
    (if (i64.ne (local.get $ready) (i64.const 0))
      (then
        (call $deliver (local.get $window) (local.get $ready))
        (global.set $poll_at (i64.add (local.get $now) (global.get $poll_cost)))
        (global.set $patient_poll_at (i64.const 0))
        (local.set $timeout (call $shorter (local.get $timeout) (i64.const @MILLISECOND)))))
    (br_if $windows (local.tee $window (global.get $next_window))))
  (call $wake_watchers))

(func $window_of (param $subscription i32) (result i32)
  (i32.shr_u (i32.load offset=@subscription.id (local.get $subscription)) (i32.const 5)))

(func $bit_of (param $subscription i32) (result i32)
  (i32.or
    (i32.shl (i32.and (i32.load offset=@subscription.id (local.get $subscription)) (i32.const 31)) (i32.const 1))
    (i32.eq (i32.load8_u offset=@subscription.type (local.get $subscription)) (i32.const @TYPE_FD_WRITE))))

(func $mask (param $bit i32) (result i64)
  (i64.shl (i64.const 1) (i64.extend_i32_u (local.get $bit))))

(func $result (param $bit i32) (result i32)
  (i32.add (call $shared (i32.const @shared.results)) (i32.mul (local.get $bit) (i32.const @event.size))))

;; The subscription's bit, or 0 if it is a clock's, in another window, or of a task that is awake.
(func $mask_of (param $task i32) (param $subscription i32) (param $window i32) (result i64)
  (select (call $mask (call $bit_of (local.get $subscription))) (i64.const 0)
    (i32.and
      (call $is_awaited (local.get $task) (local.get $subscription))
      (i32.eq (call $window_of (local.get $subscription)) (local.get $window)))))

(func $is_awaited (param $task i32) (param $subscription i32) (result i32)
  (i32.and
    (i32.ge_u (i32.load offset=@task.outcome (local.get $task)) (i32.const @PARKED))
    (i32.ne (i32.load8_u offset=@subscription.type (local.get $subscription)) (i32.const 0))))

;; What tasks wait for in a window. It sets $next_window to the next in which they wait, or to 0.
(func $awaited (param $window i32) (result i64)
  (local $task i32) (local $at i32) (local $other i32) (local $awaited i64)
  (global.set $next_window (i32.const 0))
  (local.set $task (global.get $first_watcher))
  (loop $tasks
    (local.set $at (i32.load offset=@task.subscriptions (local.get $task)))
    (loop $subscriptions
      (local.set $awaited
        (i64.or (local.get $awaited) (call $mask_of (local.get $task) (local.get $at) (local.get $window))))
      (local.set $other (call $window_of (local.get $at)))
      (if (i32.and
            (call $is_awaited (local.get $task) (local.get $at))
            (i32.and
              (i32.gt_u (local.get $other) (local.get $window))
              (i32.le_u (local.get $other) (i32.sub (global.get $next_window) (i32.const 1)))))
        (then (global.set $next_window (local.get $other))))
      (br_if $subscriptions
        (i32.ne
          (local.tee $at (i32.add (local.get $at) (i32.const @subscription.size)))
          (i32.load offset=@task.subscribed (local.get $task)))))
    (br_if $tasks (local.tee $task (i32.load offset=@task.next_watcher (local.get $task)))))
  (local.get $awaited))

;; Returns those of the awaited bits that are ready, and leaves an event for each in the results.
(func $poll_window (param $window i32) (param $awaited i64) (param $timeout i64) (result i64)
  (local $bit i32) (local $fd i32) (local $count i32) (local $at i32) (local $error i32) (local $ready i64)
  (block $collected
    (loop $bits
      (br_if $collected (i64.eqz (local.get $awaited)))
      (local.set $bit (i32.wrap_i64 (i64.ctz (local.get $awaited))))
      (local.set $awaited (i64.xor (local.get $awaited) (call $mask (local.get $bit))))
      (local.set $fd (i32.or (i32.shl (local.get $window) (i32.const 5)) (i32.shr_u (local.get $bit) (i32.const 1))))
      ;; A file or a closed descriptor would fail the whole poll on some hosts, and is ready anyway.
      (local.set $error (call $stat (local.get $fd)))
      (call $write_event (call $result (local.get $bit)) (local.get $error))
      (if (i32.or (local.get $error) (call $is_file))
        (then
          (local.set $ready (i64.or (local.get $ready) (call $mask (local.get $bit))))
          (br $bits)))
      (local.set $at (call $batched (local.get $count)))
      (local.set $count (i32.add (local.get $count) (i32.const 1)))
      (i64.store (local.get $at) (i64.extend_i32_u (local.get $bit)))
      (i32.store offset=@subscription.type (local.get $at)
        (i32.add (i32.const @TYPE_FD_READ) (i32.and (local.get $bit) (i32.const 1))))
      (i32.store offset=@subscription.id (local.get $at) (local.get $fd))
      (br $bits)))
  (if (i32.eqz (local.get $count)) (then (return (local.get $ready))))

  (if (i32.or (global.get $next_window) (i64.ne (local.get $ready) (i64.const 0)))
    (then (local.set $timeout (call $shorter (local.get $timeout) (i64.const @MILLISECOND)))))
  ;; Node returns only when every descriptor is ready, and an earlier window is not in this poll.
  (global.set $polled (i32.add (global.get $polled) (local.get $count)))
  (if (i32.gt_u (global.get $polled) (i32.const 1))
    (then (local.set $timeout (call $shorter (local.get $timeout) (i64.const @SHARED_POLL_LIMIT)))))
  (i64.or (local.get $ready)
    (if (result i64) (call $poll_host (local.get $count) (local.get $timeout))
      (then (call $probe (local.get $count)))
      (else (call $collect_events)))))

(func $batched (param $index i32) (result i32)
  (i32.add (call $shared (i32.const @shared.batch)) (i32.mul (local.get $index) (i32.const @subscription.size))))

;; Polls each subscription of the batch alone. One that fails counts as ready, so that its task
;; makes the real call and gets the real answer.
(func $probe (param $count i32) (result i64)
  (local $index i32) (local $from i32) (local $to i32) (local $ready i64)
  (local.set $to (call $batched (i32.const 0)))
  (loop $each
    (local.set $from (call $batched (local.get $index)))
    (i64.store (local.get $to) (i64.load (local.get $from)))
    (i64.store offset=@subscription.type (local.get $to) (i64.load offset=@subscription.type (local.get $from)))
    (i64.store offset=@subscription.id (local.get $to) (i64.load offset=@subscription.id (local.get $from)))
    (local.set $ready
      (i64.or (local.get $ready)
        (if (result i64) (call $poll_host (i32.const 1) (i64.const @MILLISECOND))
          (then (call $mask (i32.load (local.get $to))))
          (else (call $collect_events)))))
    (br_if $each (i32.lt_u (local.tee $index (i32.add (local.get $index) (i32.const 1))) (local.get $count))))
  (local.get $ready))

;; Moves the descriptors' events of the last poll to the results, and returns their bits.
(func $collect_events (result i64)
  (local $left i32) (local $event i32) (local $bit i32) (local $ready i64)
  (local.set $left (i32.load offset=@shared.count (global.get $main)))
  (local.set $event (call $shared (i32.const @shared.events)))
  (loop $each
    (if (local.get $left)
      (then
        (if (i32.lt_u (local.tee $bit (i32.load (local.get $event))) (i32.const 64))
          (then
            (call $copy_event (call $result (local.get $bit)) (local.get $event))
            (local.set $ready (i64.or (local.get $ready) (call $mask (local.get $bit))))))
        (local.set $event (i32.add (local.get $event) (i32.const @event.size)))
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (br $each))))
  (local.get $ready))

;; Gives a window's events to every task in `poll` that waits for them, and each to one reader.
(func $deliver (param $window i32) (param $ready i64)
  (local $task i32) (local $at i32) (local $event i32) (local $mask i64) (local $unread i64)
  (local.set $unread (local.get $ready))
  (local.set $task (global.get $first_watcher))
  (loop $tasks
    (local.set $at (i32.load offset=@task.subscriptions (local.get $task)))
    (loop $subscriptions
      (local.set $event (i32.load offset=@task.events (local.get $task)))
      (local.set $mask
        (i64.and
          (call $mask_of (local.get $task) (local.get $at) (local.get $window))
          (select (local.get $ready) (local.get $unread) (local.get $event))))
      (if (i64.ne (local.get $mask) (i64.const 0))
        (then
          (i32.store offset=@task.outcome (local.get $task) (i32.const @SERVED))
          (if (local.get $event)
            (then
              (call $copy_event (local.get $event) (call $result (call $bit_of (local.get $at))))
              (call $address_event (local.get $task) (local.get $at)))
            (else
              (local.set $unread (i64.xor (local.get $unread) (local.get $mask)))
              (global.set $reads_due (i32.add (global.get $reads_due) (i32.const 1)))))))
      (br_if $subscriptions
        (i32.ne
          (local.tee $at (i32.add (local.get $at) (i32.const @subscription.size)))
          (i32.load offset=@task.subscribed (local.get $task)))))
    (br_if $tasks (local.tee $task (i32.load offset=@task.next_watcher (local.get $task))))))

(func $wake_watchers
  (local $task i32)
  (local.set $task (global.get $first_watcher))
  (loop $tasks
    (if (i32.eq (i32.load offset=@task.outcome (local.get $task)) (i32.const @SERVED))
      (then (call $wake (local.get $task) (i32.const @WOKEN))))
    (br_if $tasks (local.tee $task (i32.load offset=@task.next_watcher (local.get $task))))))

(func $write_event (param $event i32) (param $error i32)
  (i64.store offset=@event.error (local.get $event) (i64.extend_i32_u (local.get $error)))
  (i64.store offset=@event.bytes (local.get $event) (i64.const 0))
  (i64.store offset=@event.flags (local.get $event) (i64.const 0)))

(func $copy_event (param $to i32) (param $from i32)
  (i64.store offset=@event.error (local.get $to) (i64.load offset=@event.error (local.get $from)))
  (i64.store offset=@event.bytes (local.get $to) (i64.load offset=@event.bytes (local.get $from)))
  (i64.store offset=@event.flags (local.get $to) (i64.load offset=@event.flags (local.get $from))))

;; Makes the task's next event the answer to a subscription, and moves past it.
(func $address_event (param $task i32) (param $subscription i32)
  (local $event i32)
  (local.set $event (i32.load offset=@task.events (local.get $task)))
  (i64.store (local.get $event) (i64.load (local.get $subscription)))
  (i32.store8 offset=@event.type (local.get $event) (i32.load8_u offset=@subscription.type (local.get $subscription)))
  (i32.store offset=@task.events (local.get $task) (i32.add (local.get $event) (i32.const @event.size))))

(func $stat (param $fd i32) (result i32)
  (call $fd_fdstat_get (local.get $fd) (call $shared (i32.const @shared.fdstat))))

;; Whether a read or a write of the descriptor could block.
(func $blocks (param $fd i32) (result i32)
  (if (call $stat (local.get $fd)) (then (return (i32.const 0))))
  (i32.eqz
    (i32.or (call $is_file)
      (i32.and (i32.load8_u offset=@fdstat.flags (call $shared (i32.const @shared.fdstat))) (i32.const @FDFLAG_NONBLOCK)))))

;; Whether the last $stat found a regular file or a directory.
(func $is_file (result i32)
  (local $type i32)
  (i32.or
    (i32.eq (local.tee $type (i32.load8_u offset=@shared.fdstat (global.get $main))) (i32.const @FILETYPE_REGULAR))
    (i32.eq (local.get $type) (i32.const @FILETYPE_DIRECTORY))))

