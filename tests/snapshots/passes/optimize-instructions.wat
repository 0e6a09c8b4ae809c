;; fermata opt -g --optimize-instructions
;; Constants fold and identities go. The division may trap, and the addition may change a NaN, so they stay.
(module
  (func $run (export "run") (param $x i32) (param $f f32) (result i32 i32 f32)
    (drop (i32.div_u (i32.const 1) (local.get $x)))
    (i32.add (i32.mul (local.get $x) (i32.const 1)) (i32.shl (i32.const 3) (i32.const 2)))
    (i32.eqz (i32.lt_u (local.get $x) (i32.const 5)))
    (f32.add (local.get $f) (f32.const -0))))
