;; fermata opt -g --local-cse
;; The same address is computed twice.
(module
  (import "env" "log" (func $log (param i32)))
  (func $run (export "run") (param $x i32) (param $y i32)
    (call $log (i32.add (i32.mul (local.get $x) (i32.const 1000)) (local.get $y)))
    (call $log (i32.add (i32.mul (local.get $x) (i32.const 1000)) (local.get $y)))))
