//! What fermata.h offers.

use std::sync::LazyLock;

use fermata_testkit::Wasi;
use wasm_fermata::Options;

use crate::tasks::guest::{Guest, expect_failure, expect_output, source};

static BUILDS: LazyLock<Vec<Guest>> = LazyLock::new(|| Guest::every_build("tasks.c", &["-Wl,--max-memory=16777216"]));

#[track_caller]
fn prints(scenario: &str, expected: &str) {
    expect_output(&BUILDS, &Wasi::new().args([scenario]), expected);
}

#[test]
fn tasks_run_first_in_first_out_whether_or_not_they_can_block() {
    prints("order", "spawned m0 a0 quick b0 m1 a1 b1");
}

#[test]
fn a_task_knows_its_handle() {
    prints("current", "");
}

#[test]
fn each_task_has_its_own_errno() {
    prints("errno_is_private", "");
}

#[test]
fn joined_and_detached_tasks_are_freed() {
    prints("memory_is_reused", "");
}

#[test]
fn tasks_that_cannot_block_share_a_stack_unless_given_a_size() {
    prints("stacks_are_shared", "a0 a1");
}

#[test]
fn a_failed_allocation_is_reported_and_harms_nothing() {
    prints("allocation_fails", "");
    expect_failure(&BUILDS[1].run("no_room_for_a_buffer"), 122, &["out of memory"]);
}

#[test]
fn notify_wakes_the_oldest_waiters_of_its_address() {
    prints("wait_and_notify", "0 then 1 2 3");
    prints("many_addresses", "");
}

#[test]
fn a_mutex_excludes_and_is_fair() {
    prints("mutex", "<0><1><2><0><1><2>");
}

#[test]
fn a_rendezvous_send_waits_for_its_receiver() {
    prints("rendezvous", "r1 s1 s2 r2 r3 s3");
}

#[test]
fn a_buffered_send_waits_only_when_the_channel_is_full() {
    prints("buffered", "s1 s2 r1 r2 r3 s3");
}

#[test]
fn closing_or_freeing_a_channel_wakes_its_waiters() {
    prints("closing_wakes", "");
}

#[test]
fn select_takes_the_first_ready_case_or_times_out() {
    prints("selects", "");
}

#[test]
fn a_condition_wakes_its_oldest_waiter_or_all_and_a_join_can_time_out() {
    prints("conditions", "0 then 1 2");
}

#[test]
fn once_makes_the_others_wait_and_a_group_waits_for_all() {
    prints("groups", "once 0 1 2 done");
}

#[test]
fn ten_thousand_idle_tasks_fit_in_a_small_memory() {
    prints("idle_tasks_are_small", "");
}

#[test]
fn a_program_built_with_an_earlier_header_keeps_its_sizes() {
    let guest = Guest::new("earlier", &std::fs::read(source("earlier_header.wasm")).unwrap(), &Options::new());
    let outcome = guest.run("");
    assert_eq!(outcome.stdout, "5050\n");
    expect_failure(&outcome, 122, &["has 128 bytes", "buffer overflow"]);
}

#[test]
fn stress_loses_no_message_and_no_wake_up() {
    let builds = Guest::every_build("stress.c", &[]);
    for seed in 1..=4 {
        expect_output(&builds, &Wasi::new().args([seed.to_string()]), "2400 messages");
    }
}
