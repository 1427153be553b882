//! Load that goes on until another thread ends it, and tells that thread how far it has come.

use super::slice::{Slice, SliceEnd};
use super::{Abort, Clients, Extent, Fault, Operation, OperationOutcome, Tally, Witness};
use crate::host::clock::SideClock;
use crate::script::Random;
use crate::store::Timeline;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const FINEST_STEP: Duration = Duration::from_millis(100);
/// At a fixed rate, an operation that begins this late was not served on time.
const OVERDUE: Duration = Duration::from_secs(1);

pub struct ContinuousLoad {
    slice: Arc<Slice>,
    operations: AtomicU64,
}

pub struct LoadOutcome {
    pub tally: Tally,
    pub timeline: Timeline,
    /// What ended it, unless that was [`ContinuousLoad::end`] or the one operation.
    pub abort: Option<Abort>,
}

/// Counts only what has ended, since the operations in flight are cancelled.
struct Counter<'a> {
    operations: &'a AtomicU64,
    timeline: Timeline,
    latency: Duration,
    overdue: u64,
}

impl Witness for Counter<'_> {
    fn operation(&mut self, operation: &Operation, _: &mut Random) {
        if operation.outcome == OperationOutcome::Succeeded {
            self.operations.fetch_add(1, Relaxed);
            self.timeline.count(operation.ended, 1);
            self.latency += operation.latency;
            self.overdue += u64::from(operation.lag > OVERDUE);
        }
    }
}

impl ContinuousLoad {
    /// With `once`, it also ends after one operation.
    pub fn begin(clients: usize, once: bool, clock: &SideClock) -> Self {
        let extent = Extent::Operations(if once { 1 } else { u64::MAX });
        ContinuousLoad {
            slice: Arc::new(Slice::new(extent, SliceEnd::Together, clients, clock.now())),
            operations: AtomicU64::new(0),
        }
    }

    pub fn operations(&self) -> u64 {
        self.operations.load(Relaxed)
    }

    /// What is running is cancelled, within a few tenths of a second.
    pub fn end(&self) {
        self.slice.has_failed.store(true, Relaxed);
    }

    pub fn keep(&self, clients: &mut Clients, threads: usize) -> LoadOutcome {
        let blank = |_| Counter {
            operations: &self.operations,
            timeline: Timeline::open_ended(FINEST_STEP),
            latency: Duration::ZERO,
            overdue: 0,
        };
        let mut counters = Vec::from_iter((0..threads).map(blank));
        let (tally, trouble) = match clients.run_on_new_threads(&self.slice, &mut counters) {
            Ok(tally) => (tally, None),
            Err(abort) => {
                (*abort.so_far, Some(abort).filter(|abort| !matches!(abort.fault, Fault::Elsewhere)))
            }
        };
        let tally = Tally {
            succeeded: self.operations(),
            latency: counters.iter().map(|counter| counter.latency).sum(),
            overdue: counters.iter().map(|counter| counter.overdue).sum(),
            ..tally
        };
        let timeline = counters
            .into_iter()
            .map(|counter| counter.timeline)
            .fold(Timeline::open_ended(FINEST_STEP), Timeline::merged);
        LoadOutcome { tally, timeline, abort: trouble }
    }
}
