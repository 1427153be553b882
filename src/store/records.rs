//! What the store holds. Old stores must keep opening, so a new field needs a default.

use super::{DdlRecord, Evidence, Examination, Merged, SoakRecord, StepRecord, Watch};
use crate::builds::BuildInfo;
use crate::driver::{CommandTally, Streak, Tally, Timeline};
use crate::experiment::{Experiment, Placement, Schedule, description};
use crate::host::machine::Machine;
use crate::server::{Restored, Sizes};
use crate::stats::Quotient;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub struct Run {
    pub id: String,
    pub header: Header,
    /// Every case was measured to its end.
    pub complete: bool,
    /// In the experiment's order, up to the last that was begun. They need not be measured in that order.
    pub cases: Vec<CaseRecord>,
    /// Set if it surveyed a live database's catalogs. It then has no cases.
    pub watch: Option<Watch>,
    /// Set if it is joined from shares.
    pub merged: Option<Merged>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub started: jiff::Timestamp,
    pub pgversus_version: String,
    pub seed: u64,
    #[serde(deserialize_with = "Experiment::read_without_passwords")]
    pub experiment: Experiment,
    pub machine: Machine,
    /// In the experiment's order.
    pub sides: Vec<SideRecord>,
    /// The version of the pgbench that made the load, if one did.
    #[serde(default)]
    pub pgbench_version: Option<String>,
    /// Its servers have not run yet, so `sides` are blank.
    #[serde(default)]
    pub is_preparing: bool,
    /// Where setups and commands find their files.
    #[serde(default)]
    pub folder: Option<PathBuf>,
    /// Tells it from other runs in any store.
    #[serde(default)]
    pub token: u64,
    /// Some server of ours tried to connect to another.
    #[serde(default)]
    pub network_refused: bool,
}

impl Header {
    /// For a run that begins now, here.
    pub fn new(experiment: &Experiment, seed: u64) -> Result<Self> {
        Ok(Header {
            started: jiff::Timestamp::now(),
            pgversus_version: env!("CARGO_PKG_VERSION").to_owned(),
            seed,
            experiment: experiment.without_passwords(),
            machine: Machine::describe()?,
            sides: vec![SideRecord::default(); experiment.sides.len()],
            pgbench_version: None,
            is_preparing: true,
            folder: std::env::current_dir().ok().filter(|folder| folder.to_str().is_some()),
            token: rand::random(),
            network_refused: false,
        })
    }

    /// The experiment's file, with the exact builds and the seed. None for a run from before experiments had files.
    pub fn pinned_file(&self) -> Result<Option<String>> {
        let sides = self.experiment.sides.iter().zip(&self.sides);
        let builds = Vec::from_iter(sides.map(|(side, record)| record.build.exact(&side.build)));
        self.experiment.file.as_ref().map(|file| description::pinned(file, &builds, self.seed)).transpose()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SideRecord {
    pub build: BuildInfo,
    /// What `version()` returns.
    pub banner: String,
    pub settings: BTreeMap<String, SettingRecord>,
    /// Settings that the user chose and the server took, but that can do nothing; each with the reason.
    pub inert: BTreeMap<String, String>,
    pub database_bytes: u64,
    /// None for a server that we started.
    #[serde(default)]
    pub existing: Option<ExistingRecord>,
    /// Set if its data came from a dump.
    #[serde(default)]
    pub restored: Option<Restored>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExistingRecord {
    /// The same for sides on one running server.
    pub instance: String,
    /// "session" or "transaction", behind a pooler.
    pub pool_mode: Option<String>,
    pub over_tcp: bool,
    pub encrypted: bool,
    /// In place, the tables that the scripts name.
    pub table_bytes: BTreeMap<String, u64>,
    /// It is reached without a network, so its work is among this machine's.
    pub on_this_machine: bool,
    /// Behind a pooler, some workload needed statements to make its settings.
    pub sends_settings: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SettingRecord {
    pub value: String,
    pub category: String,
    /// By the user, in a side, with `--set` or in a setup file.
    pub chosen: bool,
}

#[derive(Clone, Default)]
pub struct CaseRecord {
    pub plan: Option<Plan>,
    pub ending: Option<Ending>,
    /// Wall time, with the pilot and the restarts.
    pub seconds: f64,
    pub rounds: Vec<Round>,
    /// A side that is here takes no part in later rounds, and has empty measurements in them.
    pub dropouts: Vec<Dropout>,
    /// For each side. Early stores have only the header's.
    pub sizes: Vec<Sizes>,
    /// For each side, once the case has ended.
    pub examinations: Vec<Examination>,
    /// What made it invalid before it was resumed.
    pub setbacks: Vec<String>,
}

/// A side on which a statement was cancelled for taking too long, or a query failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dropout {
    pub side: usize,
    /// It did not time out, so its speed means nothing.
    #[serde(default)]
    pub failed: bool,
    pub cause: String,
    /// Its speed since it started, had the statement ended just then. The truth is lower.
    pub speed: f64,
    /// Each side's speed over the same draws. None for those that dropped out too.
    pub rivals: Vec<Option<f64>>,
}

/// What the pilot decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub schedule: Schedule,
    pub placement: Placement,
    pub writes: bool,
    /// For each side, after each start.
    pub warm_up: Duration,
    /// The servers had not settled when the time for warming up ran out.
    pub warm_up_cut_short: bool,
    pub slice: Duration,
    /// For each side, if slices end after a count of operations. `slice` is then their usual length.
    pub operations_per_slice: Option<Vec<u64>>,
    /// Of a job, for each side in each round.
    #[serde(default)]
    pub runs: Option<u64>,
    /// For each side, in each round.
    pub measuring: Duration,
    pub budget: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Precise,
    BudgetSpent,
    RoundsDone,
    /// No two sides were left to compare.
    #[serde(rename = "timed-out")]
    DroppedOut,
    Invalid {
        cause: String,
    },
}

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

impl Plan {
    pub fn runs(&self) -> u64 {
        self.runs.unwrap_or(1)
    }
}

impl Totals {
    /// What the driver alone can tell.
    pub fn of(tally: &Tally, clients: usize, at_fixed_rate: bool) -> Self {
        Totals {
            succeeded: tally.succeeded,
            failed: tally.failed,
            seconds: tally.time(clients).as_secs_f64(),
            client_cpu_seconds: tally.driver_cpu.as_secs_f64(),
            client_wait_seconds: tally.driver_wait.as_secs_f64(),
            losing_streak: tally.losing_streak,
            latency_seconds: Some(tally.latency.as_secs_f64()),
            retries: tally.retries,
            late: tally.late,
            backlog: at_fixed_rate.then_some(Backlog { skipped: tally.skipped, overdue: tally.overdue }),
            ..Totals::default()
        }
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

impl CaseRecord {
    pub fn is_begun(&self) -> bool {
        self.plan.is_some() || self.ending.is_some() || !self.dropouts.is_empty()
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self.ending, Some(Ending::Invalid { .. }))
    }

    /// For a case that is tried again. The trouble may have been a full disk or a kill, and stays on record in case it was not.
    pub fn reopen_if_invalid(&mut self) {
        if let Some(Ending::Invalid { cause }) =
            self.ending.take_if(|it| matches!(it, Ending::Invalid { .. }))
        {
            self.dropouts.retain(|dropout| dropout.rivals.iter().any(Option::is_some));
            self.setbacks.push(cause);
        }
    }

    pub fn is_a_soak(&self) -> bool {
        self.rounds.iter().flat_map(|round| &round.sides).any(|side| side.totals.soak.is_some())
    }

    pub fn dropout(&self, side: usize) -> Option<&Dropout> {
        self.dropouts.iter().find(|dropout| dropout.side == side)
    }
}
