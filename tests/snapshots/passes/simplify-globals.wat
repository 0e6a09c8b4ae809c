;; fermata opt -g --simplify-globals
;; A global that is never written is a constant, and one that is never read goes. An exported one stays.
(module
  (global $fixed (mut i32) (i32.const 5))
  (global $unread (mut i32) (i32.const 0))
  (global $shared (export "shared") (mut i32) (i32.const 6))
  (func $run (export "run") (result i32)
    (global.set $unread (i32.const 1))
    (i32.add (global.get $fixed) (global.get $shared))))
