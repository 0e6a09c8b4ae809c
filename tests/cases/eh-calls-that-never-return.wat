;; Several calls of a function that always throws: outside and inside loops, with a reference, and under a handler.
;; expect: -1825131331
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (tag $error (param i32))
  (func $raise (param $code i32) (param $wide i64)
    (throw $error (i32.add (call $pause (local.get $code)) (call $pause (i32.wrap_i64 (local.get $wide))))))
  (func $raise_boxed (param $box (ref i31))
    (throw $error (i32.add (call $pause (i32.const 5)) (i31.get_u (local.get $box)))))
  ;; It looks like the others, and returns for a zero.
  (func $may_raise (param $code i32)
    (br_if 0 (i32.eqz (call $pause (local.get $code))))
    (throw $error (local.get $code)))

  (func $work (param $which i32) (result i32) (local $turn i32) (local $kept i32)
    (local.set $kept (call $pause (local.get $which)))
    (loop $again
      (if (i32.eq (local.get $which) (i32.const 1)) (then (call $raise (local.get $kept) (i64.const 10)) unreachable))
      (if (i32.eq (local.get $which) (i32.add (local.get $turn) (i32.const 1)))
        (then (call $raise (local.get $turn) (i64.const 20)) unreachable))
      (br_if $again (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 2))))
    (if (i32.eq (local.get $which) (i32.const 3)) (then (call $raise (i32.const 3) (i64.const 30)) unreachable))
    (loop
      (if (i32.eq (local.get $which) (i32.const 4)) (then (call $raise (local.get $kept) (i64.const 40)) unreachable)))
    (if (i32.eq (local.get $which) (i32.const 5)) (then (call $raise_boxed (ref.i31 (i32.const 50))) unreachable))
    (if (i32.eq (local.get $which) (i32.const 6)) (then (call $raise_boxed (ref.i31 (local.get $kept))) unreachable))
    (if (i32.eq (local.get $which) (i32.const 7)) (then (call $may_raise (i32.const 70)) unreachable))
    (block $caught (result i32)
      (try_table (catch $error $caught) (call $raise (local.get $turn) (i64.const 80)) unreachable)
      unreachable)
    (i32.mul (local.get $kept)))

  ;; Its frame is empty.
  (func $only_raises (param $which i32)
    (if (i32.eq (local.get $which) (i32.const 9)) (then (call $raise (i32.const 9) (i64.const 90)) unreachable))
    (if (i32.eq (local.get $which) (i32.const 10)) (then (call $raise (i32.const 10) (i64.const 100)) unreachable)))

  (func (export "run") (result i32) (local $which i32) (local $sum i32)
    (loop $next
      (block $caught (result i32)
        (try_table (result i32) (catch $error $caught)
          (call $only_raises (local.get $which))
          (call $work (local.get $which))))
      (local.set $sum (i32.add (i32.mul (local.get $sum) (i32.const 31))))
      (br_if $next (i32.le_u (local.tee $which (i32.add (local.get $which) (i32.const 1))) (i32.const 10))))
    (local.get $sum)))
