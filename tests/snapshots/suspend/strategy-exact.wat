;; fermata opt -g --asyncify --strategy=exact
;; show: $run
;; The function saves and restores in place.
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func $run (export "run") (param $outer i32) (result i32) (local $count i32) (local $inner i32)
    (local.set $count (call $pause (i32.const 1)))
    (loop $again
      (local.set $inner (i32.load (local.get $count)))
      (drop (call $pause (i32.const 2)))
      (i32.store (local.get $count) (local.get $inner))
      (drop (call $pause (i32.const 3)))
      (br_if $again (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
    (local.get $outer)))
