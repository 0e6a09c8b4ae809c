//! Wall time and the thread's CPU time, read together.

use std::ops::{AddAssign, Sub};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    pub wall: Duration,
    pub cpu: Duration,
}

impl Times {
    pub fn now() -> Self {
        let read = |clock| clock_gettime(clock).try_into().expect("these clocks are never negative");
        Self { wall: read(ClockId::Monotonic), cpu: read(ClockId::ThreadCPUTime) }
    }

    pub fn elapsed(self) -> Self {
        Self::now() - self
    }
}

impl Sub for Times {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { wall: self.wall - other.wall, cpu: self.cpu - other.cpu }
    }
}

impl AddAssign for Times {
    fn add_assign(&mut self, other: Self) {
        self.wall += other.wall;
        self.cpu += other.cpu;
    }
}
