//! What the store holds. Old stores must keep opening, so a new field needs a default.

use crate::builds::BuildInfo;
use crate::experiment::{Experiment, Placement, Schedule};
use crate::host::machine::Machine;
use crate::stats::{Confidence, Estimate, Quotient};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

pub struct Run {
    pub id: String,
    pub header: Header,
    /// Every case was measured to its end.
    pub complete: bool,
    /// Those that were begun, in the experiment's order.
    pub cases: Vec<CaseRecord>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub started: jiff::Timestamp,
    pub pgversus_version: String,
    pub seed: u64,
    pub experiment: Experiment,
    pub machine: Machine,
    /// In the experiment's order.
    pub sides: Vec<SideRecord>,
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SettingRecord {
    pub value: String,
    pub category: String,
    /// By the user, in a side, with `--set` or in a setup file.
    pub chosen: bool,
}

#[derive(Default)]
pub struct CaseRecord {
    pub plan: Option<Plan>,
    pub ending: Option<Ending>,
    /// Wall time, with the pilot and the restarts.
    pub seconds: f64,
    pub rounds: Vec<Round>,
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
    Invalid { cause: String },
}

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
    /// See `Latencies::to_bytes`.
    pub latencies: Vec<u8>,
    /// Left empty when a run is read back, since no report draws on them.
    pub slices: Vec<SliceRecord>,
}

/// Its start within the round in microseconds, its length in nanoseconds, and its successes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SliceRecord(pub u64, pub u64, pub u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub succeeded: u64,
    pub failed: u64,
    pub seconds: f64,
    pub server_cpu_seconds: f64,
    pub client_cpu_seconds: f64,
    pub wal_bytes: u64,
    /// For workloads that write.
    pub upkeep: Option<UpkeepRecord>,
}

/// Background work that the measurement met, and what it left for later.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UpkeepRecord {
    pub checkpoints: u64,
    pub autovacuums: u64,
    pub dead_rows_left: u64,
    pub wal_bytes_left: Option<u64>,
}

impl Totals {
    pub fn rate(&self) -> Quotient {
        Quotient::new(self.succeeded as f64, self.seconds)
    }
}

impl CaseRecord {
    pub fn totals(&self, side: usize) -> impl Iterator<Item = &Totals> {
        self.rounds.iter().map(move |round| &round.sides[side].totals)
    }

    /// One side's value of `measure` over all rounds.
    pub fn value(&self, side: usize, measure: impl Fn(&Totals) -> Quotient) -> Option<f64> {
        Quotient::total(self.totals(side).map(measure)).value()
    }

    /// A side's `measure` over the baseline's. For the baseline itself, which is asked for when it
    /// is the only side, this is its plain value.
    pub fn estimate(&self, side: usize, measure: impl Fn(&Totals) -> Quotient) -> Option<Estimate> {
        let reference = |totals| if side == 0 { Quotient::new(1.0, 1.0) } else { measure(totals) };
        let pairs: Vec<_> = self.totals(0).map(reference).zip(self.totals(side).map(&measure)).collect();
        Estimate::of_totals(&pairs)
    }

    pub fn confidence(&self) -> Confidence {
        match self.ending {
            Some(Ending::Precise) => Confidence::AfterEarlyStop,
            _ => Confidence::Plain,
        }
    }
}
