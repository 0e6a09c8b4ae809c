;; fermata opt -g --asyncify
;; Only what is live after a site is saved, the operand beneath it included.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (param $kept i32) (param $dead i32) (result i32)
    (i32.add (i32.load (local.get $dead)) (i32.mul (call $pause (i32.const 1)) (local.get $kept))))
  (func $idle (export "idle") (result i32) (i32.const 7)))
