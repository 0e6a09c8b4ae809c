;; fermata opt -g --dae
;; One parameter is unused and one is constant.
(module
  (func $scale (param $unused i32) (param $x i32) (param $by i32) (result i32) (i32.mul (local.get $x) (local.get $by)))
  (func $run (export "run") (param $x i32) (result i32)
    (call $scale (i32.const 1) (call $scale (i32.const 2) (local.get $x) (i32.const 9)) (i32.const 9))))
