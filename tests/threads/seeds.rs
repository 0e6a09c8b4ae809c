//! A seed chooses a schedule, and some schedules show races.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fermata_testkit::{Clang, Outcome, run, run_with_input};

use super::{green, source};
use crate::tasks::guest::{Embedding, Guest, expect_failure, fermata, in_file};

const LOST_UPDATES: &str = "one_update many_updates atomic_updates split_section through_calls late_update with_main";

fn build(level: &str) -> Vec<u8> {
    Clang::threads().arg(level).arg(source("races.c")).build()
}

static INPUT: LazyLock<Vec<u8>> = LazyLock::new(|| build("-O2"));
static SEEDED: LazyLock<Guest> = LazyLock::new(|| Guest::new("seeded", &INPUT, &green().seed(5)));

fn with_seed(guest: &Guest, scenario: &str, seed: u64) -> Outcome {
    let mut embedding = Embedding::new(scenario, ());
    let instance = embedding.linker.instantiate(&mut embedding.store, &guest.module).unwrap();
    let store = &mut embedding.store;
    instance.get_typed_func::<u64, ()>(&mut *store, "fermata_seed").unwrap().call(&mut *store, seed).unwrap();
    let ended = instance.get_typed_func::<(), ()>(&mut *store, "_start").unwrap().call(store, ());
    embedding.outcome(ended)
}

#[test]
fn each_seed_has_its_own_schedule_on_any_engine() {
    let traces = BTreeSet::from_iter((1..=20).map(|seed| with_seed(&SEEDED, "trace", seed).success().stdout));
    assert!(traces.len() >= 12, "{traces:?}");
    let fifth = with_seed(&SEEDED, "trace", 5);
    assert_eq!([SEEDED.run("trace"), SEEDED.run_on_node("trace")], [fifth.clone(), fifth]);
}

#[test]
fn any_twenty_seeds_show_a_lost_update_and_show_it_again() {
    for guest in [&*SEEDED, &Guest::new("-O0", &build("-O0"), &green().seed(1))] {
        for scenario in LOST_UPDATES.split(' ') {
            for first in (1..100).step_by(20) {
                let seed = (first..first + 20).find(|&seed| with_seed(guest, scenario, seed).code != 0);
                let seed = seed.unwrap_or_else(|| panic!("{}: {scenario} passes from seed {first}", guest.label));
                expect_failure(&with_seed(guest, scenario, seed), 1, &["=="]);
            }
        }
    }
}

#[test]
fn some_seed_shows_that_two_locks_are_taken_in_both_orders() {
    assert!((1..=100).any(|seed| with_seed(&SEEDED, "lock_order", seed).code == 121));
}

#[test]
fn the_command_stops_at_the_first_seed_that_fails_and_names_it() {
    let (_scratch, module) = in_file(&INPUT);
    let command = |flags: &[&str], scenario| run(fermata().arg("run").args(flags).arg(&module).arg(scenario));

    let first = (1..).find(|&seed| with_seed(&SEEDED, "one_update", seed).code != 0).unwrap();
    expect_failure(&command(&["--seeds", "1..100"], "one_update"), 1, &[&format!("--seed {first}\n")]);
    expect_failure(&command(&["--seed", &first.to_string()], "one_update"), 1, &["plain == 2"]);
    command(&[], "one_update").success();

    let passed = command(&["--seeds", "4..6"], "trace").success();
    assert_eq!(passed.stdout, String::from_iter((4..=6).map(|seed| with_seed(&SEEDED, "trace", seed).stdout)));
    run_with_input(fermata().args(["run", "--seeds", "1..3"]).arg(&module).arg("read_input"), b"x").success();
    expect_failure(&command(&["--seeds", "9..1"], "trace"), 2, &["1..100"]);
}

#[test]
fn the_command_shows_the_call_stack_of_each_thread_in_a_deadlock() {
    let (_scratch, module) = in_file(&INPUT);
    let outcome = run(fermata().args(["run", "--seeds", "1..100"]).arg(&module).arg("lock_order"));
    let (_, report) = outcome.stderr.split_once("deadlock").unwrap();
    let stacks = Vec::from_iter(report.split("fermata: ").skip(1));
    let count = |parts: [&str; 2]| stacks.iter().filter(|stack| parts.iter().all(|part| stack.contains(part))).count();
    assert_eq!((count(["main waits", "pthread_join"]), count(["thread ", "pthread_mutex_lock"])), (1, 2), "{report}");
}
