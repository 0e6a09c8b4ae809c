;; fermata opt -g --asyncify
;; show: $run
;; Each loop has a dispatch of its own.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (param $rows i32) (local $column i32)
    (loop $row
      (local.set $column (i32.const 3))
      (loop $cell
        (drop (call $pause (i32.const 1)))
        (br_if $cell (local.tee $column (i32.sub (local.get $column) (i32.const 1)))))
      (br_if $row (local.tee $rows (i32.sub (local.get $rows) (i32.const 1)))))))
