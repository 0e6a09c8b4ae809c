;; Calls from the host and to it.
;;
;; A plain Asyncify host may unwind the whole program at a blocking import, and the scheduler passes that on.
;; One that knows more parks only the calling task, whose call is repeated once the host has woken it.

;; How many tasks the host has parked, and when it is next given a turn although others are ready.
(global $awaiting (mut i32) (i32.const 0))
(global $host_turn_at (mut i64) (i64.const 0))
;; During a call to the host, the task that it may park, whether it has, and the task if this call is a repeat.
(global $caller (mut i32) (i32.const 0))
(global $has_parked (mut i32) (i32.const 0))
(global $repeater (mut i32) (i32.const 0))

;; The number of the blocking export that is running.
(global $way_in (mut i32) (i32.const 0))

(func $enter (export "link.enter") (param $way_in i32)
  (if (global.get $uses_host_unwinds)
    (then
      (if (call $get_state)
        (then
          (br_if 2 (i32.eq (local.get $way_in) (global.get $way_in)))
          (unreachable)))))
  (if (global.get $uses_host_calls)
    (then (if (global.get $entered) (then (call $reentered)))))
  (if (global.get $uses_host_unwinds) (then (global.set $way_in (local.get $way_in))))
  (global.set $entered (i32.const 1))
  (global.set $current (global.get $main))
  (global.set $running (global.get $main)))

(func $leave (export "link.leave")
  (global.set $entered (i32.const 0))
  (global.set $current (i32.const 0)))

;; Whether the host is rewinding into another task, into the scheduler, or into main below a cut.
(func $is_elsewhere (export "link.is_elsewhere") (result i32)
  (if (global.get $uses_cuts) (then (if (global.get $running_cut) (then (return (i32.const 1))))))
  (i32.ne (global.get $running) (global.get $main)))

;; Whether the host is calling back. An export that only might be pre-empted can then run to its end.
(func $is_called_back (export "link.is_called_back") (result i32)
  (i32.and (i32.eq (global.get $entered) (i32.const 2)) (i32.eqz (call $get_state))))

;; For the time of a call to the host, whose frames an unwind could not save.
;; It returns what to restore: the task, with $entered in the low two bits, and 4 before `init`.
(func $begin_host_call (export "link.begin_host_call") (param $may_park i32) (result i32)
  (if (global.get $uses_host_parks)
    (then (global.set $caller (select (global.get $current) (i32.const 0) (local.get $may_park)))))
  (i32.or
    (i32.or (global.get $current) (global.get $entered))
    (select (i32.const 0) (i32.const 4) (global.get $main)))
  (global.set $entered (select (i32.const 2) (i32.const 0) (global.get $entered)))
  (global.set $current (i32.const 0)))

(func $end_host_call (export "link.end_host_call") (param $saved i32)
  (if (global.get $uses_host_parks)
    (then
      (global.set $caller (i32.const 0))
      (global.set $repeater (i32.const 0))))
  (global.set $entered (i32.and (local.get $saved) (i32.const 3)))
  ;; Main had no record yet, but a call back from the host may have run `init`.
  (global.set $current
    (select (global.get $main) (i32.and (local.get $saved) (i32.const -8)) (i32.eq (local.get $saved) (i32.const 5)))))

(func $park_caller (export "host.park") (result i32)
  (local $task i32)
  (if (local.tee $task (global.get $caller))
    (then
      (i32.store offset=@task.outcome (local.get $task) (i32.const @AWAITS_HOST))
      (global.set $awaiting (i32.add (global.get $awaiting) (i32.const 1)))
      (global.set $has_parked (i32.const 1))
      (global.set $caller (i32.const 0))))
  (local.get $task))

(func $wake_caller (export "host.wake") (param $task i32)
  (if (i32.ne (i32.load offset=@task.outcome (local.get $task)) (i32.const @AWAITS_HOST)) (then (call $woke_unparked)))
  (global.set $awaiting (i32.sub (global.get $awaiting) (i32.const 1)))
  (call $wake (local.get $task) (i32.const @WOKEN)))

(func $take_repeater (export "host.resumed") (result i32)
  (global.get $repeater)
  (global.set $repeater (i32.const 0)))

;; Follows each call of a blocking import. If the host has parked the task, it waits, and returns 1 for a repeat.
(func $await_host (export "link.await_host") (result i32)
  (if (i32.eqz (i32.and (global.get $has_parked) (i32.ne (global.get $current) (i32.const 0))))
    (then (return (i32.const 0))))
  (global.set $has_parked (i32.const 0))
  (call $switch_in_library)
  (global.set $repeater (global.get $current))
  (i32.const 1))

;; Lets the host run its event loop now and then, however busy the tasks are.
(func $give_host_a_turn (param $now i64)
  (br_if 0 (i64.lt_u (local.get $now) (global.get $host_turn_at)))
  (drop (call $poll_host (i32.const 0) (i64.const 0)))
  (global.set $host_turn_at (i64.add (call $time (i32.const @CLOCK_MONOTONIC)) (i64.const @HOST_TURN_PERIOD))))

