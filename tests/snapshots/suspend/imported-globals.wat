;; fermata opt -g --asyncify -pa asyncify-import-globals
;; show: import $run
;; The state is shared with other modules, whose frames lie in the same buffer.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (result i32) (call $pause (i32.const 1))))
