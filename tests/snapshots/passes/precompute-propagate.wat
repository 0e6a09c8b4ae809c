;; fermata opt -g --precompute-propagate
;; A copy is read from its source, and a local that is zero is not set to zero.
(module
  (import "env" "log" (func $log (param i32 i32)))
  (func $run (export "run") (param $x i32) (local $copy i32) (local $zero i32)
    (local.set $zero (i32.const 0))
    (local.set $copy (local.get $x))
    (call $log (local.get $copy) (local.get $zero))))
