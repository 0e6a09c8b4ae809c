;; The run queue, and switching between tasks.
;;
;; Main is whichever blocking export is running. When it parks, the export's wrapper calls
;; $run_others, which runs tasks until main's turn comes again.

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

(func $init (export "fermata.init") (param $region i32) (param $size i32) (param $errno i32)
  (global.set $main (local.get $region))
  (global.set $current (select (local.get $region) (i32.const 0) (i32.eq (global.get $entered) (i32.const 1))))
  (global.set $errno
    (select (local.get $errno) (i32.add (local.get $region) (i32.const @shared.errno)) (local.get $errno)))
  (i64.store offset=@shared.waiters (local.get $region) (i64.const 0))
  (call $prepare (local.get $region) (i32.const @shared.size) (local.get $size))
  (i32.store offset=@task.started (local.get $region) (i32.const 1)))

(func $set_buffer (export "fermata.set_buffer") (param $buffer i32) (param $size i32)
  ;; Under a host call the guest cannot tell which task it is, and main's frames may be in the old buffer.
  (if (i32.eq (global.get $entered) (i32.const 2)) (then (call $buffer_under_host_call)))
  (i32.store offset=@task.position (global.get $main) (local.get $buffer))
  (i32.store offset=@task.end (global.get $main) (i32.add (local.get $buffer) (local.get $size))))

;; Gives a task the buffer between two offsets, and clears the fields that must start at zero.
(func $prepare (param $task i32) (param $start i32) (param $end i32)
  (i32.store offset=@task.position (local.get $task) (i32.add (local.get $task) (local.get $start)))
  (i32.store offset=@task.end (local.get $task) (i32.add (local.get $task) (local.get $end)))
  (i64.store offset=@task.previous (local.get $task) (i64.const 0))
  (i64.store offset=@task.started (local.get $task) (i64.const 0))
  (if (global.get $uses_descriptors)
    (then (i32.store offset=@task.subscriptions (local.get $task) (i32.const 0)))))

(func $spawn (export "fermata.spawn")
  (param $task i32) (param $buffer_size i32) (param $stack i32) (param $stack_size i32)
  (param $entry i32) (param $argument i32) (param $finish i32)
  (call $prepare (local.get $task) (i32.const @task.size) (i32.add (local.get $buffer_size) (i32.const @task.size)))
  (if (global.get $uses_stack)
    (then
      (i32.store offset=@task.sp (local.get $task) (i32.add (local.get $stack) (local.get $stack_size)))
      (i32.store offset=@task.limit (local.get $task) (i32.add (local.get $stack) (i32.const @STACK_RESERVE)))))
  (i32.store offset=@task.entry (local.get $task) (local.get $entry))
  (i32.store offset=@task.argument (local.get $task) (local.get $argument))
  (i32.store offset=@task.finish (local.get $task) (local.get $finish))
  (call $enqueue (local.get $task)))

(func $current (export "fermata.current") (result i32)
  (global.get $current))

;; No other code runs between here and the end of the unwind, so the task cannot be picked too early.
(func $yield (export "fermata.yield")
  (if (call $get_state) (then (return (call $stop_rewind))))
  (br_if 0 (i32.eqz (global.get $current)))
  (call $give_way)
  (call $start_unwind (global.get $current)))

(func $give_way
  (if (global.get $uses_timers) (then (return (global.set $yielder (global.get $current)))))
  (call $enqueue (global.get $current)))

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

(func $enter (export "link.enter")
  (if (global.get $uses_host_calls)
    (then (if (global.get $entered) (then (call $reentered)))))
  (global.set $entered (i32.const 1))
  (global.set $current (global.get $main)))

(func $leave (export "link.leave")
  (global.set $entered (i32.const 0))
  (global.set $current (i32.const 0)))

;; For the time of a call to the host, whose frames an unwind could not save.
;; It returns what to restore: the task, with $entered in the low two bits, and 4 before `init`.
(func $begin_host_call (export "link.begin_host_call") (result i32)
  (i32.or
    (i32.or (global.get $current) (global.get $entered))
    (select (i32.const 0) (i32.const 4) (global.get $main)))
  (global.set $entered (select (i32.const 2) (i32.const 0) (global.get $entered)))
  (global.set $current (i32.const 0)))

(func $end_host_call (export "link.end_host_call") (param $saved i32)
  (global.set $entered (i32.and (local.get $saved) (i32.const 3)))
  ;; Main had no record yet, but a call back from the host may have run `init`.
  (global.set $current
    (select (global.get $main) (i32.and (local.get $saved) (i32.const -8)) (i32.eq (local.get $saved) (i32.const 5)))))

;; Called when main has unwound. It returns with main's rewind started.
(func $run_others (export "link.run_others")
  (local $task i32) (local $result i32)
  (call $save (global.get $main))
  (loop $next
    (if (global.get $uses_timers)
      (then
        (call $check_events)
        (if (global.get $yielder) (then (call $enqueue (global.get $yielder))))
        (global.set $yielder (i32.const 0))))
    (local.set $task (global.get $first_ready))
    (if (global.get $uses_waits)
      (then (if (i32.eqz (local.get $task)) (then (call $deadlock)))))
    (global.set $first_ready (i32.load offset=@task.next (local.get $task)))
    (call $restore (local.get $task))
    (global.set $current (local.get $task))
    (if (i32.load offset=@task.started (local.get $task)) (then (call $start_rewind (local.get $task))))
    (br_if 1 (i32.eq (local.get $task) (global.get $main)))
    (if (global.get $uses_spawn)
      (then
        (i32.store offset=@task.started (local.get $task) (i32.const 1))
        (local.set $result
          (call_indirect (param i32) (result i32)
            (i32.load offset=@task.argument (local.get $task))
            (i32.load offset=@task.entry (local.get $task))))
        (if (call $get_state)
          (then
            (call $stop_unwind)
            (call $save (local.get $task))
            (br $next)))
        ;; The guest may free the task, so this runs below main's frames, and is the last access.
        (call $restore (global.get $main))
        (global.set $current (i32.const 0))
        (br_if $next (i32.eqz (i32.load offset=@task.finish (local.get $task))))
        (call_indirect (param i32 i32)
          (local.get $task) (local.get $result) (i32.load offset=@task.finish (local.get $task)))))
    (br $next)))

(func $save (param $task i32)
  (if (global.get $uses_stack)
    (then
      (i32.store offset=@task.sp (local.get $task) (global.get $sp))
      (i32.store offset=@task.limit (local.get $task) (global.get $limit))))
  (i32.store offset=@task.errno (local.get $task) (i32.load (global.get $errno))))

(func $restore (param $task i32)
  (if (global.get $uses_stack)
    (then
      (global.set $sp (i32.load offset=@task.sp (local.get $task)))
      (global.set $limit (i32.load offset=@task.limit (local.get $task)))))
  (i32.store (global.get $errno) (i32.load offset=@task.errno (local.get $task))))

