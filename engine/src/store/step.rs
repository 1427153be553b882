//! What the store holds of one step of the Insert Benchmark, beside what every workload has.

use super::statement_shape::Shape;
use super::timeline::Timeline;
use crate::experiment::insert_benchmark::StatementKind;
use crate::stats::Quotient;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Of one side in one round.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRecord {
    /// Until the last statement was answered.
    pub seconds: f64,
    pub kinds: BTreeMap<StatementKind, KindRecord>,
    /// In a query step: the rows a second that all clients together were to insert, and those that they did.
    pub target_rate: Option<u64>,
    pub rows_inserted: Option<Timeline>,
    pub sizes: StepSizes,
    /// At the step's end, in the order of its specimens.
    pub plans: Vec<Shape>,
}

/// The statements of one kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KindRecord {
    pub statements: u64,
    pub rows: u64,
    pub seconds: f64,
    /// Of their backends. None on an existing server.
    pub cpu_seconds: Option<f64>,
    /// See `Latencies::to_text`.
    pub latencies: String,
}

/// In bytes, after the step.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepSizes {
    pub tables: u64,
    pub indexes: u64,
    /// None on an existing server, as is the next.
    pub database: Option<u64>,
    /// With the WAL and any tablespace.
    pub data_directory: Option<u64>,
}

impl StepRecord {
    /// Rows inserted over seconds, in a query step.
    ///
    /// The limiter begins with a second's sleep. That second is left out if the writes were late, or a short
    /// step would fail for the time of its last burst, which no server can avoid.
    pub fn write_rate(&self) -> Option<Quotient> {
        let rows = self.kinds.get(&StatementKind::Insert)?.rows as f64;
        Some(Quotient::new(rows, (rows / self.target_rate? as f64).max(self.seconds - 1.0)))
    }
}
