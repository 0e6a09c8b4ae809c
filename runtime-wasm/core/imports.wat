;; What the scheduler expects of the linker, which copies only the functions that a guest can reach.
;;
;; The exports are `fermata.NAME`, `wasi.NAME` and `threads.NAME`, which replace the imports of those names;
;; `host.NAME`, which the output exports; and `link.NAME`, for code that the linker writes.
;;
;; Only $switch starts an unwind, and only $run_others a rewind. The rest is instrumented like the guest's code.

(import "guest" "memory" (memory 1))
(import "guest" "table" (table 0 funcref))
(import "guest" "stack_pointer" (global $sp (mut i32)))
(import "guest" "fuel" (global $fuel (mut i32)))

;; Each of these is only ever the condition of an `if`, which the linker resolves.
(import "uses" "reports" (global $uses_reports i32))
(import "uses" "stack" (global $uses_stack i32))
(import "uses" "spawn" (global $uses_spawn i32))
(import "uses" "waits" (global $uses_waits i32))
(import "uses" "timers" (global $uses_timers i32))
(import "uses" "descriptors" (global $uses_descriptors i32))
(import "uses" "output" (global $uses_output i32))
;; Output can be drained where no unwind may start, since the host does not suspend those calls.
(import "uses" "last_drain" (global $uses_last_drain i32))
(import "uses" "names" (global $uses_names i32))
(import "uses" "reasons" (global $uses_reasons i32))
(import "uses" "cuts" (global $uses_cuts i32))
(import "uses" "fuel" (global $uses_fuel i32))
;; The scheduler can allocate: from the guest's allocator, or with threads from a heap of its own.
(import "uses" "allocation" (global $uses_allocation i32))
(import "uses" "guest_allocator" (global $uses_guest_allocator i32))
(import "uses" "threads" (global $uses_threads i32))
(import "uses" "one_thread" (global $uses_one_thread i32))
(import "uses" "seeds" (global $uses_seeds i32))
;; The host may call in more than once; may unwind the whole program; and may park one task.
(import "uses" "host_calls" (global $uses_host_calls i32))
(import "uses" "host_unwinds" (global $uses_host_unwinds i32))
(import "uses" "host_parks" (global $uses_host_parks i32))

(import "asyncify" "start_unwind" (func $start_unwind (param i32)))
(import "asyncify" "stop_unwind" (func $stop_unwind))
(import "asyncify" "start_rewind" (func $start_rewind (param i32)))
(import "asyncify" "stop_rewind" (func $stop_rewind))
(import "asyncify" "get_state" (func $get_state (result i32)))

(import "wasi_snapshot_preview1" "clock_time_get" (func $clock_time_get (param i32 i64 i32) (result i32)))
(import "wasi_snapshot_preview1" "fd_close" (func $host_fd_close (param i32) (result i32)))
(import "wasi_snapshot_preview1" "fd_fdstat_get" (func $fd_fdstat_get (param i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "fd_read" (func $host_fd_read (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "fd_renumber" (func $host_fd_renumber (param i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "fd_write" (func $host_fd_write (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "poll_oneoff" (func $host_poll_oneoff (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "proc_exit" (func $host_proc_exit (param i32)))
(import "wasi_snapshot_preview1" "sock_accept" (func $host_sock_accept (param i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "sock_recv" (func $host_sock_recv (param i32 i32 i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "sock_shutdown" (func $host_sock_shutdown (param i32 i32) (result i32)))
(import "uses" "sock_shutdown" (global $uses_sock_shutdown i32))
(import "uses" "fd_close" (global $uses_fd_close i32))

;; The linker writes these for each guest.
(import "written" "say_entry" (func $say_entry (param $slot i32)))
(import "written" "resume" (func $resume (param $function i32)))
(import "written" "rethrow" (func $rethrow))
(import "written" "save_globals" (func $save_globals (param $to i32)))
(import "written" "load_globals" (func $load_globals (param $from i32)))
(import "written" "start_thread" (func $start_thread (param $id i32) (param $argument i32)))

;; Each of these prints its text.
(import "text" "fermata: " (func $say_prefix))
(import "text" "main" (func $say_main))
(import "text" "task " (func $say_task))
(import "text" "thread " (func $say_thread))
(import "text" " waits " (func $say_waits))
(import "text" "on address " (func $say_on_address))
(import "text" " has " (func $say_has))
(import "text" " bytes: " (func $say_bytes))
(import "text" "deadlock: every task is waiting; look for a missing send, close, unlock or notify"
  (func $say_deadlock))

;; Each of these ends the line with its text, and exits with that failure's code.
(import "overflow" "stack overflow: raise stack_size, or for main link with -z stack-size"
  (func $stop_for_stack))
(import "overflow" "buffer overflow: raise buffer_size, or call fermata_set_main_buffer"
  (func $stop_for_buffer))
(import "overflow" "buffer overflow: out of memory" (func $stop_for_memory))
(import "misuse" "cannot wait before init, in an allocator or under a host call; wait in a task"
  (func $wait_outside_task))
(import "misuse" "main's buffer cannot be set under a host call; set it at the start of main"
  (func $buffer_under_host_call))
(import "misuse" "a blocking export was re-entered; let the first call return, and start afresh after a trap"
  (func $reentered))
(import "misuse" "two tasks are reading into overlapping buffers; guard each FILE with a mutex"
  (func $overlapping_reads))
(import "misuse" "a thread ended before its tasks, which use its thread-locals; join them first"
  (func $thread_left_tasks))
(import "misuse" "the program overwrote memory that it did not grow; use an allocator that allows gaps in its heap"
  (func $heap_overwritten))
(import "misuse" "the host woke a task that it had not parked; call fermata_wake once for each fermata_park"
  (func $woke_unparked))
(import "misuse" "two tasks ran the initialiser of one local static, because it waited; use fermata_once"
  (func $initialised_twice))
(export "link.initialised_twice" (func $initialised_twice))

