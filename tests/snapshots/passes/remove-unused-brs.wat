;; fermata opt -g --remove-unused-brs
;; A branch to the next instruction, an empty block and unreachable code go.
(module
  (import "env" "log" (func $log (param i32)))
  (func $run (export "run") (param $x i32)
    (block (call $log (i32.const 1)) (br 0) (call $log (i32.const 2)))
    (block (block (br_if 1 (local.get $x))) (call $log (i32.const 3)))))
