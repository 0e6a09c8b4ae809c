;; A thousand frames fit the usual stack of an engine, each with a reference waiting beneath its call.
;; expect: 1008
(module
  (import "env" "pause" (func $pause (param i32) (result i32)))
  (memory (export "memory") 1)
  (type $box (struct (field i32)))
  (func $add (param $left (ref $box)) (param $right (ref $box)) (result (ref $box))
    (struct.new $box (i32.add (struct.get $box 0 (local.get $left)) (struct.get $box 0 (local.get $right)))))
  (func $descend (param $depth i32) (result (ref $box))
    (if (i32.eqz (local.get $depth))
      (then
        (return
          (call $add
            (struct.new $box (call $pause (i32.const 1)))
            (struct.new $box (call $pause (i32.const 1)))))))
    (call $add
      (struct.new $box (i32.const 1))
      (call $descend (i32.sub (local.get $depth) (i32.const 1)))))
  (func (export "run") (result i32)
    (struct.get $box 0 (call $descend (i32.const 1000)))))
