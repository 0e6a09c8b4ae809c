;; fermata opt -g --directize --strip-debug
;; The slot of a private table is known. That of an exported one is not.
(module
  (table $private funcref (elem $target))
  (table $shared (export "table") funcref (elem $target))
  (func $target)
  (func $run (export "run") (call_indirect $private (i32.const 0)) (call_indirect $shared (i32.const 0))))
