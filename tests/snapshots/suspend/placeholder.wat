;; fermata opt -g --asyncify
;; While it unwinds, the function has to return something that is not null.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $box (struct (field i32)))
  (func $run (export "run") (result (ref $box)) (struct.new $box (call $pause (i32.const 1)))))
