//! What the driver counts.

use crate::store::{Backlog, Streak, Totals};
use std::ops::AddAssign;
use std::time::Duration;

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

impl Tally {
    /// The mean over the clients. One client's stall must not be billed to all of them.
    pub fn time(&self, clients: usize) -> Duration {
        self.client_time / clients as u32
    }

    /// What the driver alone can tell.
    pub fn totals(&self, clients: usize, at_fixed_rate: bool) -> Totals {
        Totals {
            succeeded: self.succeeded,
            failed: self.failed,
            seconds: self.time(clients).as_secs_f64(),
            client_cpu_seconds: self.driver_cpu.as_secs_f64(),
            client_wait_seconds: self.driver_wait.as_secs_f64(),
            losing_streak: self.losing_streak,
            latency_seconds: Some(self.latency.as_secs_f64()),
            retries: self.retries,
            late: self.late,
            backlog: at_fixed_rate.then_some(Backlog { skipped: self.skipped, overdue: self.overdue }),
            ..Totals::default()
        }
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
