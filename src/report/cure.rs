//! What a side's own setup costs: to build, to keep, and for each writer.

use super::figures::NO_FIGURE;
use super::section::Section;
use super::table::{Column, Table};
use crate::analysis::cure::{BreakEven, Cure, TimeChange};
use crate::analysis::{Analysis, Metric};
use crate::stats::Interval;
use crate::store::SetupCost;
use crate::words::{self, quoted};
use serde_json::{Value, json};

const MOST_PAIRS: usize = 20;

fn name(analysis: &Analysis, side: usize) -> String {
    quoted(&analysis.run.header.experiment.sides[side].name)
}

/// "1 to 40", or "3 to 1".
fn odds(reads_per_write: f64) -> String {
    match reads_per_write {
        0.0 => "none".to_owned(),
        ..1.0 => format!("1 to {}", words::figure(reads_per_write.recip())),
        _ => format!("{} to 1", words::figure(reads_per_write)),
    }
}

fn odds_between(Interval { low, high }: Interval) -> String {
    format!("from {} up to {}", odds(low), odds(high))
}

/// With shares of calls, the workload's total is the net effect, and no ratio needs to be guessed.
fn break_evens(analysis: &Analysis, cure: &Cure) -> Vec<BreakEven> {
    if analysis.workload_totals().iter().any(|total| total.side == cure.side) {
        Vec::new()
    } else {
        cure.break_evens()
    }
}

fn sentence(analysis: &Analysis, cure: &Cure) -> Option<String> {
    let title = |case: usize| &analysis.cases[case].title;
    let costs = Option::<Vec<_>>::from_iter(cure.setups.iter().map(|(_, cost)| *cost));
    let built = costs.map(|costs| {
        let (seconds, bytes) = costs.iter().fold((0.0, 0), |sum, it| (sum.0 + it.seconds, sum.1 + it.bytes));
        let room =
            format!("{} {}", if bytes < 0 { "frees" } else { "takes" }, words::bytes(bytes.unsigned_abs()));
        format!(
            "The setup of {} ran for {} and {room}.",
            name(analysis, cure.side),
            words::micros(seconds * 1e6)
        )
    });
    let total = analysis.workload_totals().into_iter().find(|total| total.side == cure.side);
    let net = match (total, break_evens(analysis, cure).first()) {
        _ if cure.writers.is_empty() => (!cure.gains.is_empty())
            .then(|| "No write was measured, so its cost to writes is not known.".to_owned()),
        (Some(total), _) => {
            let part = |writes: bool| {
                let own = total
                    .parts
                    .iter()
                    .filter(|part| cure.writers.iter().any(|it| it.case == part.case) == writes);
                words::change(1.0 + own.map(|part| part.added).sum::<f64>())
            };
            let net = words::change(total.ratio.recip());
            Some(format!(
                "Reads change the workload's time by {} % and writes by {} %, which is {net} % in all.",
                part(false),
                part(true)
            ))
        }
        (None, Some(even)) => {
            let (mut names, Interval { low, high }) = ([even.reader, even.writer].map(title), even.interval);
            // Whichever there are more of is counted.
            let has_more_writes = (if low == 0.0 { high } else { even.reads_per_write }) < 1.0;
            let figure = |ratio: f64| words::figure(if has_more_writes { ratio.recip() } else { ratio });
            let (ends, way) = if has_more_writes { ([high, low], "fewer") } else { ([low, high], "more") };
            names.rotate_left(usize::from(has_more_writes));
            let calls = format!("calls of {} for each call of {}", names[0], names[1]);
            Some(match low == 0.0 {
                true => format!(
                    "No write is surely slower. At worst it breaks even at {} {calls}, and pays with {way}.",
                    figure(high)
                ),
                false => format!(
                    "By the times that each takes alone, it breaks even at {} {calls} (95 % interval: {}), and pays with {way}.",
                    figure(even.reads_per_write),
                    ends.map(figure).join(" to ")
                ),
            })
        }
        (None, None) => None,
    };
    [built, net].into_iter().flatten().reduce(|built, net| format!("{built} {net}"))
}

pub fn sentences(analysis: &Analysis) -> Vec<String> {
    analysis
        .cures()
        .iter()
        .filter(|cure| !cure.gains.is_empty())
        .filter_map(|cure| sentence(analysis, cure))
        .collect()
}

pub fn sections(analysis: &Analysis) -> Vec<Section> {
    let title = |case: usize| analysis.cases[case].title.clone();
    let section = |cure: &Cure| {
        let [baseline, side] = [0, cure.side].map(|side| name(analysis, side));
        let of_setups = |show: fn(&SetupCost) -> String| {
            cure.setups.iter().map(move |(_, cost)| cost.map_or(NO_FIGURE.into(), show))
        };
        let setups = Table::of([
            Column::new("setup", cure.setups.iter().map(|(file, _)| file.path.display().to_string())).left(),
            Column::new("time to build", of_setups(|it| words::micros(it.seconds * 1e6))),
            Column::new("size", of_setups(|it| words::amount(it.bytes as f64))),
        ]);
        let all = Vec::from_iter(cure.gains.iter().chain(&cure.writers));
        let column = |title: &str, cell: &dyn Fn(&TimeChange) -> Option<String>| {
            Column::new(title, all.iter().map(|it| cell(it).unwrap_or_default()))
        };
        let wal = |change: &TimeChange, side: usize| {
            let bytes = analysis.cases[change.case].metrics.value(Metric::WalBytes, side);
            bytes.filter(|_| cure.writers.iter().any(|it| it.case == change.case)).map(words::amount)
        };
        let changes = Table::of([
            column("each call of", &|it| Some(title(it.case))).left(),
            column("time", &|it| Some(words::signed_micros(it.added))),
            column("95 % interval", &|it| {
                it.interval.map(|it| {
                    format!("{} to {}", words::signed_micros(it.low), words::signed_micros(it.high))
                })
            }),
            column(&format!("WAL on {baseline}"), &|it| wal(it, 0)),
            column(&format!("WAL on {side}"), &|it| wal(it, cure.side)),
        ]);
        let evens = break_evens(analysis, cure);
        let evens = evens.iter().take(if evens.len() > 1 { MOST_PAIRS } else { 0 });
        let pairs = Table::of([
            Column::new("read", evens.clone().map(|it| title(it.reader))).left(),
            Column::new("write", evens.clone().map(|it| title(it.writer))).left(),
            Column::new("breaks even at reads to writes", evens.clone().map(|it| odds(it.reads_per_write))),
            Column::new("95 % interval", evens.map(|it| odds_between(it.interval))),
        ]);
        Section {
            title: format!("What the setup of {side} costs"),
            about: "It was built once, on an idle server without fsync, so a busy one takes longer."
                .to_owned(),
            tables: [setups, changes, pairs]
                .into_iter()
                .filter(|it| !it.is_empty())
                .map(|it| (String::new(), it))
                .collect(),
        }
    };
    analysis.cures().iter().map(section).collect()
}

pub fn json(analysis: &Analysis) -> Option<(&'static str, Value)> {
    let name = |case: usize| &analysis.cases[case].case.workload.name;
    let cure = |cure: &Cure| {
        let setups = cure.setups.iter().map(|(file, cost)| {
            json!({ "file": file.path, "seconds": cost.map(|it| it.seconds), "bytes": cost.map(|it| it.bytes) })
        });
        let writers = cure.writers.iter().map(|it| {
            let wal = |side| analysis.cases[it.case].metrics.value(Metric::WalBytes, side);
            json!({ "workload": name(it.case), "added_us": it.added, "baseline_wal_bytes": wal(0), "wal_bytes": wal(cure.side) })
        });
        let even = |it: &BreakEven| {
            json!({
                "read": name(it.reader), "write": name(it.writer),
                "reads_per_write": it.reads_per_write, "low": it.interval.low, "high": it.interval.high,
            })
        };
        json!({
            "side": analysis.run.header.experiment.sides[cure.side].name,
            "setups": Vec::from_iter(setups),
            "writers": Vec::from_iter(writers),
            "break_even": Vec::from_iter(cure.break_evens().iter().map(even)),
        })
    };
    Some(Vec::from_iter(analysis.cures().iter().map(cure)))
        .filter(|all| !all.is_empty())
        .map(|all| ("costs", all.into()))
}
