;; fermata opt -g --asyncify -pa asyncify-asserts -pa asyncify-removelist@promised
;; show: $promised $run
;; A call that is not a site must leave the state as it was.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $promised (result i32) (call $pause (i32.const 1)))
  (func $run (export "run") (result i32) (drop (call $promised)) (call $pause (i32.const 2))))
