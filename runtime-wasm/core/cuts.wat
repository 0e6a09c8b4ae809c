;; Keeps the cost of a switch from growing with the depth of the task.
;;
;; Now and then an unwind is *cut* at a function in its middle. The frames of that function's callers move to the far
;; end of the buffer, and later rewinds start at the function. Only when it returns do its callers come back.
;;
;;     | frames that are rewound -> |   free   | header, callers | header, their callers |
;;     buffer                position          end
;;
;; Each cut halves what is rewound, and undoing one costs no more than the rewind that it had put off.

(global $cut_dial (mut i32) (i32.const 0))
(global $plans_to_skip (mut i32) (i32.const @SKIPPED_CUTS))
;; How much of the running task's next capture is to be left by a cut, plus one, or 0 for no cut.
(global $planned_cut (mut i32) (i32.const 0))
;; The same during that unwind, until it has got past that place.
(global $aim (export "link.aim") (mut i32) (i32.const 0))
;; The best function so far, the bytes up to the end of its frame, and how many more make a cut there worth while.
(global $offered (mut i32) (i32.const 0))
(global $offered_at (mut i32) (i32.const 0))
(global $offered_least (mut i32) (i32.const 0))
;; During the rewind of a function's callers, its number, and the position at which the rewind reaches it.
(global $returning (export "link.returning") (mut i32) (i32.const 0))
(global $returning_at (export "link.returning_at") (mut i32) (i32.const 0))
(export "link.current" (global $current))
(export "link.resume" (func $resume))
(export "link.rethrow" (func $rethrow))

(func $cut_of (param $task i32) (result i32)
  (i32.load16_u offset=@task.cut (local.get $task)))

;; The bytes beyond the end.
(func $set_aside (param $task i32) (result i32)
  (if (global.get $uses_cuts)
    (then
      (if (call $cut_of (local.get $task))
        (then (return (i32.load offset=@cut.total (i32.load offset=@task.end (local.get $task))))))))
  (i32.const 0))

;; Before a rewind. The report of a deadlock shows whole stacks.
(func $plan_cut (param $task i32)
  (if (global.get $is_reporting)
    (then
      (loop $each
        (br_if 2 (i32.eqz (call $cut_of (local.get $task))))
        (call $rejoin (local.get $task))
        (br $each))))
  (if (global.get $plans_to_skip)
    (then (return (global.set $plans_to_skip (i32.sub (global.get $plans_to_skip) (i32.const 1))))))
  (global.set $planned_cut (i32.add (i32.shr_u (call $used (local.get $task)) (i32.const 1)) (i32.const 1))))

;; A function that could be resumed alone calls this when it has pushed its frame.
(func $offer (export "link.offer") (param $function i32) (param $least i32)
  (local $at i32)
  (if (i32.ge_u (local.tee $at (call $used (global.get $current))) (global.get $aim)) (then (global.set $aim (i32.const 0))))
  (if (global.get $offered)
    (then (br_if 1 (i32.or (i32.eqz (global.get $aim)) (i32.eq (local.get $at) (global.get $offered_at))))))
  (global.set $offered (local.get $function))
  (global.set $offered_at (local.get $at))
  (global.set $offered_least (local.get $least)))

;; After an unwind in which a function has offered itself.
(func $cut (param $task i32)
  (local $function i32) (local $size i32) (local $count i32) (local $header i32) (local $total i32)
  (local.set $function (global.get $offered))
  (global.set $offered (i32.const 0))
  (local.set $size (i32.sub (call $used (local.get $task)) (global.get $offered_at)))
  (if (call $cut_of (local.get $task))
    (then
      (br_if 1 (i32.and (i32.eqz (local.get $size)) (i32.eq (local.get $function) (call $cut_of (local.get $task)))))
      (local.set $count (i32.load offset=@cut.count (i32.load offset=@task.end (local.get $task)))))
    (else (br_if 1 (i32.lt_u (local.get $size) (global.get $offered_least)))))
  ;; Headers take at most a sixty-fourth of a buffer that cannot grow.
  (if (i32.load8_u offset=@task.is_fixed (local.get $task))
    (then (br_if 1 (i32.ge_u (local.get $count) (i32.shr_u (call $capacity (local.get $task)) (i32.const 10))))))
  (if (i32.lt_u
        (i32.sub (i32.load offset=@task.end (local.get $task)) (i32.load offset=@task.position (local.get $task)))
        (i32.const @cut.size))
    (then
      (if (global.get $uses_allocation)
        (then
          (br_if 0 (i32.load8_u offset=@task.is_fixed (local.get $task)))
          (br_if 1 (call $resize (local.get $task) (i32.add (call $capacity (local.get $task)) (i32.const 64))))))
      (return)))
  (local.set $total (i32.add (call $set_aside (local.get $task)) (i32.add (local.get $size) (i32.const @cut.size))))
  (local.set $header (i32.sub (i32.load offset=@task.end (local.get $task)) (i32.add (local.get $size) (i32.const @cut.size))))
  (i32.store offset=@task.end (local.get $task) (local.get $header))
  (i32.store offset=@task.position (local.get $task)
    (i32.sub (i32.load offset=@task.position (local.get $task)) (local.get $size)))
  (call $copy_up
    (i32.add (local.get $header) (i32.const @cut.size)) (i32.load offset=@task.position (local.get $task)) (local.get $size))
  (i32.store offset=@cut.callers (local.get $header) (local.get $size))
  (i32.store offset=@cut.previous (local.get $header) (call $cut_of (local.get $task)))
  (i32.store offset=@cut.total (local.get $header) (local.get $total))
  (i32.store offset=@cut.count (local.get $header) (i32.add (local.get $count) (i32.const 1)))
  (i32.store16 offset=@task.cut (local.get $task) (local.get $function)))

;; Undoes the last cut.
(func $rejoin (param $task i32)
  (local $from i32) (local $size i32) (local $position i32)
  (local.set $size (i32.load offset=@cut.callers (local.tee $from (i32.load offset=@task.end (local.get $task)))))
  (i32.store16 offset=@task.cut (local.get $task) (i32.load offset=@cut.previous (local.get $from)))
  (call $copy
    (local.tee $position (i32.load offset=@task.position (local.get $task)))
    (local.tee $from (i32.add (local.get $from) (i32.const @cut.size)))
    (local.get $size))
  (i32.store offset=@task.position (local.get $task) (i32.add (local.get $position) (local.get $size)))
  (i32.store offset=@task.end (local.get $task) (i32.add (local.get $from) (local.get $size))))

;; When the function at the cut has returned or thrown. It does that again when the rewind of its callers reaches it.
(func $prepare_return (param $task i32)
  (global.set $returning (call $cut_of (local.get $task)))
  (global.set $returning_at (i32.load offset=@task.position (local.get $task)))
  (global.set $planned_cut (i32.const 0))
  (call $rejoin (local.get $task))
  (global.set $running_cut (call $cut_of (local.get $task)))
  (if (global.get $uses_host_unwinds) (then (global.set $is_switching (i32.const 1)))))

(func $end_return (export "link.end_return")
  (global.set $returning (i32.const 0))
  (if (global.get $uses_host_unwinds) (then (global.set $is_switching (i32.const 0))))
  (call $stop_rewind)
  (call $rethrow))

;; As $copy, but the two may overlap if `to` is the higher.
(func $copy_up (param $to i32) (param $from i32) (param $size i32)
  (loop $words
    (if (i32.ge_u (local.get $size) (i32.const 8))
      (then
        (i64.store (i32.add (local.get $to) (local.tee $size (i32.sub (local.get $size) (i32.const 8))))
          (i64.load (i32.add (local.get $from) (local.get $size))))
        (br $words))))
  (loop $bytes
    (br_if 1 (i32.eqz (local.get $size)))
    (i32.store8 (i32.add (local.get $to) (local.tee $size (i32.sub (local.get $size) (i32.const 1))))
      (i32.load8_u (i32.add (local.get $from) (local.get $size))))
    (br $bytes)))
