;; Two names for one object still name one object after a pause, and two equal objects stay two.
;; expect: 31359
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $cell (struct (field (mut i32))))
  (func $bump (param $cell (ref $cell)) (result (ref $cell))
    (struct.set $cell 0 (local.get $cell) (call $pause (struct.get $cell 0 (local.get $cell))))
    (local.get $cell))
  (func (export "run") (result i32) (local $a (ref null $cell)) (local $b anyref) (local $twin eqref)
    (local.set $b (local.tee $a (struct.new $cell (i32.const 5))))
    (local.set $twin (struct.new $cell (i32.const 16)))
    (ref.eq (local.get $a) (call $bump (ref.cast (ref $cell) (local.get $b))))
    (call $mix (ref.eq (local.get $twin) (local.get $a)))
    (call $mix (struct.get $cell 0 (call $bump (ref.as_non_null (local.get $a)))))
    (call $mix (struct.get $cell 0 (ref.cast (ref $cell) (local.get $b)))))
  (func $mix (param i32 i32) (result i32)
    (i32.add (i32.mul (local.get 0) (i32.const 31)) (local.get 1))))
