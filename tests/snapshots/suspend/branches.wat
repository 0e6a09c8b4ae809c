;; fermata opt -g --asyncify
;; show: $run
;; Blocks open early, so that a rewind reaches a site in either arm without testing the condition again.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (param $which i32) (result i32)
    (if (result i32) (local.get $which)
      (then (call $pause (i32.const 1)))
      (else (i32.add (call $pause (i32.const 2)) (local.get $which))))))
