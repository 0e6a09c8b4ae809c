;; fermata opt -g --remove-unused-module-elements
;; Functions that only call each other go.
(module
  (func $ping (call $pong))
  (func $pong (call $ping))
  (func $run (export "run")))
