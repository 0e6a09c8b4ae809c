;; fermata opt -g --reorder-functions
;; With so few functions every index takes one byte, so nothing moves.
(module
  (func $rare)
  (func $common)
  (func $run (export "run") (call $rare) (call $common) (call $common)))
