;; fermata opt -g --inlining
;; Only the inlining, with nothing tidied afterwards.
(module
  (func $twice (param $x i32) (result i32) (i32.add (local.get $x) (local.get $x)))
  (func $run (export "run") (param $x i32) (result i32) (call $twice (local.get $x))))
