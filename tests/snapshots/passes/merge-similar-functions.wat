;; fermata opt -g --merge-similar-functions
;; Two functions differ in one constant, which becomes a parameter.
(module
  (memory (export "memory") 1)
  (func $by_three (param i32)
    (i32.store (local.get 0) (i32.mul (i32.load offset=400 (local.get 0)) (i32.const 3)))
    (i32.store offset=800 (local.get 0) (i32.xor (i32.load offset=1200 (local.get 0)) (i32.load offset=1600 (local.get 0)))))
  (func $by_five (param i32)
    (i32.store (local.get 0) (i32.mul (i32.load offset=400 (local.get 0)) (i32.const 5)))
    (i32.store offset=800 (local.get 0) (i32.xor (i32.load offset=1200 (local.get 0)) (i32.load offset=1600 (local.get 0)))))
  (func $run (export "run") (param i32) (call $by_three (local.get 0)) (call $by_five (local.get 0))))
