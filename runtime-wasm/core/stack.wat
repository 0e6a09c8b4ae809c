;; The checks that the linker puts where a guest lowers its stack pointer.

;; The lowest value that the stack pointer may take. The linker sets main's, if it can tell.
(global $limit (export "link.limit") (mut i32) (i32.const 0))

(global $main_top (export "link.main_top") i32 (i32.const 0))

(func $stack_overflow
  (if (global.get $uses_reports)
    (then
      (call $say_size
        (i32.sub
          (select (global.get $main_top) (i32.load offset=@task.top (global.get $running))
            (i32.eq (global.get $running) (global.get $main)))
          (global.get $limit)))))
  (call $stop_for_stack))

(func $stack_limit (export "fermata.stack_limit") (param $lowest i32)
  (if (global.get $uses_stack)
    (then
      (if (global.get $uses_threads) (then (br_if 2 (i32.ne (global.get $running) (global.get $main)))))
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

;; Before an access through an address that may come from a lowering which was not written to the stack pointer.
;; The slope is how far the address would move with the stack pointer, so only 1 means that it is in the stack.
(func $check_use (export "link.check_use") (param $address i32) (param $offset i32) (param $slope i32) (param $top i32)
  (local $lowest i32)
  (local.set $lowest (i32.sub (global.get $limit) (i32.const @LEAF_RESERVE)))
  ;; Unsigned, this also catches a size that has wrapped around to above the function's own part of the stack.
  (if (i32.and
        (i32.eq (local.get $slope) (i32.const 1))
        (i32.gt_u
          (i32.sub (i32.add (local.get $address) (local.get $offset)) (local.get $lowest))
          (i32.sub (local.get $top) (local.get $lowest))))
    (then (call $stack_overflow) (unreachable))))

;; Before any other write of the stack pointer that might lower it.
(func $check_stack (export "link.check_stack") (param $value i32) (result i32)
  (if (i32.lt_u (local.get $value) (global.get $limit)) (then (call $stack_overflow) (unreachable)))
  (local.get $value))

