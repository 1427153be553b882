//! A side's own time. It stands still while the side has to wait for others, so that their turns count in none of
//! its latencies, rates and timeouts.

use std::ops::{Add, AddAssign, Sub};
use std::sync::Arc;
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use std::time::{Duration, Instant};

const RUNNING: u64 = u64::MAX;

/// A reading of one side's clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SideTime(u64);

/// Its clones are the same clock. One thread stops and resumes it.
#[derive(Clone)]
pub struct SideClock {
    origin: Instant,
    stops: Arc<Stops>,
}

struct Stops {
    nanoseconds_lost: AtomicU64,
    stopped_at: AtomicU64,
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl SideClock {
    pub fn start() -> Self {
        let stops = Stops { nanoseconds_lost: AtomicU64::new(0), stopped_at: AtomicU64::new(RUNNING) };
        SideClock { origin: Instant::now(), stops: Arc::new(stops) }
    }

    pub fn now(&self) -> SideTime {
        SideTime(match self.stops.stopped_at.load(Acquire) {
            RUNNING => nanoseconds(self.origin.elapsed()) - self.stops.nanoseconds_lost.load(Relaxed),
            stopped_at => stopped_at,
        })
    }

    /// In nanoseconds, over all its stops. None while it stands.
    pub fn time_lost(&self) -> Option<u64> {
        (self.stops.stopped_at.load(Acquire) == RUNNING).then(|| self.stops.nanoseconds_lost.load(Relaxed))
    }

    pub fn stop(&self) {
        self.stops.stopped_at.store(self.now().0, Relaxed);
    }

    pub fn resume(&self) {
        let stopped_at = self.stops.stopped_at.load(Relaxed);
        if stopped_at != RUNNING {
            self.stops.nanoseconds_lost.store(nanoseconds(self.origin.elapsed()) - stopped_at, Relaxed);
            self.stops.stopped_at.store(RUNNING, Release);
        }
    }
}

impl SideTime {
    pub const NEVER: SideTime = SideTime(u64::MAX);
}

impl Add<Duration> for SideTime {
    type Output = SideTime;

    fn add(self, time: Duration) -> SideTime {
        SideTime(self.0.saturating_add(nanoseconds(time)))
    }
}

impl AddAssign<Duration> for SideTime {
    fn add_assign(&mut self, time: Duration) {
        *self = *self + time;
    }
}

impl Sub for SideTime {
    type Output = Duration;

    /// Zero if `earlier` is the later one.
    fn sub(self, earlier: SideTime) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
