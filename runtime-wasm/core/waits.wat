;; Waiting on an address.
;;
;; The waiters of one address form a ring, and the oldest is a node in a binary trie that branches on
;; the bits of the address's hash. That takes no memory beyond the records, and no rebalancing.

(func $wait (export "fermata.wait") (param $address i32) (param $expected i32) (param $timeout i64) (result i32)
  (if (call $differs (local.get $address) (local.get $expected)) (then (return (i32.const @NOT_EQUAL))))
  (call $park_on (local.get $address) (local.get $timeout))
  (call $await_notify))

;; This is apart from $wait so that a program without timeouts gets no timers.
(func $wait_forever (export "fermata.wait_forever") (param $address i32) (param $expected i32) (result i32)
  (if (call $differs (local.get $address) (local.get $expected)) (then (return (i32.const @NOT_EQUAL))))
  (call $add_waiter (call $park) (local.get $address))
  (call $await_notify))

(func $differs (param $address i32) (param $expected i32) (result i32)
  (if (i32.eq (i32.load (local.get $address)) (local.get $expected)) (then (return (i32.const 0))))
  (if (global.get $uses_reasons) (then (call $set_reason (i32.const 0) (i32.const 0))))
  (i32.const 1))

(func $park_on (param $address i32) (param $timeout i64)
  (call $add_waiter (call $park) (local.get $address))
  (if (i64.ge_s (local.get $timeout) (i64.const 0))
    (then (call $set_timer (global.get $current) (local.get $timeout)))))

(func $await_notify (result i32)
  (loop $wait
    (call $switch)
    (if (global.get $is_reporting)
      (then
        (call $report_wait)
        (br $wait))))
  (if (global.get $uses_reasons) (then (call $set_reason (i32.const 0) (i32.const 0))))
  (i32.load offset=@task.outcome (global.get $current))
  (if (global.get $uses_output) (then (if (global.get $queues) (then (call $settle))))))

(func $notify (export "fermata.notify") (param $address i32) (param $count i32) (result i32)
  (local $woken i32) (local $task i32)
  (if (global.get $uses_waits)
    (then
      (loop $next
        (br_if 1 (i32.or (i32.eq (local.get $woken) (local.get $count)) (i32.eqz (global.get $main))))
        (br_if 1 (i32.eqz (local.tee $task (i32.load (call $waiter_slot (local.get $address))))))
        (call $wake (local.get $task) (i32.const @WOKEN))
        (local.set $woken (i32.add (local.get $woken) (i32.const 1)))
        (br $next))))
  (local.get $woken))

;; The word that points to the oldest waiter of an address, or would if it had one.
(func $waiter_slot (param $address i32) (result i32)
  (local $slot i32) (local $bits i32) (local $node i32)
  (local.set $slot (i32.add (global.get $main) (i32.const @shared.waiters)))
  ;; An odd factor gives each address its own hash, so no path is longer than 32.
  (local.set $bits (i32.mul (local.get $address) (i32.const 0x9e3779b1)))
  (loop $descend
    (if (local.tee $node (i32.load (local.get $slot)))
      (then
        (br_if 0 (i32.eq (i32.load offset=@task.address (local.get $node)) (local.get $address)))
        (local.set $bits (i32.rotl (local.get $bits) (i32.const 1)))
        (local.set $slot
          (i32.add (local.get $node)
            (select (i32.const @task.left) (i32.const @task.right) (i32.and (local.get $bits) (i32.const 1)))))
        (br $descend))))
  (local.get $slot))

(func $add_waiter (param $task i32) (param $address i32)
  (local $slot i32) (local $oldest i32)
  (if (i32.eqz (i32.load (local.tee $slot (call $waiter_slot (local.get $address)))))
    (then
      (i32.store (local.get $slot) (local.get $task))
      (i64.store offset=@task.left (local.get $task) (i64.const 0))
      (i32.store offset=@task.previous (local.get $task) (local.get $task))))
  (i32.store offset=@task.address (local.get $task) (local.get $address))
  (call $join (i32.load offset=@task.previous (local.tee $oldest (i32.load (local.get $slot)))) (local.get $task))
  (call $join (local.get $task) (local.get $oldest)))

(func $join (param $earlier i32) (param $later i32)
  (i32.store offset=@task.next (local.get $earlier) (local.get $later))
  (i32.store offset=@task.previous (local.get $later) (local.get $earlier)))

(func $remove_waiter (param $task i32)
  (local $slot i32) (local $heir i32) (local $leaf_slot i32)
  (call $join
    (i32.load offset=@task.previous (local.get $task))
    (local.tee $heir (i32.load offset=@task.next (local.get $task))))
  (i32.store offset=@task.previous (local.get $task) (i32.const 0))
  (local.set $slot (call $waiter_slot (i32.load offset=@task.address (local.get $task))))
  (br_if 0 (i32.ne (i32.load (local.get $slot)) (local.get $task)))
  ;; The next waiter takes its place in the trie. If there is none, any leaf below it can.
  (if (i32.eq (local.get $heir) (local.get $task))
    (then
      (local.set $leaf_slot (local.get $slot))
      (loop $descend
        (local.set $heir (i32.load (local.get $leaf_slot)))
        (if (i64.ne (i64.load offset=@task.left (local.get $heir)) (i64.const 0))
          (then
            (local.set $leaf_slot
              (i32.add (local.get $heir)
                (select (i32.const @task.left) (i32.const @task.right) (i32.load offset=@task.left (local.get $heir)))))
            (br $descend))))
      (i32.store (local.get $leaf_slot) (i32.const 0))
      (br_if 1 (i32.eq (local.get $heir) (local.get $task)))))
  (i64.store offset=@task.left (local.get $heir) (i64.load offset=@task.left (local.get $task)))
  (i32.store (local.get $slot) (local.get $heir)))

