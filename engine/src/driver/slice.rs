//! One stretch of load, and the rule that ends it. All threads share it.

use crate::host::clock::SideTime;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

/// How long a slice is.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Time(Duration),
    /// For each client.
    Operations(u64),
}

/// An operation in flight at the deadline is always finished and billed. What the others do differs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SliceEnd {
    /// They keep going until the last of those ends, or a slow operation would be timed without its
    /// usual company. At a fixed rate, what was due is still served, for as long again at most: a
    /// backlog that is dropped would flatter the slower side.
    Together,
    /// They stop, as in pgbench.
    EachAlone,
}

pub(super) struct Slice {
    pub began: SideTime,
    pub extent: Extent,
    pub end: SliceEnd,
    pub deadline: Option<SideTime>,
    /// Clients that have yet to finish an operation after the deadline.
    unfinished: AtomicUsize,
    pub has_failed: AtomicBool,
}

impl Slice {
    pub fn new(extent: Extent, end: SliceEnd, clients: usize, began: SideTime) -> Self {
        Slice {
            began,
            extent,
            end,
            deadline: if let Extent::Time(length) = extent { Some(began + length) } else { None },
            unfinished: AtomicUsize::new(clients),
            has_failed: AtomicBool::new(false),
        }
    }

    /// Whether a client has done its share.
    pub fn is_due(&self, operations: u64, now: SideTime) -> bool {
        match self.extent {
            Extent::Time(_) => self.deadline.is_some_and(|deadline| now >= deadline),
            Extent::Operations(count) => operations >= count,
        }
    }

    /// When a backlog is no longer served.
    pub fn last_start(&self) -> Option<SideTime> {
        let deadline = self.deadline?;
        Some(if self.end == SliceEnd::Together { deadline + (deadline - self.began) } else { deadline })
    }

    pub fn note_client_done(&self) {
        self.unfinished.fetch_sub(1, Relaxed);
    }

    pub fn wants_company(&self) -> bool {
        self.end == SliceEnd::Together && self.unfinished.load(Relaxed) > 0
    }
}
