//! `poll_oneoff`, which is also how a guest sleeps.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use wasmtime_wasi::p1::types::{
    Clockid, Errno, Event, EventFdReadwrite, Eventrwflags, Eventtype, Fd, Subclockflags, Subscription,
    SubscriptionClock, SubscriptionU,
};
use wasmtime_wasi::runtime::with_ambient_tokio_runtime;
use wiggle::{GuestMemory, GuestPtr};

use super::descriptors::Origin;
use super::{Outcome, Wasi};
use crate::host::tasks::Tasks;

/// As many as fit into a memory of a few megabytes. Each costs the host an allocation.
const MOST_SUBSCRIPTIONS: u32 = 1 << 16;

type Readiness = Pin<Box<dyn Future<Output = ()> + Send>>;

impl Wasi {
    /// The future gives at least one event, unless it ends because a task can be woken.
    pub(super) fn poll(
        &mut self,
        memory: &GuestMemory,
        subscriptions: GuestPtr<[Subscription]>,
        tasks: Option<Arc<Tasks>>,
        is_snapshot_due: bool,
    ) -> Outcome<impl Future<Output = Vec<Event>> + use<>> {
        if !(1..=MOST_SUBSCRIPTIONS).contains(&subscriptions.len()) {
            return Err(Errno::Inval.into());
        }
        let began = Arc::new(self.repeated_poll.take().map_or_else(|| self.now(Clockid::Monotonic), Ok)?);
        self.poll_began = Arc::downgrade(&began);
        let mut awaited = Vec::new();
        for subscription in subscriptions.iter() {
            let Subscription { userdata, u } = memory.read(subscription?)?;
            let (type_, readiness) = match u {
                SubscriptionU::Clock(clock) => (Eventtype::Clock, self.timer(&clock, *began)?),
                SubscriptionU::FdRead(read) => (Eventtype::FdRead, self.readiness(read.file_descriptor, false)?),
                SubscriptionU::FdWrite(write) => (Eventtype::FdWrite, self.readiness(write.file_descriptor, true)?),
            };
            let fd_readwrite =
                EventFdReadwrite { nbytes: (type_ != Eventtype::Clock).into(), flags: Eventrwflags::empty() };
            awaited.push((readiness, Event { userdata, error: Errno::Success, type_, fd_readwrite }));
        }
        Ok(std::future::poll_fn(move |context| {
            let _held = &began;
            let ready = awaited
                .iter_mut()
                .filter_map(|(readiness, event)| readiness.as_mut().poll(context).is_ready().then(|| event.clone()));
            let events: Vec<_> = ready.collect();
            let has_due_task = tasks.as_ref().is_some_and(|tasks| tasks.poll_due(context, is_snapshot_due).is_ready());
            if has_due_task || !events.is_empty() { Poll::Ready(events) } else { Poll::Pending }
        }))
    }

    fn timer(&mut self, clock: &SubscriptionClock, began: u64) -> Outcome<Readiness> {
        let (id, deadline) = match clock.id {
            Clockid::ProcessCputimeId | Clockid::ThreadCputimeId => return Err(Errno::Inval.into()),
            id if clock.flags.contains(Subclockflags::SUBSCRIPTION_CLOCK_ABSTIME) => (id, clock.timeout),
            _ => (Clockid::Monotonic, began.saturating_add(clock.timeout)),
        };
        Ok(match deadline.saturating_sub(self.now(id)?) {
            // A guest that polls in a loop must let the runtime get on. The first yield only ends the driver's trial poll.
            0 => Box::pin(async {
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
            }),
            left => Box::pin(with_ambient_tokio_runtime(|| tokio::time::sleep(Duration::from_nanos(left)))),
        })
    }

    fn readiness(&mut self, fd: Fd, writes: bool) -> Outcome<Readiness> {
        Ok(match (self.descriptor(fd.into())?.origin.clone(), writes) {
            (Origin::Stream(0), false) => Box::pin(self.streams.input.clone().ready()),
            (Origin::Stream(stream @ 1..), true) => {
                Box::pin(self.streams.outputs[usize::from(stream) - 1].clone().ready())
            }
            (Origin::Opened(_), _) => Box::pin(async {}),
            _ => return Err(Errno::Badf.into()),
        })
    }
}
