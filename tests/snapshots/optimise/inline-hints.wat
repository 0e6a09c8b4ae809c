;; fermata opt -g -O2 --no-inline=named
;; A pattern and a hint each keep a function out of line.
(module
  (func $named (result i32) (i32.const 1))
  (func $hinted (result i32) (i32.const 2))
  (func $free (result i32) (i32.const 3))
  (func $run (export "run") (result i32) (i32.add (i32.add (call $named) (call $hinted)) (call $free)))
  (@custom "binaryen.inline" (before code) "\01\01\01\00\01\00"))
