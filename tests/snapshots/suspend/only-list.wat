;; fermata opt -g --asyncify -pa asyncify-onlylist@run,leaf
;; show: $leaf $other $run
;; `other` is left as it is.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $leaf (result i32) (call $pause (i32.const 1)))
  (func $other (export "other") (result i32) (call $pause (i32.const 2)))
  (func $run (export "run") (param $x i32) (result i32) (i32.add (call $leaf) (local.get $x))))
