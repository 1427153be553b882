//! Where the time of one operation goes, as its client sees it.
//!
//! CPU times are exact, and waits are sampled. A wait for a cached file is CPU time in the kernel too,
//! so where the parts would exceed the whole, the server's CPU gives way.

use super::case::JudgedCase;
use super::waits::{self, WaitKind};
use crate::experiment::insert_benchmark::StatementKind;
use crate::stats::{LevelChange, Quotient};
use crate::store::{Totals, Waits};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimePart {
    ServerCpu,
    Waiting(WaitKind),
    Client,
    /// Queueing for a CPU, the network, a script's sleeps, and waits that were not seen.
    Rest,
}

impl TimePart {
    /// For scripts, which depend on it, and for people.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            TimePart::ServerCpu => ("server-cpu", "server CPU"),
            TimePart::Waiting(kind) => kind.names(),
            TimePart::Client => ("client", "the client"),
            TimePart::Rest => ("rest", "queueing and transit"),
        }
    }
}

/// One wait event over all sides.
pub struct WaitEvent {
    /// As the last side that had it spells it.
    pub name: String,
    key: String,
}

/// Microseconds over operations, from the samples that `count` picks.
fn sampled(totals: &Totals, count: impl Fn(&Waits) -> u64) -> Quotient {
    let (waits, rate) = (totals.evidence.waits.as_ref(), totals.rate().value());
    waits.zip(rate).map_or(Quotient::default(), |(waits, rate)| {
        Quotient::new(count(waits) as f64 * 1e6, waits.samples as f64 * rate)
    })
}

fn waiting(totals: &Totals, is_picked: impl Fn(&str) -> bool) -> Quotient {
    sampled(totals, |waits| {
        waits.events.iter().filter(|(event, _)| is_picked(event)).map(|(_, count)| count).sum()
    })
}

fn exact(totals: &Totals, seconds: f64) -> Quotient {
    Quotient::new(seconds * 1e6, totals.succeeded as f64)
}

impl JudgedCase<'_> {
    fn time_of(&self, part: Option<TimePart>, totals: &Totals) -> Quotient {
        let clients =
            if self.case.workload.job().is_some() { 1.0 } else { self.case.point.load.clients as f64 };
        let kinds = totals.step.as_ref().map(|step| &step.kinds);
        let queries = kinds.and_then(|kinds| kinds.get(&StatementKind::Query));
        // Where the Insert Benchmark's two writers work side by side, a row has the time of both.
        let writers = kinds.filter(|kinds| queries.is_none() && kinds.contains_key(&StatementKind::Delete));
        match part {
            None | Some(TimePart::Rest) if writers.is_some() => {
                exact(totals, writers.iter().flat_map(|kinds| kinds.values()).map(|kind| kind.seconds).sum())
            }
            None | Some(TimePart::Rest) => {
                exact(totals, totals.backlog.and(totals.latency_seconds).unwrap_or(totals.seconds * clients))
            }
            Some(TimePart::ServerCpu) => {
                let own = queries.map_or(totals.evidence.backend_cpu_seconds, |queries| queries.cpu_seconds);
                match own.or(totals.server_cpu_seconds) {
                    Some(seconds) => exact(totals, seconds),
                    None => sampled(totals, |waits| waits.running),
                }
            }
            Some(TimePart::Waiting(kind)) => waiting(totals, |event| WaitKind::of(event) == kind),
            Some(TimePart::Client) => exact(totals, totals.client_cpu_seconds),
        }
    }

    /// In microseconds. At a fixed rate, it is the mean latency.
    pub fn time_per_operation(&self, side: usize) -> Option<f64> {
        self.record.value(side, |totals| self.time_of(None, totals))
    }

    fn reports(&self, kind: WaitKind, side: usize) -> bool {
        self.sides[side].build.version.parse().is_ok_and(|version| kind.is_reported_by(version))
    }

    /// As measured, in microseconds.
    pub(super) fn time_for(&self, part: TimePart, side: usize) -> Option<f64> {
        let is_known = !matches!(part, TimePart::Waiting(kind) if !self.reports(kind, side));
        self.record.value(side, |totals| self.time_of(Some(part), totals)).filter(|_| is_known)
    }

    /// The parts that any side has, with this side's microseconds. Those that are known add up to the whole.
    pub fn breakdown(&self, side: usize) -> Vec<(TimePart, Option<f64>)> {
        let Some(mut left) = self.time_per_operation(side) else { return Vec::new() };
        let kinds = BTreeSet::from_iter(self.wait_events().iter().map(|event| WaitKind::of(&event.name)));
        let mut take = |part: TimePart| {
            let time = self.time_for(part, side).map(|time| time.min(left));
            left -= time.unwrap_or(0.0);
            (part, time)
        };
        let (client, waits) = (
            take(TimePart::Client),
            Vec::from_iter(kinds.into_iter().map(|kind| take(TimePart::Waiting(kind)))),
        );
        [vec![take(TimePart::ServerCpu)], waits, vec![client, take(TimePart::Rest)]].concat()
    }

    /// Whether a part differs from the baseline's beyond the noise between rounds. There are few parts,
    /// so it must only be as sure as a verdict.
    pub(super) fn has_moved(&self, part: TimePart, side: usize) -> bool {
        let shift =
            LevelChange::of_totals(&self.record.pairs(0, side, |totals| self.time_of(Some(part), totals)));
        shift.is_some_and(|shift| shift.chance < 0.05)
    }

    /// The standard deviation that sampling alone gives to a change from `from` to `to`.
    pub(super) fn sampling_error(&self, part: TimePart, side: usize, from: f64, to: f64) -> f64 {
        let one_sighting = |side: usize| match part {
            TimePart::Client | TimePart::Rest => 0.0,
            TimePart::ServerCpu if self.sides[side].existing.is_none() => 0.0,
            _ => 1e6 / self.record.totals(side).map(|totals| sampled(totals, |_| 0).per).sum::<f64>(),
        };
        ((from + to) / 2.0 * (one_sighting(0) + one_sighting(side))).sqrt()
    }

    pub fn wait_samples(&self, side: usize) -> u64 {
        self.record.sum(side, |totals| totals.evidence.waits.as_ref().map_or(0, |waits| waits.samples))
    }

    /// Those that any side was seen in.
    pub fn wait_events(&self) -> Vec<WaitEvent> {
        let totals = (0..=self.comparisons.len()).flat_map(|side| self.record.totals(side));
        let names = totals.flat_map(|totals| &totals.evidence.waits).flat_map(|waits| waits.events.keys());
        let mut seen = BTreeSet::new();
        let by_key = BTreeMap::from_iter(
            names.filter(|name| seen.insert(*name)).map(|name| (waits::key(name), name.clone())),
        );
        by_key.into_iter().map(|(key, name)| WaitEvent { name, key }).collect()
    }

    /// In microseconds for each operation.
    pub fn time_in(&self, event: &WaitEvent, side: usize) -> Option<f64> {
        let time = self.record.value(side, |totals| waiting(totals, |name| waits::key(name) == event.key));
        time.filter(|time| *time > 0.0 || self.reports(WaitKind::of(&event.name), side))
    }
}
