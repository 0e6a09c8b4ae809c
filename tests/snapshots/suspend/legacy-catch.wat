;; fermata opt -g --asyncify
;; show: $run tag
;; A rewind throws the saved payload to get back into the handler.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (tag $failure (param i32))
  (func $run (export "run") (result i32)
    try (result i32)
      (throw $failure (i32.const 5))
    catch $failure
      (i32.add (call $pause (i32.const 1)))
    end))
