;; fermata opt -g --optimize-stack-ir
;; A result waits on the operand stack while another call runs.
(module
  (import "env" "next" (func $next (result i32)))
  (import "env" "tick" (func $tick))
  (func $run (export "run") (result i32) (local $kept i32)
    (local.set $kept (call $next))
    (call $tick)
    (local.get $kept)))
