//! The figures that stand beside a ratio.

use crate::driver::Latencies;
use crate::server::Sizes;
use crate::stats::{Estimate, Interval, Quotient};
use crate::store::{CaseRecord, SideRecord, Totals};
use anyhow::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    ServerCpu,
    ClientCpu,
    WalBytes,
    LatencyMean,
    LatencyP50,
    LatencyP99,
    DatabaseBytes,
    DiskBytes,
}

enum Source {
    /// A total that is divided by the successful operations.
    PerOperation(fn(&Totals) -> Option<f64>),
    /// A place in `QUANTILES`.
    Quantile(usize),
    LoadedSize(fn(Sizes) -> Option<u64>),
}

const QUANTILES: [f64; 2] = [0.5, 0.99];
pub const PERCENTILES: [f64; 7] = [50.0, 75.0, 90.0, 99.0, 99.9, 99.99, 100.0];

impl Metric {
    pub const ALL: [Metric; 8] = [
        Metric::ServerCpu,
        Metric::ClientCpu,
        Metric::WalBytes,
        Metric::LatencyMean,
        Metric::LatencyP50,
        Metric::LatencyP99,
        Metric::DatabaseBytes,
        Metric::DiskBytes,
    ];

    pub fn name(self) -> &'static str {
        self.definition().0
    }

    fn definition(self) -> (&'static str, Source) {
        use Source::*;
        match self {
            Metric::ServerCpu => {
                ("server_cpu_us_per_op", PerOperation(|totals| Some(totals.server_cpu_seconds? * 1e6)))
            }
            Metric::ClientCpu => {
                ("client_cpu_us_per_op", PerOperation(|totals| Some(totals.client_cpu_seconds * 1e6)))
            }
            Metric::WalBytes => ("wal_bytes_per_op", PerOperation(|totals| Some(totals.wal_bytes? as f64))),
            Metric::LatencyMean => {
                ("latency_mean_us", PerOperation(|totals| Some(totals.latency_seconds? * 1e6)))
            }
            Metric::LatencyP50 => ("latency_p50_us", Quantile(0)),
            Metric::LatencyP99 => ("latency_p99_us", Quantile(1)),
            Metric::DatabaseBytes => ("database_bytes", LoadedSize(|sizes| Some(sizes.database_bytes))),
            Metric::DiskBytes => ("disk_bytes", LoadedSize(|sizes| sizes.disk_bytes)),
        }
    }
}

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
                all.add(&one)?;
            }
            // One that no operation lies beyond would only repeat the maximum.
            let operations = record.sum(side, |totals| totals.succeeded) as f64;
            let is_known = |percent: f64| percent == 100.0 || operations * (100.0 - percent) >= 100.0;
            let percentiles =
                PERCENTILES.map(|percent| micros(&all, percent / 100.0).filter(|_| is_known(percent)));
            latencies.push(SideQuantiles { overall: quantiles(&all), by_round, percentiles });
        }
        Ok(Metrics { record, sides, latencies })
    }

    pub fn value(&self, metric: Metric, side: usize) -> Option<f64> {
        match metric.definition().1 {
            Source::PerOperation(total) => self.record.value(side, per_operation(total)),
            Source::Quantile(index) => self.latencies[side].overall[index],
            Source::LoadedSize(pick) => {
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

    /// For the side's value over the baseline's.
    pub fn interval(&self, metric: Metric, side: usize) -> Option<Interval> {
        let estimate = match metric.definition().1 {
            // Its rounds are not all paired.
            _ if self.record.timeout(side).is_some() => None,
            Source::PerOperation(total) => self.record.estimate(side, per_operation(total)),
            Source::Quantile(index) => {
                let pairs = self.latencies[0].by_round.iter().zip(&self.latencies[side].by_round);
                let ratios: Vec<f64> =
                    pairs.filter_map(|(baseline, side)| Some(side[index]? / baseline[index]?)).collect();
                Estimate::around(self.value(metric, side)? / self.value(metric, 0)?, &ratios)
            }
            Source::LoadedSize(_) => None,
        };
        estimate?.interval(self.record.confidence())
    }
}

fn per_operation(total: fn(&Totals) -> Option<f64>) -> impl Fn(&Totals) -> Quotient {
    move |totals| {
        total(totals).map_or(Quotient::default(), |total| Quotient::new(total, totals.succeeded as f64))
    }
}
