;; Schedules that a seed chooses. Threads may then switch before each atomic operation, and before most stores.
;;
;; Chance alone seldom brings two threads to one place, so the seeds take turns at three styles:
;;
;; - RANDOM switches here and there. Turns are short where a thread starts or wakes, since most races are near there.
;; - LOCKSTEP switches nearly everywhere, which keeps threads that run the same code side by side.
;; - STALLING leaves one thread just before a store for as long as the others can run. A store to an address of
;;   higher rank, which the seed decides, takes its place.
;;
;; Switches grow rarer as the program goes on, so that a long computation still ends soon.

(global $seed (export "link.seed") (mut i64) (i64.const 0))
(global $random (mut i64) (i64.const 0))
;; Whether the running thread keeps its turn until its fuel runs out.
(global $is_calm (mut i32) (i32.const 0))
(global $jostles (mut i32) (i32.const 0))
(global $jostles_to_skip (mut i32) (i32.const 0))
;; The stalled task or 0, the rank of its address, and how many more turns it will miss.
(global $stalled (mut i32) (i32.const 0))
(global $stalled_rank (mut i32) (i32.const 0))
(global $stall_turns (mut i32) (i32.const 0))

(func $set_seed (export "host.seed") (param $seed i64)
  (global.set $seed (local.get $seed)))

(func $has_style (param $style i32) (result i32)
  (i32.eq (i32.wrap_i64 (i64.rem_u (global.get $seed) (i64.const 3))) (local.get $style)))

;; The finish of SplitMix64, over the seed and a number.
(func $mix (param $bits i64) (result i32)
  (local.set $bits
    (i64.mul (i64.add (local.get $bits) (i64.rotl (global.get $seed) (i64.const 33))) (i64.const 0x9e3779b97f4a7c15)))
  (local.set $bits
    (i64.mul (i64.xor (local.get $bits) (i64.shr_u (local.get $bits) (i64.const 30))) (i64.const 0xbf58476d1ce4e5b9)))
  (local.set $bits
    (i64.mul (i64.xor (local.get $bits) (i64.shr_u (local.get $bits) (i64.const 27))) (i64.const 0x94d049bb133111eb)))
  (i32.wrap_i64 (i64.shr_u (local.get $bits) (i64.const 32))))

(func $random_below (param $bound i32) (result i32)
  (global.set $random (i64.add (global.get $random) (i64.const 1)))
  (i32.rem_u (call $mix (global.get $random)) (local.get $bound)))

;; Sends some threads from the front of the queue to its back. The tasks of one thread keep their order.
(func $shuffle
  (local $task i32) (local $thread i32)
  (loop $next
    (br_if 1 (i32.eq (local.tee $task (global.get $first_ready)) (global.get $last_ready)))
    (if (i32.eq (local.get $task) (global.get $stalled))
      (then
        (br_if 2 (i32.eqz (global.get $stall_turns)))
        (global.set $stall_turns (i32.sub (global.get $stall_turns) (i32.const 1))))
      (else
        (br_if 2 (i32.eqz (local.tee $thread (i32.load offset=@task.thread (local.get $task)))))
        (br_if 2 (i32.load offset=@thread.tasks (local.get $thread)))
        (br_if 2 (call $random_below (select (i32.const 128) (i32.const 3) (call $has_style (i32.const @LOCKSTEP)))))))
    (global.set $first_ready (i32.load offset=@task.next (local.get $task)))
    (call $enqueue (local.get $task))
    (br $next)))

(func $draw_fuel (param $task i32)
  (local $thread i32) (local $age i32)
  (global.set $is_calm (i32.const 0))
  (global.set $fuel (i32.const @SEEDED_TURN))
  (br_if 0 (i32.eqz (call $has_style (i32.const @RANDOM))))
  (local.set $age (i32.load offset=@thread.age (local.tee $thread (i32.load offset=@task.thread (local.get $task)))))
  (i32.store offset=@thread.age (local.get $thread) (i32.add (local.get $age) (i32.lt_u (local.get $age) (i32.const 65536))))
  (global.set $is_calm (i32.eqz (call $random_below (i32.const 16))))
  (global.set $fuel
    (i32.add (i32.const 1)
      (call $random_below
        (select (i32.const @SEEDED_TURN) (i32.add (i32.shr_u (local.get $age) (i32.const 2)) (i32.const 2))
          (global.get $is_calm))))))

(func $rejuvenate
  (i32.store offset=@thread.age (global.get $thread)
    (i32.shr_u (i32.load offset=@thread.age (global.get $thread)) (i32.const 1))))

;; A thread that has made another mostly goes on, so that those it makes start together.
(func $calm_down
  (global.set $jostles_to_skip (i32.const 0))
  (br_if 0 (call $has_style (i32.const @STALLING)))
  (br_if 0 (i32.eqz (call $random_below (i32.const 8))))
  (global.set $is_calm (i32.const 1))
  (global.set $fuel (i32.const @SEEDED_TURN)))

(func $end_stall
  (if (i32.eq (global.get $stalled) (global.get $current)) (then (global.set $stalled (i32.const 0)))))

(func $wants_switch (param $address i32) (param $doubt i32) (result i32)
  (local $rank i32) (local $weight i32)
  (block $no
    (if (global.get $jostles_to_skip)
      (then
        (global.set $jostles_to_skip (i32.sub (global.get $jostles_to_skip) (i32.const 1)))
        (br $no)))
    ;; A host sets the seed after the start function, which must therefore draw nothing.
    (br_if $no (i32.or (global.get $is_calm) (i32.eqz (global.get $main))))
    (if (i32.eqz (global.get $first_ready))
      (then
        (global.set $jostles_to_skip (i32.shr_u (global.get $jostles) (i32.const 8)))
        (br $no)))
    (if (call $has_style (i32.const @STALLING))
      (then
        (br_if $no (i32.eq (local.get $doubt) (i32.const 2)))
        ;; Many of main's updates are libc's, on the way to making the next thread.
        (local.set $rank
          (i32.shr_u (call $mix (i64.extend_i32_s (local.get $address)))
            (i32.add (i32.shl (local.get $doubt) (i32.const 3))
              (i32.shl (i32.eq (global.get $current) (global.get $main)) (i32.const 1)))))
        (br_if $no
          (i32.and (i32.ne (global.get $stalled) (i32.const 0)) (i32.le_u (local.get $rank) (global.get $stalled_rank))))
        (global.set $stalled (global.get $current))
        (global.set $stalled_rank (local.get $rank))
        (global.set $stall_turns (i32.const 64))
        (local.set $weight (i32.add (i32.shr_u (global.get $jostles) (i32.const 3)) (i32.const 4))))
      (else
        (if (call $has_style (i32.const @LOCKSTEP))
          (then (br_if $no (i32.eqz (call $random_below (i32.const 128)))))
          (else (br_if $no (call $random_below (i32.const 3)))))))
    (if (i32.lt_u (global.get $jostles) (i32.const 0x1000000))
      (then (global.set $jostles (i32.add (global.get $jostles) (i32.add (local.get $weight) (i32.const 1))))))
    (global.set $jostles_to_skip (call $random_below (i32.add (i32.shr_u (global.get $jostles) (i32.const 8)) (i32.const 1))))
    (return (i32.const 1)))
  (i32.const 0))
