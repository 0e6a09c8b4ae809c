//! Rust's tasks inside the threads of a C program, with its allocator.

#![no_std]

extern crate alloc;

use alloc::boxed::Box;
use core::alloc::{GlobalAlloc, Layout};

use fermata_guest::{Once, channel, spawn, yield_now};

unsafe extern "C" {
    fn aligned_alloc(align: usize, size: usize) -> *mut u8;
    fn free(block: *mut u8);
}

struct Libc;

// SAFETY: libc's allocator honours the layout, and has a lock.
unsafe impl GlobalAlloc for Libc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { aligned_alloc(layout.align(), layout.size()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        unsafe { free(block) }
    }
}

#[global_allocator]
static ALLOCATOR: Libc = Libc;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}

#[unsafe(no_mangle)]
extern "C" fn sum_with_tasks(_: *mut u8) -> usize {
    static ONCE: Once = Once::new();
    let mut first = 0;
    ONCE.call_once(|| (yield_now(), first = 1).1);
    let (sender, receiver) = channel(2);
    let producers = [sender.clone(), sender]
        .map(|sender| spawn(move || (1..=1000).for_each(|number| sender.send(Box::new(number)).unwrap())));
    let sum = receiver.map(|number| *number).sum::<usize>();
    producers.into_iter().for_each(|producer| producer.join());
    sum + first
}
