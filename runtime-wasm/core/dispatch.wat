;; Choosing the next task, and running it.
;;
;; Main is whichever blocking export is running. When it has unwound, the export's wrapper calls
;; $run_others, which runs tasks until main's turn comes again.

;; The task whose frames are on the engine's stack, also where it may not wait, or CHOOSING.
(global $running (mut i32) (i32.const 0))
;; How that task was called. A host may keep its capture in borrowed memory, so its rewind must read none.
(global $running_cut (mut i32) (i32.const 0))
(global $running_kind (mut i32) (i32.const 0))
(global $running_entry (mut i32) (i32.const 0))
(global $running_argument (mut i32) (i32.const 0))

;; An engine may not inline, so what happens at every switch is written out here.
;; It returns with main's rewind started, or in an unwind of the host's. The rewind of that calls it again.
(func $run_others (export "link.run_others")
  (local $task i32) (local $result i32)
  (local.set $task (global.get $running))
  (loop $next
    (block $chosen
      (block $choose
        (if (global.get $uses_host_unwinds)
          (then
            (if (call $get_state)
              (then
                (br_if $choose (i32.eq (local.get $task) (i32.const @CHOOSING)))
                (br $chosen)))
            (global.set $is_switching (i32.const 0))
            (global.set $running (i32.const @CHOOSING))))
        (br_if $choose (i32.eqz (local.get $task)))
        (call $save (local.get $task))
        (global.set $current (i32.const 0))
        (if (global.get $uses_cuts)
          (then
            (global.set $aim (i32.const 0))
            (if (global.get $offered) (then (call $cut (local.get $task))))))
        ;; The margin keeps a task whose depth varies a little from allocating at each switch.
        (if (global.get $uses_allocation)
          (then
            (br_if 0
              (i32.le_u
                (i32.sub (i32.load offset=@task.end (local.get $task)) (i32.load offset=@task.position (local.get $task)))
                (i32.const 512)))
            (br_if 0 (i32.load8_u offset=@task.is_fixed (local.get $task)))
            (call $trim_buffer (local.get $task))))
        (if (global.get $uses_threads) (then (call $recall_deferred))))
      (local.set $task (call $choose))
      (if (global.get $uses_host_unwinds) (then (if (call $get_state) (then (return)))))
      (call $restore (local.get $task))
      (global.set $current (local.get $task))
      (global.set $running (local.get $task))
      (if (global.get $uses_cuts)
        (then
          ;; One switch in sixteen, which this step spreads evenly over any number of tasks.
          (global.set $planned_cut (i32.const 0))
          (global.set $cut_dial (i32.add (global.get $cut_dial) (i32.const 0x9e3779b9)))
          (if (i32.or (i32.lt_u (global.get $cut_dial) (i32.const 0x10000000)) (global.get $is_reporting))
            (then (call $plan_cut (local.get $task))))))
      (if (i32.load8_u offset=@task.started (local.get $task))
        (then
          (if (global.get $uses_host_unwinds) (then (global.set $is_switching (i32.const 1))))
          (call $start_rewind (local.get $task))))
      (i32.store8 offset=@task.started (local.get $task) (i32.const 1))
      (if (global.get $uses_cuts) (then (global.set $running_cut (i32.load16_u offset=@task.cut (local.get $task)))))
      (if (global.get $uses_threads) (then (global.set $running_kind (i32.load8_u offset=@task.kind (local.get $task)))))
      (global.set $running_entry (i32.load offset=@task.entry (local.get $task)))
      (global.set $running_argument (i32.load offset=@task.argument (local.get $task))))
    (block $called
      (if (global.get $uses_cuts)
        (then
          (loop $callers
            (br_if 1 (i32.eqz (global.get $running_cut)))
            (call $resume (global.get $running_cut))
            (br_if $called (call $get_state))
            (call $prepare_return (local.get $task))
            (call $start_rewind (local.get $task))
            (br $callers))))
      (if (i32.eq (local.get $task) (global.get $main)) (then (return)))
      (if (global.get $uses_threads)
        (then
          (if (global.get $running_kind)
            (then
              (call $run_own (local.get $task))
              (br $called)))))
      (if (global.get $uses_spawn)
        (then
          (local.set $result
            (call_indirect (param i32) (result i32) (global.get $running_argument) (global.get $running_entry))))))
    (if (call $get_state)
      (then
        (if (global.get $uses_host_unwinds) (then (if (i32.eqz (global.get $is_switching)) (then (return)))))
        (call $stop_unwind)
        (br $next)))
    (call $retire (local.get $task) (local.get $result))
    (if (global.get $uses_host_unwinds) (then (if (call $get_state) (then (call $wait_outside_task)))))
    (local.set $task (i32.const 0))
    (br $next)))

;; Takes the next task out of the queue, and waits for one if need be.
(func $choose (result i32)
  (local $task i32)
  (loop $next
    (if (global.get $uses_timers)
      (then
        (block $checked
          (if (global.get $uses_host_parks) (then (call $check_events) (br $checked)))
          (if (i32.or (i32.load offset=@shared.timers (global.get $main)) (global.get $first_watcher))
            (then (call $check_events))))
        (if (global.get $yielder) (then (call $enqueue (global.get $yielder))))
        (global.set $yielder (i32.const 0))))
    (if (global.get $uses_waits)
      (then (if (i32.eqz (global.get $first_ready)) (then (call $deadlock)))))
    (if (global.get $uses_seeds) (then (call $shuffle)))
    (global.set $first_ready (i32.load offset=@task.next (local.tee $task (global.get $first_ready))))
    (if (global.get $uses_output)
      (then
        (if (i32.eq (i32.load8_u offset=@task.kind (local.get $task)) (i32.const @QUEUE))
          (then
            (call $serve_queue (local.get $task))
            (br $next)))))
    (if (global.get $uses_threads) (then (br_if $next (call $defers (local.get $task))))))
  (if (global.get $uses_seeds) (then (call $draw_fuel (local.get $task))))
  (local.get $task))

(func $retire (param $task i32) (param $result i32)
  (global.set $current (i32.const 0))
  (if (global.get $uses_allocation) (then (call $free_buffer (local.get $task))))
  (if (global.get $uses_output) (then (call $count_tasks (i32.const -1))))
  (if (global.get $uses_threads) (then (call $retire_in_thread (local.get $task) (local.get $result))))
  (if (global.get $uses_one_thread)
    (then
      (br_if 0 (i32.eqz (i32.load offset=@task.finish (local.get $task))))
      ;; The guest may free the task, so this is the last access.
      (call $leave_task)
      (call $finish (local.get $task) (local.get $result))
      (if (global.get $uses_fuel) (then (call $return_to_task (i32.const 0)))))))

(func $finish (param $task i32) (param $result i32)
  (if (global.get $uses_spawn)
    (then
      (call_indirect (param i32 i32) (local.get $task) (local.get $result) (i32.load offset=@task.finish (local.get $task))))))

(global $fuel_set_aside (mut i32) (i32.const 0))

;; Prepares to call the guest outside any task: below main's frames, and where nothing may suspend.
(func $leave_task
  (if (global.get $current) (then (call $save (global.get $current))))
  (call $restore (global.get $main))
  (global.set $current (i32.const 0))
  (if (global.get $uses_fuel)
    (then
      (global.set $fuel_set_aside (global.get $fuel))
      (global.set $fuel (i32.const 0x7fffffff)))))

(func $return_to_task (param $task i32)
  (if (global.get $uses_fuel) (then (global.set $fuel (global.get $fuel_set_aside))))
  (global.set $current (local.get $task))
  (if (local.get $task) (then (call $restore (local.get $task)))))

(func $save (param $task i32)
  (if (global.get $uses_stack)
    (then
      (i32.store offset=@task.sp (local.get $task) (global.get $sp))
      (i32.store offset=@task.limit (local.get $task) (global.get $limit))))
  (i32.store offset=@task.errno (local.get $task) (i32.load (global.get $errno))))

(func $restore (param $task i32)
  (if (global.get $uses_threads) (then (call $enter_thread (i32.load offset=@task.thread (local.get $task)))))
  (if (global.get $uses_stack)
    (then
      (global.set $sp (i32.load offset=@task.sp (local.get $task)))
      (global.set $limit (i32.load offset=@task.limit (local.get $task)))))
  ;; A thread's last steps come after its joiner may have freed its thread-locals.
  (if (global.get $uses_threads)
    (then
      (br_if 1 (i32.eq (i32.load offset=@thread.last_task (global.get $thread)) (local.get $task)))
      (i32.store offset=@thread.last_task (global.get $thread) (local.get $task))))
  (i32.store (global.get $errno) (i32.load offset=@task.errno (local.get $task))))

