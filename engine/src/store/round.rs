//! What the store holds of one round.

use super::readings::Resources;
use super::timeline::Timeline;
use crate::stats::Quotient;
use crate::store::{DdlRecord, Evidence, SoakRecord, StepRecord};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone)]
pub struct Round {
    pub conditions: Conditions,
    /// In the experiment's order of sides.
    pub sides: Vec<Measurement>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conditions {
    /// For the clients' random streams, the same on every side.
    pub seed: u64,
    pub start_order: Vec<usize>,
    /// Which of each side's shuffled programs ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<usize>,
    /// It came after the case had ended, to confirm that the gate is to trip.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confirms: bool,
    /// Among those of a merged run.
    #[serde(skip)]
    pub machine: usize,
    /// That machine is unlike the one of the case's first round, so this round counts only in ratios.
    #[serde(skip)]
    pub is_elsewhere: bool,
    /// The round's wall time beyond the measuring that was asked for: restarts, warm-up, overrun.
    pub overhead_seconds: f64,
    /// CPU seconds while measuring, over the CPUs we may use.
    pub cpu_capacity: f64,
    pub cpu_of_others: f64,
    pub cpu_stolen: f64,
}

/// One side in one round.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub totals: Totals,
    /// See `Latencies::to_bytes`. Empty if the side took no part.
    pub latencies: Vec<u8>,
    /// Left empty when a run is read back, since no report draws on them.
    pub slices: Vec<SliceRecord>,
}

/// Its start within the round in microseconds, its length in nanoseconds, and its successes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SliceRecord(pub u64, pub u64, pub u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub succeeded: u64,
    pub failed: u64,
    pub seconds: f64,
    /// None on an existing server, as is the WAL.
    pub server_cpu_seconds: Option<f64>,
    /// Of our clients' backends, on an existing server whose processes we can see. They vie with the driver for CPUs.
    pub local_backends_cpu_seconds: Option<f64>,
    pub client_cpu_seconds: f64,
    /// For which our own driver's threads were ready to run, but had no CPU.
    pub client_wait_seconds: f64,
    pub wal_bytes: Option<u64>,
    /// For workloads that write.
    pub upkeep: Option<UpkeepRecord>,
    /// Summed over the successes.
    pub latency_seconds: Option<f64>,
    pub retries: u64,
    pub losing_streak: Streak,
    /// Successes above the latency limit.
    pub late: u64,
    pub backlog: Option<Backlog>,
    /// For the commands of all scripts, if they were timed.
    pub commands: Vec<CommandTally>,
    /// For each of a few scripts, without their sleeps. See `Latencies::to_text`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub script_latencies: Vec<String>,
    /// The operations of the side's background load, over seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub background: Option<Quotient>,
    /// Of an unsliced measurement by our own driver.
    pub timeline: Option<Timeline>,
    /// The time of each of a job's runs.
    pub run_seconds: Vec<f64>,
    /// For a cold job: after the worst eviction, the share of test reads that reached a device.
    pub share_on_device: Option<f64>,
    pub evidence: Evidence,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<SoakRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ddl: Option<DdlRecord>,
}

/// What could not be done on time at a fixed rate. Other measurements have none.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    pub skipped: u64,
    /// Begun only after the measurement's end.
    pub overdue: u64,
}

/// Background work that the measurement met, and what it left for later.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UpkeepRecord {
    pub checkpoints: u64,
    pub autovacuums: u64,
    pub dead_rows_left: u64,
    pub wal_bytes_left: Option<u64>,
}

impl Round {
    pub fn is_a_soak(&self) -> bool {
        self.sides.iter().any(|side| side.totals.soak.is_some())
    }

    /// A soak's round is stored while it goes on.
    pub fn is_unfinished(&self) -> bool {
        self.is_a_soak() && self.sides.iter().any(|side| side.totals.latency_seconds.is_none())
    }
}

impl Totals {
    pub fn with_timeline(mut self, timeline: Option<Timeline>) -> Self {
        self.evidence.ends = timeline.as_ref().and_then(Timeline::ends);
        Totals { timeline, ..self }
    }

    /// For a job's next run in the same round.
    pub fn add_run(&mut self, run: Totals) {
        fn sum<T: std::ops::Add<Output = T> + Default>(so_far: Option<T>, more: Option<T>) -> Option<T> {
            more.map(|more| so_far.unwrap_or_default() + more)
        }
        self.succeeded += run.succeeded;
        self.failed += run.failed;
        self.seconds += run.seconds;
        self.client_cpu_seconds += run.client_cpu_seconds;
        self.client_wait_seconds += run.client_wait_seconds;
        self.server_cpu_seconds = sum(self.server_cpu_seconds, run.server_cpu_seconds);
        self.wal_bytes = sum(self.wal_bytes, run.wal_bytes);
        self.latency_seconds = sum(self.latency_seconds, run.latency_seconds);
        self.share_on_device = self.share_on_device.into_iter().chain(run.share_on_device).reduce(f64::min);
        self.background =
            run.background.map(|more| Quotient::total(self.background.into_iter().chain([more])));
        self.run_seconds.extend(run.run_seconds);
        CommandTally::add_each(&mut self.commands, &run.commands);

        let (evidence, more) = (&mut self.evidence, run.evidence);
        evidence.resources =
            evidence.resources.into_iter().chain(more.resources).reduce(Resources::followed_by);
        evidence.backend_cpu_seconds = sum(evidence.backend_cpu_seconds, more.backend_cpu_seconds);
        evidence.transactions = sum(evidence.transactions, more.transactions);
        evidence.course.extend(more.course);
        more.waits.into_iter().for_each(|waits| evidence.waits.get_or_insert_default().add(waits));
    }

    /// What ratios are made of. A fixed rate is the same on all sides, so there it is one over the mean latency.
    pub fn speed(&self) -> Quotient {
        match self.backlog.and(self.latency_seconds) {
            Some(latency) => Quotient::new(self.succeeded as f64, latency),
            None => self.rate(),
        }
    }

    /// Of a soak that is still running or was cut off. Its speed cannot be set against a finished one's.
    pub fn is_a_sketch(&self) -> bool {
        self.soak.is_some() && self.latency_seconds.is_none()
    }

    pub fn skipped(&self) -> u64 {
        self.backlog.map_or(0, |backlog| backlog.skipped)
    }

    pub fn rate(&self) -> Quotient {
        Quotient::new(self.succeeded as f64, self.seconds)
    }
}

/// What came after the last success.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Streak {
    /// Those that lost a race, whether or not they were retried.
    pub tries: u64,
    pub time: Duration,
}

/// One command of a script.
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
