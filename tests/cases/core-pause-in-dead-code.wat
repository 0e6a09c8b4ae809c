;; Pauses in unreachable code, where operands have no known type.
;; expect: 13
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (func (export "run") (result i32)
    (block $out (result i32)
      (br $out (call $pause (call $tick)))
      (select) (call $pause (i32.const 1)) (drop)
      (loop (param i32) (result i32) (call $pause)))
    (return (call $pause))
    (call $pause)
    (if (result i32) (then (call $pause (i32.const 2))) (else (unreachable))))
  (func $tick (result i32)
    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
    (i32.load (i32.const 0))))
