;; fermata opt -g --coalesce-locals
;; The second value takes the place of the first.
(module
  (import "env" "next" (func $next (param i32 i32) (result i32)))
  (func $run (export "run") (result i32) (local $first i32) (local $second i32)
    (local.set $first (call $next (i32.const 1) (i32.const 2)))
    (local.set $second (call $next (local.get $first) (local.get $first)))
    (call $next (local.get $second) (local.get $second))))
