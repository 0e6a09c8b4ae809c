;; What the scheduler expects of the linker, which copies only the functions that a guest can reach.
;;
;; The exports are `fermata.NAME` and `wasi.NAME`, which replace the guest's imports of those names,
;; and `link.NAME`, for code that the linker writes.
;;
;; Nothing here is instrumented. A function that parks calls the controls itself, and is called
;; again, with the same arguments, when its task is rewound.

(import "guest" "memory" (memory 1))
(import "guest" "table" (table 0 funcref))
(import "guest" "stack_pointer" (global $sp (mut i32)))

;; Each of these is only ever the condition of an `if`, which the linker resolves.
(import "uses" "stack" (global $uses_stack i32))
(import "uses" "spawn" (global $uses_spawn i32))
(import "uses" "waits" (global $uses_waits i32))
(import "uses" "timers" (global $uses_timers i32))
(import "uses" "descriptors" (global $uses_descriptors i32))
(import "uses" "host_calls" (global $uses_host_calls i32))

(import "asyncify" "start_unwind" (func $start_unwind (param i32)))
(import "asyncify" "stop_unwind" (func $stop_unwind))
(import "asyncify" "start_rewind" (func $start_rewind (param i32)))
(import "asyncify" "stop_rewind" (func $stop_rewind))
(import "asyncify" "get_state" (func $get_state (result i32)))

(import "wasi_snapshot_preview1" "clock_time_get" (func $clock_time_get (param i32 i64 i32) (result i32)))
(import "wasi_snapshot_preview1" "fd_fdstat_get" (func $fd_fdstat_get (param i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "fd_read" (func $host_fd_read (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "poll_oneoff" (func $host_poll_oneoff (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "proc_exit" (func $proc_exit (param i32)))

;; The linker turns each of these into a function that prints the text, and exits with that failure's code.
(import "deadlock" "deadlock: every task is waiting; look for a missing send, close, unlock or notify"
  (func $deadlock))
(import "overflow" "stack overflow: raise the task's stack_size, or for main link with -z stack-size"
  (func $stack_overflow))
(import "overflow" "unwind buffer overflow: raise the task's buffer_size, or call fermata_set_main_buffer"
  (func $buffer_overflow))
(import "misuse" "cannot wait before init, in an allocator or under a host call; wait in a task"
  (func $wait_outside_task))
(import "misuse" "main's buffer cannot be set under a host call; set it at the start of main"
  (func $buffer_under_host_call))
(import "misuse" "a blocking export was re-entered; let the first call return, and start afresh after a trap"
  (func $reentered))
(import "misuse" "two tasks are reading into overlapping buffers; guard each FILE with a mutex"
  (func $overlapping_reads))

