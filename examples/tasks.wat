;; Three tasks that take turns, in a module that needs nothing from its host but WASI.
;;
;;     fermata run examples/tasks.wat
;;
;; Each worker prints, sleeps and prints again, from an ordinary loop. Main waits until all are done.
(module
  (import "fermata" "init" (func $init (param $region i32) (param $size i32) (param $errno i32)))
  (import "fermata" "spawn"
    (func $spawn (param $record i32) (param $buffer_size i32) (param $stack i32) (param $stack_size i32)
                 (param $entry i32) (param $argument i32) (param $finish i32)))
  (import "fermata" "sleep" (func $sleep (param $nanoseconds i64)))
  (import "fermata" "wait_forever" (func $wait (param $address i32) (param $expected i32) (result i32)))
  (import "fermata" "notify" (func $notify (param $address i32) (param $count i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))

  ;; 16: the number of running workers. 4096: a kilobyte for each worker. 16384: the scheduler's region.
  (memory (export "memory") 1)
  (data (i32.const 32) "task ?: step ?\n")
  (data (i32.const 48) "main: all done\n")

  ;; A task's entry is an index in the table.
  (table funcref (elem $worker))

  (func (export "_start")
    (call $init (i32.const 16384) (i32.const 16384) (i32.const 0))
    (i32.store (i32.const 16) (i32.const 3))
    (call $start_worker (i32.const 0))
    (call $start_worker (i32.const 1))
    (call $start_worker (i32.const 2))
    (loop $until_done
      (drop (call $wait (i32.const 16) (i32.load (i32.const 16))))
      (br_if $until_done (i32.load (i32.const 16))))
    (call $print_line (i32.const 48)))

  (func $start_worker (param $number i32)
    (call $spawn
      (i32.add (i32.const 4096) (i32.mul (local.get $number) (i32.const 1024)))
      (i32.const 864)               ;; the buffer follows the 160 bytes of the record
      (i32.const 0) (i32.const 0)   ;; this module has no C stack
      (i32.const 0) (local.get $number)
      (i32.const 0)))               ;; and nothing to free when a task ends

  (func $worker (param $number i32) (result i32)
    (local $step i32)
    (loop $steps
      (local.set $step (i32.add (local.get $step) (i32.const 1)))
      (i32.store8 (i32.const 37) (i32.add (i32.const 0x41) (local.get $number)))
      (i32.store8 (i32.const 45) (i32.add (i32.const 0x30) (local.get $step)))
      (call $print_line (i32.const 32))
      (call $sleep (i64.const 100_000_000))
      (br_if $steps (i32.lt_u (local.get $step) (i32.const 3))))
    (i32.store (i32.const 16) (i32.sub (i32.load (i32.const 16)) (i32.const 1)))
    (call $notify (i32.const 16) (i32.const 1)))

  ;; Both lines are 15 bytes long.
  (func $print_line (param $text i32)
    (i32.store (i32.const 0) (local.get $text))
    (i32.store (i32.const 4) (i32.const 15))
    (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))
