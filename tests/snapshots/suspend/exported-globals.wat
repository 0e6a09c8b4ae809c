;; fermata opt -g --asyncify -pa asyncify-export-globals
;; show: global export
;; Other modules can import the state.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (result i32) (call $pause (i32.const 1))))
