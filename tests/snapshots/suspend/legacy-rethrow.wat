;; fermata opt -g --asyncify
;; show: $run tag
;; A `catch_all` that suspends and rethrows remembers which tag it caught.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (tag $failure (param i32))
  (func $run (export "run")
    try
      (throw $failure (i32.const 5))
    catch_all
      (drop (call $pause (i32.const 1)))
      rethrow 0
    end))
