//! Bounded channels with any number of senders and receivers.

use alloc::collections::VecDeque;
use alloc::rc::Rc;
use core::cell::{Cell, RefCell};
use core::fmt;

use crate::scheduler::{Signal, held};

const SENDING: &core::ffi::CStr = c"to send to the channel at ";

/// Makes a channel that holds up to `capacity` values. With 0, a send waits until its value is received.
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let channel = Rc::new(Channel {
        capacity,
        queue: RefCell::default(),
        received: Cell::new(0),
        senders: Cell::new(1),
        receivers: Cell::new(1),
        has_value: Signal::default(),
        has_room: Signal::default(),
        handed_over: Signal::default(),
    });
    (Sender(Rc::clone(&channel)), Receiver(channel))
}

/// The sending end. The channel closes when the last clone is dropped.
pub struct Sender<T>(Rc<Channel<T>>);

/// The receiving end, which is also an iterator. Each value goes to one clone.
pub struct Receiver<T>(Rc<Channel<T>>);

/// Every receiver was dropped. This holds the value that could not be sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendError<T>(pub T);

struct Channel<T> {
    capacity: usize,
    /// With capacity 0, it holds the one value that is being handed over.
    queue: RefCell<VecDeque<T>>,
    received: Cell<u64>,
    senders: Cell<usize>,
    receivers: Cell<usize>,
    has_value: Signal,
    has_room: Signal,
    handed_over: Signal,
}

impl<T> Sender<T> {
    /// Waits for room, and sends a value.
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        let channel = &*self.0;
        while channel.receivers.get() > 0 && channel.queue.borrow().len() >= channel.capacity.max(1) {
            channel.has_room.wait(SENDING, Rc::as_ptr(&self.0).cast());
        }
        if channel.receivers.get() == 0 {
            return Err(SendError(value));
        }
        held(|| channel.queue.borrow_mut().push_back(value));
        channel.has_value.wake(1);

        let received = channel.received.get();
        while channel.capacity == 0 && channel.received.get() == received {
            if channel.receivers.get() == 0 {
                return channel.queue.borrow_mut().pop_back().map_or(Ok(()), |value| Err(SendError(value)));
            }
            channel.handed_over.wait(SENDING, Rc::as_ptr(&self.0).cast());
        }
        Ok(())
    }
}

impl<T> Receiver<T> {
    /// Waits for a value. Returns `None` once every sender is dropped and the channel is drained.
    pub fn recv(&self) -> Option<T> {
        loop {
            let value = self.try_recv();
            if value.is_some() || self.0.senders.get() == 0 {
                return value;
            }
            self.0.has_value.wait(c"to receive from the channel at ", Rc::as_ptr(&self.0).cast());
        }
    }

    /// Takes a value if one is waiting.
    pub fn try_recv(&self) -> Option<T> {
        let channel = &*self.0;
        let value = channel.queue.borrow_mut().pop_front()?;
        channel.received.set(channel.received.get() + 1);
        channel.has_room.wake(1);
        channel.handed_over.wake(1);
        Some(value)
    }
}

impl<T> Iterator for Receiver<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.recv()
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.senders.set(self.0.senders.get() + 1);
        Self(Rc::clone(&self.0))
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        self.0.receivers.set(self.0.receivers.get() + 1);
        Self(Rc::clone(&self.0))
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        if self.0.senders.replace(self.0.senders.get() - 1) == 1 {
            self.0.has_value.wake(u32::MAX);
        }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        if self.0.receivers.replace(self.0.receivers.get() - 1) == 1 {
            self.0.has_room.wake(u32::MAX);
            self.0.handed_over.wake(1);
            // A queued value may hold a sender that some task waits on. One being handed over goes back instead.
            if self.0.capacity > 0 {
                drop(self.0.queue.take());
            }
        }
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("SendError").finish_non_exhaustive()
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("every receiver of the channel was dropped")
    }
}

impl<T> core::error::Error for SendError<T> {}
