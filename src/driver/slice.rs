//! One stretch of load, and the rule that ends it. All threads share it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long a slice is.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Time(Duration),
    /// For each client.
    Operations(u64),
}

/// An operation in flight at the deadline is always finished and billed. What the others do differs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// They keep going until the last of those ends, or a slow operation would be timed without its
    /// usual company. At a fixed rate, what was due is still served, for as long again at most: a
    /// backlog that is dropped would flatter the slower side.
    Together,
    /// They stop, as in pgbench.
    EachAlone,
}

pub(super) struct Slice {
    pub began: Instant,
    pub extent: Extent,
    pub ending: Ending,
    pub deadline: Option<Instant>,
    /// Clients that have yet to finish an operation after the deadline.
    unfinished: AtomicUsize,
    aborted: AtomicBool,
}

impl Slice {
    pub fn new(extent: Extent, ending: Ending, clients: usize) -> Self {
        let began = Instant::now();
        Slice {
            began,
            extent,
            ending,
            deadline: if let Extent::Time(length) = extent { Some(began + length) } else { None },
            unfinished: AtomicUsize::new(clients),
            aborted: AtomicBool::new(false),
        }
    }

    /// Whether a client has done its share.
    pub fn is_due(&self, operations: u64, now: Instant) -> bool {
        match self.extent {
            Extent::Time(_) => self.deadline.is_some_and(|deadline| now >= deadline),
            Extent::Operations(count) => operations >= count,
        }
    }

    /// When a backlog is no longer served.
    pub fn last_start(&self) -> Option<Instant> {
        let deadline = self.deadline?;
        Some(if self.ending == Ending::Together { deadline + (deadline - self.began) } else { deadline })
    }

    pub fn note_client_done(&self) {
        self.unfinished.fetch_sub(1, Relaxed);
    }

    pub fn wants_company(&self) -> bool {
        self.ending == Ending::Together && self.unfinished.load(Relaxed) > 0
    }

    /// Returns whether this is the first call.
    pub fn abort(&self) -> bool {
        !self.aborted.swap(true, Relaxed)
    }

    pub fn is_aborted(&self) -> bool {
        self.aborted.load(Relaxed)
    }
}
