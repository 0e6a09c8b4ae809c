;; Making tasks, and the ways in which the running one stops.

;; Main's record, at the start of the shared region. It is 0 before `init`.
(global $main (mut i32) (i32.const 0))
;; The running task, or 0 where nothing may wait.
(global $current (mut i32) (i32.const 0))
;; 1 while a blocking export runs, and 2 while that is calling the host.
(global $entered (mut i32) (i32.const 0))
(global $first_ready (mut i32) (i32.const 0))
(global $last_ready (mut i32) (i32.const 0))
;; A task that has yielded, and joins the queue behind those whose time has come meanwhile.
(global $yielder (mut i32) (i32.const 0))
(global $errno (mut i32) (i32.const 0))
;; How many there are besides main.
(global $tasks (mut i32) (i32.const 0))
;; Whether an unwind or a rewind that is going on is the scheduler's, and not the host's.
(global $is_switching (export "link.is_switching") (mut i32) (i32.const 0))

(func $init (export "fermata.init") (param $region i32) (param $size i32) (param $errno i32)
  (if (global.get $uses_threads) (then (call $start_threads)))
  (if (global.get $uses_one_thread) (then (call $take_region (local.get $region) (local.get $size))))
  (call $set_errno (local.get $errno)))

(func $take_region (param $region i32) (param $size i32)
  (global.set $main (local.get $region))
  (global.set $running (local.get $region))
  (global.set $current (select (local.get $region) (i32.const 0) (i32.eq (global.get $entered) (i32.const 1))))
  (i64.store offset=@shared.waiters (local.get $region) (i64.const 0))
  (call $prepare (local.get $region) (i32.const @shared.size) (i32.sub (local.get $size) (i32.const @shared.size)))
  (i32.store8 offset=@task.started (local.get $region) (i32.const 1)))

(func $set_errno (export "fermata.set_errno") (param $errno i32)
  (global.set $errno
    (select (local.get $errno) (i32.add (global.get $main) (i32.const @shared.errno)) (local.get $errno))))

;; Clears a record, and gives it the buffer at an offset.
(func $prepare (param $task i32) (param $offset i32) (param $size i32)
  (local $at i32)
  (loop $clear
    (i64.store (i32.add (local.get $task) (local.get $at)) (i64.const 0))
    (br_if $clear (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i32.const @task.size))))
  ;; A thread may be stopped anywhere, so no size that the guest chose could be right.
  (if (global.get $uses_one_thread)
    (then
      (call $place_buffer (local.get $task) (i32.add (local.get $task) (local.get $offset)) (local.get $size) (i32.const 0))
      (i32.store8 offset=@task.is_fixed (local.get $task) (i32.ne (local.get $size) (i32.const 0))))))

(func $spawn (export "fermata.spawn")
  (param $task i32) (param $buffer_size i32) (param $stack i32) (param $stack_size i32)
  (param $entry i32) (param $argument i32) (param $finish i32)
  (call $prepare (local.get $task) (i32.const @task.size) (local.get $buffer_size))
  (if (global.get $uses_stack)
    (then
      (i32.store offset=@task.sp (local.get $task)
        (local.tee $stack_size (i32.add (local.get $stack) (local.get $stack_size))))
      (i32.store offset=@task.top (local.get $task) (local.get $stack_size))
      (i32.store offset=@task.limit (local.get $task) (i32.add (local.get $stack) (i32.const @STACK_RESERVE)))))
  (i32.store offset=@task.entry (local.get $task) (local.get $entry))
  (i32.store offset=@task.argument (local.get $task) (local.get $argument))
  (i32.store offset=@task.finish (local.get $task) (local.get $finish))
  (if (global.get $uses_threads) (then (call $adopt (local.get $task))))
  (if (global.get $uses_output) (then (call $count_tasks (i32.const 1))))
  (call $enqueue (local.get $task)))

(func $count_tasks (param $change i32)
  (global.set $tasks (i32.add (global.get $tasks) (local.get $change))))

(func $current (export "fermata.current") (result i32)
  (global.get $current))

;; Unwinds the running task, which someone will put in the queue or has. It is called again to end the rewind.
;; No other code runs before the end of the unwind, so the task cannot be picked too early.
(func $switch
  (if (global.get $uses_host_unwinds) (then (global.set $is_switching (i32.eqz (call $get_state)))))
  (if (call $get_state) (then (return (call $stop_rewind))))
  (if (global.get $uses_cuts) (then (global.set $aim (global.get $planned_cut))))
  (call $start_unwind (global.get $current)))

(func $yield (export "fermata.yield")
  (br_if 0 (i32.eqz (global.get $current)))
  (block $queued
    (if (global.get $uses_timers) (then (global.set $yielder (global.get $current)) (br $queued)))
    (call $enqueue (global.get $current)))
  (call $switch)
  (if (global.get $uses_output) (then (if (global.get $queues) (then (call $settle))))))

(func $enqueue (param $task i32)
  (i32.store offset=@task.next (local.get $task) (i32.const 0))
  (if (global.get $first_ready)
    (then (i32.store offset=@task.next (global.get $last_ready) (local.get $task)))
    (else (global.set $first_ready (local.get $task))))
  (global.set $last_ready (local.get $task)))

;; Marks the running task as waiting, and returns it.
(func $park (result i32)
  (if (i32.eqz (global.get $current)) (then (call $wait_outside_task)))
  (i32.store offset=@task.outcome (global.get $current) (i32.const @PARKED))
  (global.get $current))

;; Ends every wait of a parked task.
(func $wake (param $task i32) (param $outcome i32)
  (if (global.get $uses_waits)
    (then (if (i32.load offset=@task.previous (local.get $task)) (then (call $remove_waiter (local.get $task))))))
  (if (global.get $uses_timers)
    (then (call $cancel_timer (local.get $task))))
  (if (global.get $uses_descriptors)
    (then (call $end_poll (local.get $task))))
  (i32.store offset=@task.outcome (local.get $task) (local.get $outcome))
  (call $enqueue (local.get $task)))

