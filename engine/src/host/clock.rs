//! A side's own time. It stands still while the side has to wait for others, so that their turns count in none of
//! its latencies, rates and timeouts.

use memmap2::{MmapOptions, MmapRaw};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::time::ClockId;
use std::fs::File;
use std::io;
use std::ops::{Add, AddAssign, Sub};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

/// In the clock's word. With it, the other bits are the clock's reading. Without it, they are the nanoseconds by which
/// the clock lags the kernel's monotonic one.
const IS_STOPPED: u64 = 1;

/// A reading of one side's clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SideTime(u64);

/// Its clones are the same clock. One thread stops and resumes it.
#[derive(Clone, Debug)]
pub struct SideClock(Arc<ClockMemory>);

/// The clock's word, and one that a server sets once it has found the clock.
type ClockWords = [AtomicU64; 2];

#[derive(Debug)]
enum ClockMemory {
    Private(ClockWords),
    Shared(MmapRaw, File),
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn monotonic() -> u64 {
    // It fails only for a clock that does not exist.
    ClockId::CLOCK_MONOTONIC.now().map_or(0, |now| nanoseconds(now.into()))
}

impl SideClock {
    pub fn start() -> Self {
        SideClock(Arc::new(ClockMemory::Private(ClockWords::default())))
    }

    /// One that other processes can read, by mapping its [file](Self::file).
    pub fn start_shared() -> io::Result<Self> {
        let file = File::from(memfd_create("pgversus-time", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(size_of::<ClockWords>() as u64)?;
        Ok(SideClock(Arc::new(ClockMemory::Shared(MmapOptions::new().map_raw(&file)?, file))))
    }

    pub fn file(&self) -> io::Result<File> {
        match &*self.0 {
            ClockMemory::Private(_) => Err(io::Error::other("the clock is not shared")),
            ClockMemory::Shared(_, file) => file.try_clone(),
        }
    }

    pub fn is_followed(&self) -> bool {
        self.words()[1].load(Acquire) != 0
    }

    fn words(&self) -> &ClockWords {
        match &*self.0 {
            ClockMemory::Private(words) => words,
            // SAFETY: the mapping starts on a page, is long enough, and lives as long as `self`. Any bits are valid.
            ClockMemory::Shared(mapping, _) => unsafe { &*mapping.as_ptr().cast() },
        }
    }

    pub fn now(&self) -> SideTime {
        let word = self.words()[0].load(Acquire);
        SideTime(if word & IS_STOPPED == 0 { monotonic().saturating_sub(word >> 1) } else { word >> 1 })
    }

    /// In nanoseconds, over all its stops. None while it stands.
    pub fn time_lost(&self) -> Option<u64> {
        Some(self.words()[0].load(Acquire)).filter(|word| word & IS_STOPPED == 0).map(|word| word >> 1)
    }

    pub fn stop(&self) {
        self.stop_at(self.now());
    }

    /// Nothing of the side may have read the clock since `time`.
    pub fn stop_at(&self, time: SideTime) {
        self.words()[0].store(time.0 << 1 | IS_STOPPED, Release);
    }

    pub fn resume(&self) {
        if self.time_lost().is_none() {
            self.words()[0].store(monotonic().saturating_sub(self.now().0) << 1, Release);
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
