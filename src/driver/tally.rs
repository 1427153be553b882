//! What the driver counts, and how a caller can see each operation.

use super::Abort;
use crate::script::Random;
use crate::wire::{Conflict, ServerError};
use serde::{Deserialize, Serialize};
use std::ops::AddAssign;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed(Conflict),
    /// At a fixed rate, it was already too late to begin.
    Skipped,
}

/// One pass through a script, with its retries.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub client: usize,
    /// The client's count, from 1.
    pub number: u64,
    pub script: usize,
    pub outcome: Outcome,
    /// From the scheduled start.
    pub latency: Duration,
    /// From the scheduled start to the real one.
    pub lag: Duration,
    pub retries: u32,
    /// Since the slice began.
    pub ended: Duration,
}

/// One thread's onlooker. It runs inside the event loop, so it must be quick.
pub trait Witness: Send {
    /// `sampling` is the stream that pgbench keeps for choosing which operations to log.
    fn operation(&mut self, _operation: &Operation, _sampling: &mut Random) {}

    fn conflict(&mut self, _client: usize, _error: &ServerError, _will_retry: bool) {}

    /// Ok lets the other clients go on.
    fn abort(&mut self, _client: usize, abort: Abort) -> Result<(), Abort> {
        Err(abort)
    }
}

/// What a slice achieved.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub succeeded: u64,
    pub failed: u64,
    /// At a fixed rate: too late for the latency limit, or still waiting when the slice gave up.
    pub skipped: u64,
    /// At a fixed rate: begun only after the slice's end.
    pub overdue: u64,
    /// Successes above the latency limit.
    pub late: u64,
    pub retries: u64,
    /// Summed over the successes.
    pub latency: Duration,
    /// From the start to each client's last completion, summed over the clients.
    pub client_time: Duration,
    /// Opening and closing a connection for each operation.
    pub connecting: Duration,
    pub driver_cpu: Duration,
    /// Ready to run, but without a CPU. Like the last, it is summed over the threads.
    pub driver_wait: Duration,
    pub losing_streak: Streak,
}

/// What came after the last success. It is part of the store's format.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Streak {
    /// Those that lost a race, whether or not they were retried.
    pub tries: u64,
    pub time: Duration,
}

impl Tally {
    /// The mean over the clients. One client's stall must not be billed to all of them.
    pub fn time(&self, clients: usize) -> Duration {
        self.client_time / clients as u32
    }

    pub fn attempted(&self) -> u64 {
        self.succeeded + self.failed
    }

    /// With what another thread did at the same time.
    pub(super) fn beside(mut self, other: Tally) -> Tally {
        let (own, its) = (self.losing_streak, other.losing_streak);
        self += other;
        Tally { losing_streak: Streak { tries: own.tries + its.tries, time: own.time.min(its.time) }, ..self }
    }
}

/// Adds a later slice.
impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.succeeded += other.succeeded;
        self.failed += other.failed;
        self.skipped += other.skipped;
        self.overdue += other.overdue;
        self.late += other.late;
        self.retries += other.retries;
        self.latency += other.latency;
        self.client_time += other.client_time;
        self.connecting += other.connecting;
        self.driver_cpu += other.driver_cpu;
        self.driver_wait += other.driver_wait;
        if other.succeeded > 0 {
            self.losing_streak = Streak::default();
        }
        self.losing_streak.tries += other.losing_streak.tries;
        self.losing_streak.time += other.losing_streak.time;
    }
}

/// One command of a script. It is part of the store's format.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CommandTally {
    /// Those that ended without an error, and their time.
    pub runs: u64,
    pub seconds: f64,
    pub failures: u64,
    pub retries: u64,
}

impl CommandTally {
    pub fn mean_seconds(&self) -> Option<f64> {
        (self.runs > 0).then(|| self.seconds / self.runs as f64)
    }

    /// Adds `more` to `all`, place by place.
    pub fn add_each(all: &mut Vec<CommandTally>, more: &[CommandTally]) {
        all.resize(all.len().max(more.len()), CommandTally::default());
        for (sum, one) in all.iter_mut().zip(more) {
            sum.runs += one.runs;
            sum.seconds += one.seconds;
            sum.failures += one.failures;
            sum.retries += one.retries;
        }
    }
}
