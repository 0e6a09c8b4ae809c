;; fermata opt -g --asyncify
;; show: $run
;; What only the handler reads is live at the site.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (tag $failure (param i32))
  (func $run (export "run") (param $fallback i32) (result i32)
    (block $caught (result i32)
      (try_table (catch $failure $caught) (return (call $pause (i32.const 1))))
      (unreachable))
    (i32.add (local.get $fallback))))
