//! The metrics' values in one case.

use super::metric::{Metric, MetricSource, QUANTILES};
use crate::stats::{Estimate, Interval, LevelChange, Quotient};
use crate::store::{CaseRecord, Latencies, SideRecord, Sizes, Totals};
use anyhow::Result;

pub const PERCENTILES: [f64; 7] = [50.0, 75.0, 90.0, 99.0, 99.9, 99.99, 100.0];

type Quantiles = [Option<f64>; QUANTILES.len()];

/// One side's latencies in microseconds.
struct SideQuantiles {
    overall: Quantiles,
    by_round: Vec<Quantiles>,
    percentiles: [Option<f64>; PERCENTILES.len()],
}

pub struct Metrics<'a> {
    record: &'a CaseRecord,
    sides: &'a [SideRecord],
    latencies: Vec<SideQuantiles>,
}

impl<'a> Metrics<'a> {
    pub(super) fn of(record: &'a CaseRecord, sides: &'a [SideRecord]) -> Result<Self> {
        let micros = |latencies: &Latencies, quantile| {
            latencies.quantile(quantile).map(|time| time.as_secs_f64() * 1e6)
        };
        let quantiles = |latencies: &Latencies| QUANTILES.map(|quantile| micros(latencies, quantile));
        let mut latencies = Vec::new();
        for side in 0..sides.len() {
            let (mut all, mut by_round) = (Latencies::new()?, Vec::new());
            for round in &record.rounds {
                let one = match &round.sides[side].latencies[..] {
                    [] => Latencies::new()?,
                    bytes => Latencies::from_bytes(bytes)?,
                };
                by_round.push(quantiles(&one));
                if !round.conditions.is_elsewhere {
                    all.add(&one)?;
                }
            }
            let percentiles = PERCENTILES.map(|percent| all.percentile_micros(percent));
            latencies.push(SideQuantiles { overall: quantiles(&all), by_round, percentiles });
        }
        Ok(Metrics { record, sides, latencies })
    }

    pub fn value(&self, metric: Metric, side: usize) -> Option<f64> {
        match metric.source() {
            MetricSource::Total(total) => self.record.value(side, or_nothing(total)),
            MetricSource::SoaksTrend => Some(
                super::Soaked::of(self.record, side, super::Aspect::Memory)?.growth()?.per_operation?.slope,
            ),
            MetricSource::Quantile(index) => self.latencies[side].overall[index],
            MetricSource::LoadedSize(_) if self.record.totals(side).any(|totals| totals.step.is_some()) => {
                let after =
                    |totals: &Totals| Some(Quotient::new(totals.step.as_ref()?.sizes.database? as f64, 1.0));
                self.record.value(side, or_nothing(after)).filter(|_| metric == Metric::DatabaseBytes)
            }
            MetricSource::LoadedSize(pick) => {
                let of_the_run = Sizes { database_bytes: self.sides[side].database_bytes, disk_bytes: None };
                pick(self.record.sizes.get(side).copied().unwrap_or(of_the_run)).map(|bytes| bytes as f64)
            }
        }
    }

    /// In microseconds, for each of [`PERCENTILES`].
    pub fn percentiles(&self, side: usize) -> &[Option<f64>] {
        &self.latencies[side].percentiles
    }

    /// The median and the 99th percentile.
    pub fn quantiles_in_round(&self, side: usize, round: usize) -> Quantiles {
        self.latencies[side].by_round[round]
    }

    /// From the baseline to the side.
    pub fn shift(&self, metric: Metric, side: usize) -> Option<LevelChange> {
        let MetricSource::Total(total) = metric.source() else { return None };
        LevelChange::of_totals(&self.record.pairs(0, side, or_nothing(total)))
    }

    /// For the side's value over the baseline's.
    pub fn interval(&self, metric: Metric, side: usize) -> Option<Interval> {
        let estimate = match metric.source() {
            // Its rounds are not all paired.
            _ if self.record.dropout(side).is_some() => None,
            MetricSource::Total(total) => self.record.estimate(side, or_nothing(total)),
            // Rounds of one layout or machine are not independent.
            MetricSource::Quantile(_) if self.record.layouts() > 1 || self.record.by_machine().len() > 1 => {
                None
            }
            MetricSource::Quantile(index) => {
                let pairs = self.latencies[0].by_round.iter().zip(&self.latencies[side].by_round);
                let ratios: Vec<f64> =
                    pairs.filter_map(|(baseline, side)| Some(side[index]? / baseline[index]?)).collect();
                Estimate::around(self.value(metric, side)? / self.value(metric, 0)?, &ratios)
            }
            MetricSource::LoadedSize(_) | MetricSource::SoaksTrend => None,
        };
        estimate?.interval(self.record.confidence())
    }
}

fn or_nothing(total: fn(&Totals) -> Option<Quotient>) -> impl Fn(&Totals) -> Quotient {
    move |totals| total(totals).unwrap_or_default()
}
