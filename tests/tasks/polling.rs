//! What the scheduler asks of its host. This one is scripted: its clock jumps, and it can misbehave.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fermata_testkit::wasmtime::Caller;
use wasmtime_wasi::p1::WasiP1Ctx;

use crate::tasks::guest::{Embedding, Guest, memory_and_state};

static GUEST: LazyLock<Guest> = LazyLock::new(|| Guest::build("polling.c", &[]));

const WASI: &str = "wasi_snapshot_preview1";
const SECOND: u64 = 1_000_000_000;
const STDOUT: u32 = 1;
const AGAIN: u32 = 6;
const IO_ERROR: u32 = 29;
const NONBLOCK: u8 = 4;

#[derive(Default)]
struct Host {
    now: u64,
    /// For each descriptor, the seconds at which its unread bytes arrive.
    arrivals: BTreeMap<u32, Vec<u64>>,
    /// It fails any poll that it is in, and any read.
    broken: Option<u32>,
    nonblocking: Option<u32>,
    /// As Node does, return only when every descriptor is ready.
    waits_for_all: bool,
    returns_early: bool,
    polls: u32,
}

fn load<const N: usize>(memory: &[u8], at: u32) -> u64 {
    memory[at as usize..][..N].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn store(memory: &mut [u8], at: u32, bytes: &[u8]) {
    memory[at as usize..][..bytes.len()].copy_from_slice(bytes);
}

impl Host {
    fn with(arrivals: &[(u32, &[u64])]) -> Self {
        Self { arrivals: arrivals.iter().map(|&(fd, seconds)| (fd, seconds.to_vec())).collect(), ..Self::default() }
    }

    fn ready_at(&self, fd: u32) -> u64 {
        if fd == STDOUT {
            return 0;
        }
        self.arrivals.get(&fd).and_then(|seconds| seconds.first()).map_or(u64::MAX, |second| second * SECOND)
    }

    fn poll(&mut self, memory: &mut [u8], [input, output, count, event_count]: [u32; 4]) -> u32 {
        self.polls += 1;
        let subscriptions = (0..count).map(|index| input + index * 48);
        let (clocks, reads): (Vec<_>, Vec<_>) = subscriptions.partition(|&at| load::<1>(memory, at + 8) == 0);
        let reads: Vec<_> =
            reads.iter().map(|&at| (load::<8>(memory, at), load::<4>(memory, at + 16) as u32)).collect();
        if reads.iter().any(|&(_, fd)| Some(fd) == self.broken) {
            return IO_ERROR;
        }
        let [clock] = clocks[..] else { panic!("a poll has one timer") };
        let times = reads.iter().map(|&(_, fd)| self.ready_at(fd));
        let ready_at = if self.waits_for_all { times.max() } else { times.min() }.unwrap_or(u64::MAX);
        let timeout = load::<8>(memory, clock + 24) / if self.returns_early { 2 } else { 1 };
        self.now = ready_at.clamp(self.now, self.now + timeout);

        let ready = reads.iter().filter(|&&(_, fd)| self.ready_at(fd) <= self.now);
        let mut events: Vec<_> = ready.map(|&(userdata, _)| (userdata, 1)).collect();
        if events.is_empty() {
            events.push((load::<8>(memory, clock), 0));
        }
        for (at, &(userdata, kind)) in (output..).step_by(32).zip(&events) {
            store(memory, at, &[userdata, kind << 16, 1, 0].map(u64::to_le_bytes).concat());
        }
        store(memory, event_count, &(events.len() as u32).to_le_bytes());
        0
    }

    fn read(&mut self, memory: &mut [u8], fd: u32, bytes_read: u32) -> u32 {
        if self.broken == Some(fd) {
            return IO_ERROR;
        } else if self.nonblocking == Some(fd) {
            return AGAIN;
        }
        assert!(self.ready_at(fd) <= self.now, "a read of {fd} would block every task");
        self.arrivals.get_mut(&fd).unwrap().remove(0);
        store(memory, bytes_read, &1u32.to_le_bytes());
        0
    }

    /// Returns what the guest printed, and the number of polls.
    fn run(self, arguments: &str) -> (String, u32) {
        type Context<'a> = Caller<'a, (WasiP1Ctx, Host)>;
        let mut embedding = Embedding::new(arguments, self);
        let clock_time_get = |mut caller: Context, _: u32, _: u64, at: u32| {
            let (memory, host) = memory_and_state(&mut caller);
            store(memory, at, &host.now.to_le_bytes());
            0
        };
        let fd_fdstat_get = |mut caller: Context, fd: u32, at: u32| {
            let (memory, host) = memory_and_state(&mut caller);
            store(memory, at, &[0, 0, if host.nonblocking == Some(fd) { NONBLOCK } else { 0 }, 0]);
            0
        };
        let poll_oneoff = |mut caller: Context, input: u32, output: u32, count: u32, event_count: u32| {
            let (memory, host) = memory_and_state(&mut caller);
            host.poll(memory, [input, output, count, event_count])
        };
        let fd_read = |mut caller: Context, fd: u32, _: u32, _: u32, bytes_read: u32| {
            let (memory, host) = memory_and_state(&mut caller);
            host.read(memory, fd, bytes_read)
        };
        let sock_recv = |mut caller: Context, fd: u32, _: u32, _: u32, flags: u32, bytes_read: u32, _: u32| {
            assert_eq!(flags, 0, "waiting for all would block every task");
            let (memory, host) = memory_and_state(&mut caller);
            host.read(memory, fd, bytes_read)
        };
        let sock_accept = |mut caller: Context, fd: u32, _: u32, accepted: u32| {
            let (memory, host) = memory_and_state(&mut caller);
            host.read(memory, fd, accepted)
        };
        let take_a_second = |mut caller: Context, _: u32, _: u32| {
            caller.data_mut().1.now += SECOND;
            0
        };
        embedding.linker.func_wrap(WASI, "fd_tell", take_a_second).unwrap();
        embedding.linker.func_wrap(WASI, "clock_time_get", clock_time_get).unwrap();
        embedding.linker.func_wrap(WASI, "fd_fdstat_get", fd_fdstat_get).unwrap();
        embedding.linker.func_wrap(WASI, "poll_oneoff", poll_oneoff).unwrap();
        embedding.linker.func_wrap(WASI, "fd_read", fd_read).unwrap();
        embedding.linker.func_wrap(WASI, "sock_recv", sock_recv).unwrap();
        embedding.linker.func_wrap(WASI, "sock_accept", sock_accept).unwrap();
        let outcome = embedding.start(&GUEST.module).0.success();
        (outcome.stdout.trim_end().to_owned(), embedding.store.data().1.polls)
    }
}

#[test]
fn an_idle_program_polls_once_for_each_deadline_and_equal_ones_keep_their_order() {
    assert_eq!(Host::default().run("sleepers"), ("1 3 2 0".into(), 3));
    assert_eq!(Host::default().run("many_sleepers").1, 500);
}

#[test]
fn a_sleeper_wakes_at_the_first_yield_after_its_deadline() {
    assert_eq!(Host::default().run("busy_neighbour").0, "3");
}

#[test]
fn timers_expire_by_the_clock() {
    assert_eq!(Host { returns_early: true, ..Host::default() }.run("sleepers").0, "1 3 2 0");
}

#[test]
fn readers_of_one_descriptor_take_turns_and_do_not_spin() {
    let (output, polls) = Host::with(&[(5, &[10, 20, 30])]).run("read 5 5 5");
    assert_eq!(output, "5:1@10 5:1@20 5:1@30");
    assert!(polls <= 6, "{polls} polls");
}

#[test]
fn each_reader_wakes_when_its_own_descriptor_is_ready() {
    for waits_for_all in [false, true] {
        let host = Host { waits_for_all, ..Host::with(&[(5, &[3]), (31, &[1]), (32, &[4]), (1_000_000, &[2])]) };
        assert_eq!(host.run("read 5 31 32 1000000").0, "31:1@1 1000000:1@2 5:1@3 32:1@4");
    }
}

#[test]
fn accept_and_recv_hold_up_only_their_own_task() {
    let host = Host::with(&[(5, &[3]), (6, &[2]), (7, &[1, 4])]);
    assert_eq!(host.run("sockets 5 6 7").0, "6:1@2 5:1@3 7:2@4");
}

#[test]
fn every_poller_hears_of_every_ready_descriptor() {
    let host = Host::with(&[(5, &[0]), (6, &[9]), (70, &[0])]);
    assert_eq!(host.run("poll 5 6 70").0, "5@0 70@0 5@0 70@0");
}

#[test]
fn after_a_failed_poll_only_the_task_at_fault_makes_its_call() {
    let host = Host { broken: Some(6), ..Host::with(&[(5, &[2]), (7, &[1])]) };
    assert_eq!(host.run("read 5 6 7").0, "6:-1@0 7:1@1 5:1@2");
}

#[test]
fn a_nonblocking_descriptor_never_parks() {
    assert_eq!(Host { nonblocking: Some(5), ..Host::default() }.run("read 5"), ("5:-1@0".into(), 0));
}
