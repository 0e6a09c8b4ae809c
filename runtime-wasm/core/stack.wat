;; The checks that the linker puts where a guest lowers its stack pointer.

;; The lowest value that the stack pointer may take. The linker sets main's, if it can tell.
(global $limit (export "link.limit") (mut i32) (i32.const 0))

(func $stack_limit (export "fermata.stack_limit") (param $lowest i32)
  (if (global.get $uses_stack)
    (then
      ;; With an old linker the guest knows only where its data ends, and the stack may lie below that.
      (global.set $limit
        (i32.add (i32.const @STACK_RESERVE)
          (select (local.get $lowest) (i32.const 0) (i32.lt_u (local.get $lowest) (global.get $sp))))))))

;; In place of an `i32.sub` whose result becomes the stack pointer.
(func $lower_stack (export "link.lower_stack") (param $from i32) (param $size i32) (result i32)
  (if (i64.lt_u
        (i64.extend_i32_u (local.get $from))
        (i64.add (i64.extend_i32_u (local.get $size)) (i64.extend_i32_u (global.get $limit))))
    (then (call $stack_overflow) (unreachable)))
  (i32.sub (local.get $from) (local.get $size)))

;; In place of an `i32.sub` that looks like an allocation in a leaf function. The look may deceive, so
;; this objects only if the operand points into the free part of the stack.
(func $lower_stack_in_leaf (export "link.lower_stack_in_leaf") (param $from i32) (param $size i32) (result i32)
  (if (i32.and
        (i32.le_u (local.get $from) (global.get $sp))
        (i32.lt_u
          (i32.add (i32.sub (local.get $from) (global.get $limit)) (i32.const @LEAF_RESERVE))
          (local.get $size)))
    (then (call $stack_overflow) (unreachable)))
  (i32.sub (local.get $from) (local.get $size)))

;; Before any other write of the stack pointer that might lower it.
(func $check_stack (export "link.check_stack") (param $value i32) (result i32)
  (if (i32.lt_u (local.get $value) (global.get $limit)) (then (call $stack_overflow) (unreachable)))
  (local.get $value))

