;; Stopping with a message. The scheduler has no data segment, so the text arrives eight bytes at a
;; time, and is put together at the bottom of memory, which a stopping program no longer needs.

(export "link.buffer_overflow" (func $buffer_overflow))

(global $message_length (mut i32) (i32.const 0))

;; The text is in little-endian order, and padded with zeros.
(func $say (export "link.say") (param $text i64)
  (i64.store offset=16 (global.get $message_length) (local.get $text))
  (global.set $message_length
    (i32.sub
      (i32.add (global.get $message_length) (i32.const 8))
      (i32.shr_u (i32.wrap_i64 (i64.clz (local.get $text))) (i32.const 3)))))

(func $stop (export "link.stop") (param $exit_code i32)
  (i32.store (i32.const 0) (i32.const 16))
  (i32.store (i32.const 4) (global.get $message_length))
  (global.set $message_length (i32.const 0))
  (drop (call $fd_write (i32.const 2) (i32.const 0) (i32.const 1) (i32.const 8)))
  (call $proc_exit (local.get $exit_code))
  (unreachable))
