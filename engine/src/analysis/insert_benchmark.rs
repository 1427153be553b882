//! What a step of the Insert Benchmark has beyond other cases: kinds of statement, a write rate, and marks.

use crate::experiment::insert_benchmark::{SLA, StatementKind};
use crate::stats::Quotient;
use crate::store::{CaseRecord, KindRecord, Latencies};
use anyhow::Result;

pub const KIND_PERCENTILES: [f64; 5] = [50.0, 90.0, 99.0, 99.9, 100.0];

/// One side's statements of one kind, over all rounds. Times are in microseconds for each.
pub struct KindFigures {
    pub kind: StatementKind,
    /// In one round, as are the rows.
    pub statements: f64,
    pub rows: f64,
    pub mean: f64,
    /// None where there were too few statements to tell.
    pub percentiles: [Option<f64>; KIND_PERCENTILES.len()],
    pub server_cpu: Option<f64>,
}

/// The writes of a query step, in rows a second.
#[derive(Clone, Copy)]
pub struct WriteRate {
    pub achieved: f64,
    pub target: f64,
}

impl WriteRate {
    /// None for other cases.
    pub fn of(record: &CaseRecord, side: usize) -> Option<Self> {
        let steps = || record.totals(side).filter_map(|totals| totals.step.as_ref());
        let achieved = Quotient::total(steps().filter_map(|step| step.write_rate())).value()?;
        Some(WriteRate { achieved, target: steps().next()?.target_rate? as f64 })
    }

    pub fn meet_the_sla(self) -> bool {
        self.achieved.round() >= (SLA * self.target).round()
    }
}

/// For a ratio of at most 0.95 or at least 1.05, to two decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeMark {
    pub is_gain: bool,
    /// The verdict agrees, and the whole interval lies that far out.
    pub is_supported: bool,
}

pub(super) fn kinds(record: &CaseRecord, side: usize) -> Result<Vec<KindFigures>> {
    let mut all = Vec::new();
    for kind in StatementKind::ALL {
        let rounds =
            Vec::from_iter(record.totals(side).filter_map(|totals| totals.step.as_ref()?.kinds.get(&kind)));
        if rounds.is_empty() {
            continue;
        }
        let mut latencies = Latencies::new()?;
        rounds.iter().try_for_each(|round| latencies.add(&Latencies::from_text(&round.latencies)?))?;
        let sum = |part: fn(&KindRecord) -> f64| rounds.iter().copied().map(part).sum::<f64>();
        let statements = sum(|round| round.statements as f64);
        let cpu: Option<f64> = rounds.iter().map(|round| round.cpu_seconds).sum();
        all.push(KindFigures {
            kind,
            statements: statements / rounds.len() as f64,
            rows: sum(|round| round.rows as f64) / rounds.len() as f64,
            mean: sum(|round| round.seconds) * 1e6 / statements,
            percentiles: KIND_PERCENTILES.map(|percent| latencies.percentile_micros(percent)),
            server_cpu: cpu.map(|seconds| seconds * 1e6 / statements),
        });
    }
    Ok(all)
}
