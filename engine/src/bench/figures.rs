//! The sums that pgbench keeps for a script, a progress line or an interval of its log.

use crate::driver::{Operation, OperationOutcome};
use crate::wire::Conflict;
use std::ops::AddAssign;
use std::time::Duration;

/// Of times, in microseconds.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    count: u64,
    pub sum: f64,
    pub squares: f64,
    pub min: f64,
    pub max: f64,
}

impl Moments {
    fn of(time: Duration) -> Self {
        let micros = time.as_secs_f64() * 1e6;
        Moments { count: 1, sum: micros, squares: micros * micros, min: micros, max: micros }
    }

    pub fn mean_ms(&self) -> f64 {
        self.sum / self.count.max(1) as f64 / 1e3
    }

    pub fn deviation_ms(&self) -> f64 {
        (self.squares / self.count.max(1) as f64 / 1e6 - self.mean_ms().powi(2)).max(0.0).sqrt()
    }
}

impl AddAssign for Moments {
    fn add_assign(&mut self, other: Moments) {
        if other.count > 0 {
            self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
            self.max = self.max.max(other.max);
            self.count += other.count;
            self.sum += other.sum;
            self.squares += other.squares;
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct BenchFigures {
    pub skipped: u64,
    pub serialization_failures: u64,
    pub deadlocks: u64,
    pub retried: u64,
    pub retries: u64,
    /// Both are of the successes.
    pub latency: Moments,
    pub lag: Moments,
}

impl BenchFigures {
    pub fn record(&mut self, operation: &Operation) {
        self.retried += u64::from(operation.retries > 0);
        self.retries += u64::from(operation.retries);
        match operation.outcome {
            OperationOutcome::Succeeded => {
                self.latency += Moments::of(operation.latency);
                self.lag += Moments::of(operation.lag);
            }
            OperationOutcome::Failed(Conflict::Serialization | Conflict::Violation) => {
                self.serialization_failures += 1
            }
            OperationOutcome::Failed(Conflict::Deadlock) => self.deadlocks += 1,
            OperationOutcome::Skipped => self.skipped += 1,
        }
    }

    pub fn succeeded(&self) -> u64 {
        self.latency.count
    }

    pub fn failed(&self) -> u64 {
        self.serialization_failures + self.deadlocks
    }

    pub fn all(&self) -> u64 {
        self.succeeded() + self.failed() + self.skipped
    }

    pub fn total(parts: impl IntoIterator<Item = BenchFigures>) -> BenchFigures {
        parts.into_iter().fold(BenchFigures::default(), |mut sum, part| {
            sum.skipped += part.skipped;
            sum.serialization_failures += part.serialization_failures;
            sum.deadlocks += part.deadlocks;
            sum.retried += part.retried;
            sum.retries += part.retries;
            sum.latency += part.latency;
            sum.lag += part.lag;
            sum
        })
    }
}
