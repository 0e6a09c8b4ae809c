;; fermata opt -g --local-cse
;; The same address is computed twice.
(module
  (memory (export "memory") 1)
  (func $run (export "run") (param $x i32) (param $y i32)
    (i32.store (i32.add (i32.mul (local.get $x) (i32.const 1000)) (local.get $y)) (i32.const 1))
    (i32.store offset=4 (i32.add (i32.mul (local.get $x) (i32.const 1000)) (local.get $y)) (i32.const 2))))
