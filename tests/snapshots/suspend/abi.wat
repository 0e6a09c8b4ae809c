;; fermata opt -g --asyncify
;; show: global export func
;; The globals and the five controls.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (drop (call $pause (i32.const 1)))))
