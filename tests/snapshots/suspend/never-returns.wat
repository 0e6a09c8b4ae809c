;; fermata opt -g --asyncify
;; show: $checked
;; Neither call of a function that never returns is tested, and the second resumes as the first.
(module
  (import "env" "report" (func $report (param i32)))
  (memory (export "memory") 1)
  (func $fail (param $code i32) (call $report (local.get $code)) unreachable)
  (func $checked (export "checked") (param $n i32) (result i32)
    (block (br_if 0 (local.get $n)) (call $fail (i32.const 1)) unreachable)
    (block (br_if 0 (i32.gt_s (local.get $n) (i32.const 0))) (call $fail (local.get $n)) unreachable)
    (local.get $n)))
