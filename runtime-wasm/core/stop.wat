;; Stopping with a message. The scheduler has no data segment, so its texts arrive as numbers. A line is put together
;; in the shared region, or before `init` near the bottom of memory, which a stopping program no longer needs.

(global $line_length (mut i32) (i32.const 0))
;; Whether each task that resumes is only to say what it waits for.
(global $is_reporting (mut i32) (i32.const 0))

(func $put (param $byte i32)
  (i32.store8 offset=@shared.batch (i32.add (global.get $main) (global.get $line_length)) (local.get $byte))
  (global.set $line_length (i32.add (global.get $line_length) (i32.const 1))))

;; Nine characters of seven bits, the first lowest.
(func $say (export "link.say") (param $text i64)
  (loop $each
    (call $put (i32.and (i32.wrap_i64 (local.get $text)) (i32.const 127)))
    (br_if $each (i64.ne (local.tee $text (i64.shr_u (local.get $text) (i64.const 7))) (i64.const 0)))))

;; The guest's text must not steer a terminal.
(func $say_string (param $at i32)
  (local $byte i32) (local $end i32)
  (local.set $end (i32.add (local.get $at) (i32.const @LONGEST_NAME)))
  (loop $each
    (br_if 1 (i32.eqz (local.tee $byte (i32.load8_u (local.get $at)))))
    (call $put (select (local.get $byte) (i32.const 63) (i32.lt_u (i32.sub (local.get $byte) (i32.const 32)) (i32.const 95))))
    (br_if $each (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $end)))))

(func $say_number (export "link.say_number") (param $number i32)
  (if (i32.ge_u (local.get $number) (i32.const 10))
    (then (call $say_number (i32.div_u (local.get $number) (i32.const 10)))))
  (call $put (i32.add (i32.rem_u (local.get $number) (i32.const 10)) (i32.const 48))))

(func $begin_line (export "link.begin_line")
  (br_if 0 (global.get $line_length))
  (if (global.get $uses_last_drain) (then (call $drain_all)))
  (call $say_prefix))

(func $end_line
  (call $put (i32.const 10))
  (i32.store offset=@shared.time (global.get $main) (call $shared (i32.const @shared.batch)))
  (i32.store offset=4 (call $shared (i32.const @shared.time)) (global.get $line_length))
  (global.set $line_length (i32.const 0))
  (call $write_error (call $shared (i32.const @shared.time)) (i32.const 1)))

;; There is no waiting here for a host that suspends the write.
(func $write_error (export "link.write_error") (param $iovecs i32) (param $count i32)
  (drop (call $host_fd_write (i32.const 2) (local.get $iovecs) (local.get $count) (call $shared (i32.const @shared.count))))
  (if (global.get $uses_host_unwinds) (then (call $stop_unwind))))

(func $stop (export "link.stop") (param $exit_code i32)
  (call $end_line)
  (call $exit (local.get $exit_code)))

(func $exit (export "link.exit") (param $code i32)
  (call $host_proc_exit (local.get $code))
  (unreachable))

;; Starts a line with the running task: `main`, `thread 3 (work)`, or `task 70912 (parser)` after its record.
(func $say_who
  (local $task i32)
  (call $begin_line)
  (if (i32.eq (local.tee $task (global.get $running)) (global.get $main)) (then (return (call $say_main))))
  (block $numbered
    (if (global.get $uses_threads)
      (then
        (br_if 0 (i32.ne (i32.load8_u offset=@task.kind (local.get $task)) (i32.const @THREAD)))
        (call $say_thread)
        (call $say_number (i32.load offset=@thread.number (global.get $thread)))
        (br $numbered)))
    (call $say_task)
    (call $say_number (local.get $task)))
  (call $say (i64.const 0x1420))
  (block $named
    (if (global.get $uses_names)
      (then
        (br_if 0 (i32.eqz (i32.load offset=@task.name (local.get $task))))
        (call $say_string (i32.load offset=@task.name (local.get $task)))
        (br $named)))
    (call $say_entry (i32.load offset=@task.entry (local.get $task))))
  (call $put (i32.const 41)))

(func $set_name (export "fermata.set_name") (param $task i32) (param $name i32)
  (i32.store offset=@task.name (local.get $task) (local.get $name)))

(func $set_reason (export "fermata.set_reason") (param $reason i32) (param $object i32)
  (br_if 0 (i32.eqz (global.get $current)))
  (i32.store offset=@task.reason (global.get $current) (local.get $reason))
  (i32.store offset=@task.object (global.get $current) (local.get $object)))

(func $say_size (param $size i32)
  (call $say_who)
  (call $say_has)
  (call $say_number (local.get $size))
  (call $say_bytes))

;; Called when no task is ready. The first time it wakes them all, to report. After that it exits.
(func $deadlock
  (local $task i32)
  (if (global.get $is_reporting) (then (call $exit (i32.const 121))))
  (global.set $is_reporting (i32.const 1))
  (call $begin_line)
  (call $say_deadlock)
  (call $end_line)
  (loop $each
    (br_if 1 (i32.eqz (local.tee $task (i32.load offset=@shared.waiters (global.get $main)))))
    (call $wake (local.get $task) (i32.const @WOKEN))
    (br $each)))

;; The task's frames are on the engine's stack. An empty write tells a host that knows of this to show them.
(func $report_wait
  (local $object i32)
  (call $say_who)
  (call $say_waits)
  (local.set $object (i32.load offset=@task.address (global.get $current)))
  (block $explained
    (if (global.get $uses_reasons)
      (then
        (br_if 0 (i32.eqz (i32.load offset=@task.reason (global.get $current))))
        (call $say_string (i32.load offset=@task.reason (global.get $current)))
        (local.set $object (i32.load offset=@task.object (global.get $current)))
        (br $explained)))
    (call $say_on_address))
  (call $say_number (local.get $object))
  (call $end_line)
  (call $write_error (i32.const 0) (i32.const 0)))
