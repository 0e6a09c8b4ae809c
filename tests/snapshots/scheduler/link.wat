;; fermata opt -g --asyncify
;; show: import export $task $main
;; The imports become functions, and the export runs as the main task.
(module
  (import "fermata" "init" (func $init (param i32 i32 i32)))
  (import "fermata" "spawn" (func $spawn (param i32 i32 i32 i32 i32 i32 i32)))
  (import "fermata" "yield" (func $yield))
  (memory (export "memory") 1)
  (table funcref (elem $task))
  (func $task (param $argument i32) (result i32) (call $yield) (local.get $argument))
  (func $main (export "_start")
    (call $init (i32.const 16384) (i32.const 16384) (i32.const 0))
    (call $spawn (i32.const 4096) (i32.const 864) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 7) (i32.const 0))
    (call $yield)))
