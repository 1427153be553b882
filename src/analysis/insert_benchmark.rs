//! What a step of the Insert Benchmark has beyond other cases: kinds of statement, a write rate, and marks.

use super::{Comparison, JudgedCase, Verdict};
use crate::driver::Latencies;
use crate::experiment::insert_benchmark::{Kind, SLA};
use crate::stats::Quotient;
use crate::store::{CaseRecord, KindRecord, StepSizes};
use anyhow::Result;

pub const KIND_PERCENTILES: [f64; 5] = [50.0, 90.0, 99.0, 99.9, 100.0];
/// The study calls a ratio an improvement or a regression from this far on.
const MARKED_FROM: f64 = 0.05;

/// One side's statements of one kind, over all rounds. Times are in microseconds for each.
pub struct KindFigures {
    pub kind: Kind,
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
pub struct Writes {
    pub achieved: f64,
    pub target: f64,
}

impl Writes {
    /// None for other cases.
    pub fn of(record: &CaseRecord, side: usize) -> Option<Self> {
        let steps = || record.totals(side).filter_map(|totals| totals.step.as_ref());
        let achieved = Quotient::total(steps().filter_map(|step| step.write_rate())).value()?;
        Some(Writes { achieved, target: steps().next()?.target_rate? as f64 })
    }

    pub fn meet_the_sla(self) -> bool {
        self.achieved.round() >= (SLA * self.target).round()
    }
}

/// For a ratio of at most 0.95 or at least 1.05, to two decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub is_gain: bool,
    /// The verdict agrees, and the whole interval lies that far out.
    pub is_supported: bool,
}

impl Comparison {
    pub fn mark(&self) -> Option<Mark> {
        let ratio =
            self.ratio.filter(|ratio| ((ratio - 1.0) * 100.0).round().abs() >= MARKED_FROM * 100.0)?;
        let is_supported = matches!(self.verdict, Verdict::Faster | Verdict::Slower)
            && self.interval.is_some_and(|interval| !interval.touches(MARKED_FROM));
        Some(Mark { is_gain: ratio > 1.0, is_supported })
    }
}

pub(super) fn kinds(record: &CaseRecord, side: usize) -> Result<Vec<KindFigures>> {
    let mut all = Vec::new();
    for kind in Kind::ALL {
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

impl JudgedCase<'_> {
    pub fn writes(&self, side: usize) -> Option<Writes> {
        Writes::of(self.record, side)
    }

    /// The mean over the rounds.
    pub fn size_after(&self, side: usize, pick: fn(StepSizes) -> Option<u64>) -> Option<f64> {
        let in_round = |totals: &crate::store::Totals| {
            Some(Quotient::new(pick(totals.step.as_ref()?.sizes)? as f64, 1.0))
        };
        Quotient::total(self.record.totals(side).filter_map(in_round)).value()
    }
}
