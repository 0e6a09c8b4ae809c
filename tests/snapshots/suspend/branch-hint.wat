;; fermata opt -g --asyncify
;; show: $run
;; A hint stays with its branch.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (param $rare i32)
    (drop (call $pause (i32.const 1)))
    (local.get $rare)
    (@metadata.code.branch_hint "\00")
    if
      (i32.store (i32.const 0) (i32.const 1))
    end))
