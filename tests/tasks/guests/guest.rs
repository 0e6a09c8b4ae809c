//! A Rust guest. It prints what happens, for the test to compare.

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::rc::Rc;
use std::time::Duration;

use fermata_guest::{Builder, Condvar, Once, OutOfMemory, SendError, WaitGroup};
use fermata_guest::{channel, set_main_buffer, sleep, spawn, yield_now};

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn fd_write(fd: u32, iovecs: *const [usize; 2], count: usize, written: *mut usize) -> u32;
}

fn say(text: &str) {
    let line = format!("{text}\n");
    // SAFETY: the one iovec describes `line`.
    unsafe { fd_write(1, &[line.as_ptr() as usize, line.len()], 1, &mut 0) };
}

fn turns() {
    let log = Rc::new(RefCell::new(String::new()));
    let tasks = ['a', 'b'].map(|name| {
        let log = Rc::clone(&log);
        spawn(move || {
            (0..3).for_each(|step| {
                *log.borrow_mut() += &format!("{name}{step} ");
                yield_now();
            });
            name.to_uppercase().to_string()
        })
    });
    assert!(!tasks[0].is_finished());
    let results = tasks.map(|task| task.join()).concat();
    say(&format!("{}{results}", log.borrow()));
}

fn channels(capacity: usize) {
    let (sender, receiver) = channel(capacity);
    for producer in 0..3 {
        let sender = sender.clone();
        spawn(move || (1..=100).for_each(|number| sender.send(Box::new(producer * 100 + number)).unwrap()));
    }
    drop(sender);
    let consumers = [receiver.clone(), receiver].map(|receiver| spawn(|| receiver.map(|number| *number).sum::<u32>()));
    say(&format!("sum {}", consumers.map(|consumer| consumer.join()).iter().sum::<u32>()));
}

fn rendezvous() {
    let (sender, receiver) = channel(0);
    let task = spawn(move || (sender.send("taken"), sender.send("refused")));
    sleep(Duration::from_millis(2));
    assert_eq!(receiver.recv(), Some("taken"));
    yield_now();
    assert!(!task.is_finished());
    drop(receiver);
    assert_eq!(task.join(), (Ok(()), Err(SendError("refused"))));
}

fn unanswered_request() {
    let (requests, server) = channel(1);
    let (reply, answer) = channel::<u32>(1);
    requests.send(reply).unwrap();
    drop(server);
    assert_eq!(answer.recv(), None);
}

fn conditions() {
    let shared = Rc::new((Cell::new(false), Condvar::new()));
    let other = Rc::clone(&shared);
    let waiter = spawn(move || other.1.wait_while(|| !other.0.get()));
    assert!(!shared.1.wait_timeout(Duration::from_millis(1)));
    shared.1.notify_all();
    let waiter = waiter.join_timeout(Duration::from_millis(1)).unwrap_err();
    shared.0.set(true);
    shared.1.notify_one();
    assert!(waiter.join_timeout(Duration::from_secs(600)).is_ok());
}

fn once_and_groups() {
    static ONCE: Once = Once::new();
    let (group, count) = (WaitGroup::new(), Rc::new(Cell::new(0)));
    group.add(3);
    for (group, count) in [(); 3].map(|()| (group.clone(), Rc::clone(&count))) {
        spawn(move || {
            ONCE.call_once(|| (yield_now(), count.set(100)).1);
            count.set(count.get() + 1);
            group.done();
        });
    }
    group.wait();
    assert_eq!(count.get(), 103);
}

fn descend(depth: u32) -> u32 {
    if depth == 0 { (yield_now(), 0).1 } else { black_box(descend(depth - 1)) + depth }
}

fn memory() {
    assert_eq!(Builder::new().stack_size(usize::MAX).spawn(yield_now).err(), Some(OutOfMemory));
    assert_eq!(set_main_buffer(1 << 17), Ok(()));
    let churn = || (0..500).for_each(|number| assert_eq!(spawn(move || (yield_now(), number)).join().1, number));
    churn();
    let pages = std::arch::wasm32::memory_size(0);
    churn();
    assert_eq!(pages, std::arch::wasm32::memory_size(0));
}

fn recurse(depth: u32) -> u8 {
    let frame = black_box([depth as u8; 512]);
    if depth == 0 { 0 } else { recurse(depth - 1) ^ black_box(&frame)[1] }
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    turns();
    channels(0);
    channels(4);
    rendezvous();
    unanswered_request();
    conditions();
    once_and_groups();
    assert_eq!(Builder::new().stack_size(1 << 18).spawn(|| descend(2000)).unwrap().join(), 2001000);
    memory();
    Builder::new().stack_size(1 << 20).spawn(|| recurse(300)).unwrap().join();
    say("now too deep");
    Builder::new().name("too deep").spawn(|| recurse(300)).unwrap().join();
}
