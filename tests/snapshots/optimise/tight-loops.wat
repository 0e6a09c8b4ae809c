;; fermata opt -g --remove-unused-brs
;; The branch out of `$tight` stays one. Beside a call, it becomes an `if`.
(module
  (import "env" "log" (func $log (param i32)))
  (memory 1)
  (func $tight (export "tight") (param $at i32) (result i32)
    (block $found
      (loop $next
        (br_if $found (i32.load8_u (local.get $at)))
        (br_if $next (local.tee $at (i32.sub (local.get $at) (i32.const 1))))
        (return (i32.const -1))))
    (local.get $at))
  (func $calls (export "calls") (param $at i32) (result i32)
    (block $found
      (loop $next
        (br_if $found (i32.load8_u (local.get $at)))
        (call $log (local.get $at))
        (br_if $next (local.tee $at (i32.sub (local.get $at) (i32.const 1))))
        (return (i32.const -1))))
    (local.get $at)))
