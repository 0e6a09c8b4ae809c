;; Green threads.
;;
;; A thread is a task with globals of its own, which can be stopped wherever fuel runs out. The tasks that it spawns
;; share those globals, and still give way to each other only where they wait: one that is stopped anywhere else is
;; *pinned*, and the others of its thread are deferred until it has gone on to a real wait. An atomic wait or a
;; `sched_yield` may be libc's, for the lock of its heap or of a FILE, or the program's own, which another task has to
;; end. So there the pin is *lenient*: it lasts until the other threads have had many turns, or none is ready.

;; The state whose globals are loaded, or 0 if that thread has ended.
(global $thread (mut i32) (i32.const 0))
(global $threads_made (mut i32) (i32.const 0))
;; The linker sets this.
(global $globals_size (export "link.globals_size") i32 (i32.const 0))

;; The bytes of a record or a region, and of the thread's state that follows it.
(func $with_thread (param $size i32) (result i32)
  (i32.add (i32.add (local.get $size) (i32.const @thread.globals)) (global.get $globals_size)))

;; The scheduler takes its memory when it is first needed, after the guest's allocator has looked at what there is.
(func $start_threads
  (local $region i32)
  (br_if 0 (global.get $main))
  (if (i32.eqz (local.tee $region (call $carve (call $with_thread (i32.add (i32.const @shared.size) (i32.const 16))))))
    (then (call $stop_for_memory)))
  (i32.store (local.get $region) (i32.const @CANARY))
  (call $take_region (i32.add (local.get $region) (i32.const 16)) (i32.const @shared.size))
  (global.set $thread (i32.add (global.get $main) (i32.const @shared.size)))
  (i32.store offset=@task.thread (global.get $main) (global.get $thread))
  (i32.store offset=@thread.last_task (global.get $thread) (global.get $main))
  (call $set_errno (i32.const 0)))

(func $spawn_thread (export "threads.spawn") (param $argument i32) (result i32)
  (local $task i32) (local $thread i32) (local $at i32)
  (call $start_threads)
  (if (i32.eqz (local.tee $task (call $take_block (call $with_thread (i32.const @task.size)))))
    (then (return (i32.const -1))))
  (call $prepare (local.get $task) (i32.const 0) (i32.const 0))
  (local.set $thread (i32.add (local.get $task) (i32.const @task.size)))
  (loop $clear
    (i64.store (i32.add (local.get $thread) (local.get $at)) (i64.const 0))
    (br_if $clear (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i32.const @thread.globals))))
  (global.set $threads_made (i32.add (global.get $threads_made) (i32.const 1)))
  (i32.store offset=@thread.number (local.get $thread) (global.get $threads_made))
  (i32.store offset=@thread.errno (local.get $thread) (call $shared (i32.const @shared.errno)))
  (i32.store offset=@task.thread (local.get $task) (local.get $thread))
  (i32.store8 offset=@task.kind (local.get $task) (i32.const @THREAD))
  (i32.store offset=@task.entry (local.get $task) (i32.const -1))
  (i32.store offset=@task.argument (local.get $task) (local.get $argument))
  ;; The guest makes this stack, and does not say where it ends.
  (i32.store offset=@task.limit (local.get $task) (i32.const @STACK_RESERVE))
  (call $count_tasks (i32.const 1))
  (call $enqueue (local.get $task))
  (if (global.get $uses_seeds) (then (call $calm_down)))
  (call $id_of (local.get $task)))

;; Ids end at 2^29. Before the numbers get there, addresses take over, which differ among the living.
(func $id_of (param $task i32) (result i32)
  (local $number i32)
  (select
    (local.tee $number (i32.load offset=@thread.number (i32.load offset=@task.thread (local.get $task))))
    (i32.or (i32.shr_u (local.get $task) (i32.const 4)) (i32.const 0x10000000))
    (i32.lt_u (i32.sub (local.get $number) (i32.const 1)) (i32.const 0x0fffffff))))

;; The linker calls this with the target of the first indirect call of a thread's start, to have a name for it.
(func $note_entry (export "link.note_entry") (param $slot i32) (result i32)
  (if (global.get $current)
    (then
      (if (i32.eq (i32.load offset=@task.entry (global.get $current)) (i32.const -1))
        (then (i32.store offset=@task.entry (global.get $current) (local.get $slot))))))
  (local.get $slot))

(func $run_own (param $task i32)
  (if (i32.eq (i32.load8_u offset=@task.kind (local.get $task)) (i32.const @THREAD))
    (then (call $start_thread (call $id_of (local.get $task)) (i32.load offset=@task.argument (local.get $task))))
    (else
      (call $finish (i32.load offset=@task.argument (local.get $task)) (i32.load offset=@task.finish (local.get $task))))))

(func $enter_thread (param $thread i32)
  (if (i32.ne (i32.load (i32.sub (global.get $main) (i32.const 16))) (i32.const @CANARY))
    (then (call $heap_overwritten)))
  (br_if 0 (i32.eq (local.get $thread) (global.get $thread)))
  (if (global.get $thread)
    (then
      (i32.store offset=@thread.errno (global.get $thread) (global.get $errno))
      (call $save_globals (i32.add (global.get $thread) (i32.const @thread.globals)))))
  (global.set $thread (local.get $thread))
  (global.set $errno (i32.load offset=@thread.errno (local.get $thread)))
  (call $load_globals (i32.add (local.get $thread) (i32.const @thread.globals))))

;; Makes a task one of the running thread's.
(func $adopt (param $task i32)
  (i32.store offset=@task.thread (local.get $task) (global.get $thread))
  (call $count_in_thread (i32.const 1)))

(func $count_in_thread (param $change i32)
  (i32.store offset=@thread.tasks (global.get $thread)
    (i32.add (i32.load offset=@thread.tasks (global.get $thread)) (local.get $change))))

(func $retire_in_thread (param $task i32) (param $result i32)
  (local $kind i32)
  (local.set $kind (i32.load8_u offset=@task.kind (local.get $task)))
  (if (i32.eq (local.get $kind) (i32.const @THREAD))
    (then
      (if (i32.load offset=@thread.tasks (global.get $thread)) (then (call $thread_left_tasks)))
      (global.set $thread (i32.const 0))
      (return (call $give_block (local.get $task) (call $with_thread (i32.const @task.size))))))
  (call $count_in_thread (i32.const -1))
  (if (local.get $kind)
    (then (call $give_block (local.get $task) (i32.const @FINISHER_STACK)))
    (else
      (if (i32.load offset=@task.finish (local.get $task))
        (then (return (call $spawn_finisher (local.get $task) (local.get $result)))))))
  (call $recall_deferred))

;; With threads the guest's allocator has a lock, so `finish` may have to wait, and runs as a task. The result takes
;; the place of that task's own `finish`.
(func $spawn_finisher (param $task i32) (param $result i32)
  (local $finisher i32)
  (if (i32.eqz (local.tee $finisher (call $take_block (i32.const @FINISHER_STACK)))) (then (call $stop_for_memory)))
  (call $spawn (local.get $finisher) (i32.const 0)
    (i32.add (local.get $finisher) (i32.const @task.size))
    (i32.sub (i32.const @FINISHER_STACK) (i32.const @task.size))
    (i32.load offset=@task.finish (local.get $task)) (local.get $task) (local.get $result))
  (i32.store8 offset=@task.kind (local.get $finisher) (i32.const @FINISHER))
  (i32.store offset=@task.holds (local.get $finisher) (i32.const @HOLD_IN_THREAD))
  (call $pin (local.get $finisher)))

(func $hold (export "fermata.hold") (param $change i32)
  (if (global.get $uses_threads)
    (then
      (call $start_threads)
      (br_if 0 (i32.eqz (global.get $current)))
      (i32.store offset=@task.holds (global.get $current)
        (i32.add (i32.load offset=@task.holds (global.get $current)) (local.get $change))))))

;; A sequence that fills any range evenly.
(global $preemption_dial (mut i32) (i32.const 0))
;; If this is not 0, the atomic write with that number from now ends the turn.
(global $writes_left (mut i32) (i32.const 0))

;; Called when fuel has run out.
(func $preempt (export "threads.preempt")
  (br_if 0 (i32.eqz (global.get $current)))
  ;; The next poll tries again, or a loop could always run out at the same place.
  (if (i32.rem_u (i32.load offset=@task.holds (global.get $current)) (i32.const @HOLD_IN_THREAD))
    (then (return (global.set $fuel (i32.const 0)))))
  (br_if 0 (i32.eqz (i32.or (global.get $first_ready) (call $expects_events))))
  (call $pin (global.get $current))
  (global.set $yielder (global.get $current))
  (call $switch)
  ;; Turns of one length could always end while a loop holds its lock, and starve a thread that wants that.
  ;; So they vary, and some end just before one of the next few atomic writes, such as the one that takes the lock again.
  (global.set $preemption_dial (i32.add (global.get $preemption_dial) (i32.const 0x9e3779b9)))
  (global.set $writes_left (i32.shr_s (global.get $preemption_dial) (i32.const 29)))
  (if (i32.ge_s (global.get $fuel) (i32.const @SEEDED_TURN))
    (then (global.set $fuel (i32.sub (global.get $fuel) (i32.rem_u (global.get $preemption_dial) (i32.const 1021)))))))

;; Before an atomic write, and with seeds before other accesses too. `doubt` is 0 before a store of what was loaded
;; from that address, 1 before one of what may have been, and 2 otherwise.
(func $jostle (export "threads.jostle") (param $address i32) (param $doubt i32)
  (if (global.get $uses_seeds)
    (then
      (if (call $wants_switch (local.get $address) (local.get $doubt))
        (then
          (call $preempt)
          ;; An extra switch would put threads out of step.
          (global.set $writes_left (i32.const 0))
          (return (call $end_stall))))
      (br_if 1 (i32.ne (local.get $doubt) (i32.const 2)))))
  (br_if 0 (i32.le_s (global.get $writes_left) (i32.const 0)))
  (global.set $writes_left (i32.sub (global.get $writes_left) (i32.const 1)))
  (if (i32.eqz (global.get $writes_left)) (then (call $preempt))))

(func $pin (param $task i32)
  (i32.store offset=@thread.pinned (global.get $thread) (local.get $task))
  (i32.store offset=@thread.is_lenient (global.get $thread) (i32.const 0)))

(func $pin_leniently
  (call $pin (global.get $current))
  (i32.store offset=@thread.is_lenient (global.get $thread) (i32.eqz (i32.load offset=@task.holds (global.get $current)))))

;; A switch in a call that the guest did not write as a wait for a task.
(func $switch_in_library
  (if (global.get $uses_threads)
    (then (if (i32.load offset=@task.holds (global.get $current)) (then (call $pin (global.get $current))))))
  (call $switch))

;; Returns 1 if the task has been set aside because another of its thread is pinned.
(func $defers (param $task i32) (result i32)
  (local $thread i32) (local $pinned i32) (local $delays i32)
  (local.set $pinned (i32.load offset=@thread.pinned (local.tee $thread (i32.load offset=@task.thread (local.get $task)))))
  (block $runs
    (if (i32.eq (local.get $pinned) (local.get $task))
      (then
        (br_if $runs (i32.load offset=@thread.is_lenient (local.get $thread)))
        (local.set $pinned (i32.const 0))))
    (if (i32.or (global.get $is_reporting) (i32.eqz (local.get $pinned)))
      (then
        (i32.store offset=@thread.delays (local.get $thread) (i32.const 0))
        (br $runs)))
    ;; Nothing is polled while a reader is due, so this one gives up its event, and will wait for it again.
    (if (i32.load offset=@task.subscriptions (local.get $task)) (then (call $end_watch (local.get $task))))
    (if (i32.load offset=@thread.is_lenient (local.get $thread))
      (then
        (if (i32.eqz (i32.load offset=@thread.scout (local.get $thread)))
          (then (i32.store offset=@thread.scout (local.get $thread) (local.get $task))))
        (br_if 0 (i32.ne (i32.load offset=@thread.scout (local.get $thread)) (local.get $task)))
        (i32.store offset=@thread.delays (local.get $thread)
          (local.tee $delays
            (i32.rem_u (i32.add (i32.load offset=@thread.delays (local.get $thread)) (i32.const 1)) (i32.const @MOST_DELAYS))))
        (br_if $runs (i32.eqz (local.get $delays)))
        (call $enqueue (local.get $task))
        (return (i32.const 1))))
    (if (i32.load offset=@thread.first_deferred (local.get $thread))
      (then (i32.store offset=@task.next (i32.load offset=@thread.last_deferred (local.get $thread)) (local.get $task)))
      (else (i32.store offset=@thread.first_deferred (local.get $thread) (local.get $task))))
    (i32.store offset=@thread.last_deferred (local.get $thread) (local.get $task))
    (return (i32.const 1)))
  (i32.store offset=@thread.pinned (local.get $thread) (i32.const 0))
  (i32.store offset=@thread.scout (local.get $thread) (i32.const 0))
  (i32.const 0))

;; Puts the deferred tasks of the thread that has just run back at the front of the queue, unless it is pinned firmly.
(func $recall_deferred
  (local $last i32)
  (br_if 0 (i32.eqz (i32.load offset=@thread.first_deferred (global.get $thread))))
  (br_if 0 (global.get $is_reporting))
  (if (i32.load offset=@thread.pinned (global.get $thread))
    (then (br_if 1 (i32.eqz (i32.load offset=@thread.is_lenient (global.get $thread))))))
  (i32.store offset=@task.next (local.tee $last (i32.load offset=@thread.last_deferred (global.get $thread)))
    (global.get $first_ready))
  (if (i32.eqz (global.get $first_ready)) (then (global.set $last_ready (local.get $last))))
  (global.set $first_ready (i32.load offset=@thread.first_deferred (global.get $thread)))
  (i32.store offset=@thread.first_deferred (global.get $thread) (i32.const 0)))

;; The rest of `memory.atomic.wait32` and `wait64`, once the value has been found equal.
(func $wait_atomically (export "threads.wait") (param $address i32) (param $timeout i64) (result i32)
  (if (global.get $uses_threads) (then (call $start_threads)))
  (call $park_on (local.get $address) (local.get $timeout))
  (if (global.get $uses_threads) (then (call $pin_leniently)))
  (if (global.get $uses_seeds) (then (call $rejuvenate)))
  (call $await_notify))

(export "threads.notify" (func $notify))

