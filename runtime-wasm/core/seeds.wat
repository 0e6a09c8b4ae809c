;; Schedules that a seed chooses.
;;
;; Races are mostly near the places where a thread starts or wakes. So a thread's turns are a step or two long there,
;; and grow from one to the next, which lets a long computation still finish soon.

(global $seed (export "link.seed") (mut i64) (i64.const 0))
;; Whether the running thread keeps its turn through atomic operations.
(global $is_calm (mut i32) (i32.const 0))

(func $set_seed (export "host.seed") (param $seed i64)
  (global.set $seed (local.get $seed)))

;; SplitMix64.
(func $random_below (param $bound i32) (result i32)
  (local $bits i64)
  (global.set $seed (local.tee $bits (i64.add (global.get $seed) (i64.const 0x9e3779b97f4a7c15))))
  (local.set $bits
    (i64.mul (i64.xor (local.get $bits) (i64.shr_u (local.get $bits) (i64.const 30))) (i64.const 0xbf58476d1ce4e5b9)))
  (local.set $bits
    (i64.mul (i64.xor (local.get $bits) (i64.shr_u (local.get $bits) (i64.const 27))) (i64.const 0x94d049bb133111eb)))
  (i32.rem_u (i32.wrap_i64 (i64.shr_u (local.get $bits) (i64.const 32))) (local.get $bound)))

;; Sends a few threads from the front of the queue to its back. The tasks of one thread keep their order.
(func $shuffle
  (local $task i32) (local $thread i32)
  (loop $next
    (br_if 1 (i32.eq (local.tee $task (global.get $first_ready)) (global.get $last_ready)))
    (br_if 1 (i32.eqz (local.tee $thread (i32.load offset=@task.thread (local.get $task)))))
    (br_if 1 (i32.or (i32.load offset=@thread.tasks (local.get $thread)) (call $random_below (i32.const 3))))
    (global.set $first_ready (i32.load offset=@task.next (local.get $task)))
    (call $enqueue (local.get $task))
    (br $next)))

(func $draw_fuel (param $task i32)
  (local $thread i32) (local $age i32)
  (local.set $age (i32.load offset=@thread.age (local.tee $thread (i32.load offset=@task.thread (local.get $task)))))
  (i32.store offset=@thread.age (local.get $thread) (i32.add (local.get $age) (i32.lt_u (local.get $age) (i32.const 65536))))
  (global.set $is_calm (i32.eqz (call $random_below (i32.const 16))))
  (global.set $fuel
    (i32.add (i32.const 1)
      (call $random_below
        (select (i32.const 4096) (i32.add (i32.shr_u (local.get $age) (i32.const 2)) (i32.const 2)) (global.get $is_calm))))))

(func $rejuvenate
  (i32.store offset=@thread.age (global.get $thread)
    (i32.shr_u (i32.load offset=@thread.age (global.get $thread)) (i32.const 1))))

;; A thread that has made another mostly goes on, so that those it makes start together.
(func $calm_down
  (br_if 0 (i32.eqz (call $random_below (i32.const 4))))
  (global.set $is_calm (i32.const 1))
  (global.set $fuel (i32.const 4096)))

;; Before each atomic operation.
(func $jostle (export "threads.jostle")
  ;; A host sets the seed after the start function, which must therefore draw nothing.
  (br_if 0 (i32.or (global.get $is_calm) (i32.eqz (global.get $main))))
  (br_if 0 (call $random_below (i32.const 3)))
  (call $preempt))

