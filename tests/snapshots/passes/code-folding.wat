;; fermata opt -g --code-folding
;; Both arms end in the same call.
(module
  (import "env" "log" (func $log (param i32)))
  (func $run (export "run") (param $x i32)
    (if (local.get $x)
      (then (call $log (i32.const 1)) (call $log (i32.const 9)))
      (else (call $log (i32.const 2)) (call $log (i32.const 9))))))
