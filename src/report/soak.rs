//! A soak in sentences, tables and JSON.

use super::figures::NO_FIGURE;
use super::table::{Column, Table, bars};
use crate::analysis::{Analysis, Aspect, JudgedCase, Soaked, Swelling, Whereabouts};
use crate::experiment::Side;
use crate::stats::{Course, Trend};
use crate::store::Stall;
use crate::words;
use serde_json::{Map, Value, json};
use std::time::Duration;

const HOUR: f64 = 3600.0;
const MOST_CATALOGS: usize = 5;
const MOST_TABLES: usize = 3;
const MOST_STALLS: usize = 10;

fn span(seconds: f64) -> String {
    words::span(Duration::from_secs_f64(seconds.max(0.0)))
}

fn range(trend: Trend, each: f64) -> String {
    words::amount_range(trend.low * each, trend.high * each)
}

fn each_side<'a>(
    analysis: &'a Analysis,
    case: &JudgedCase<'a>,
    aspect: Aspect,
) -> Vec<(&'a str, Soaked<'a>)> {
    let sides = analysis.run.header.experiment.sides.iter().enumerate();
    sides.filter_map(|(side, named)| Some((named.name.as_str(), case.worst_soak(side, aspect)?))).collect()
}

/// One for each side that has had its turn.
pub fn sentences(analysis: &Analysis, case: &JudgedCase) -> Vec<String> {
    let sentence = |(side, named): (usize, &Side)| {
        let (soaked, stalled) = (case.soaked(side)?, case.worst_soak(side, Aspect::Stalls)?.record);
        let swollen = case
            .worst_soak(side, Aspect::Catalogs)?
            .catalogs()
            .iter()
            .filter(|catalog| catalog.matters())
            .count();
        let stalls = stalled.stalls.len() + stalled.shorter_stalls as usize;
        let rest = match (swollen, stalls) {
            (0, 0) => "No catalog swelled, and nothing stalled".to_owned(),
            (0, _) => format!("No catalog swelled, but there {}", were(stalls)),
            (_, 0) => format!("{} swelled, but nothing stalled", words::count(swollen, "catalog")),
            _ => format!("{} swelled, and there {}", words::count(swollen, "catalog"), were(stalls)),
        };
        Some(format!(
            "Over {} on {}, {}. {rest}.",
            span(soaked.seconds()),
            words::quoted(&named.name),
            memory(soaked)
        ))
    };
    analysis.run.header.experiment.sides.iter().enumerate().filter_map(sentence).collect()
}

fn were(stalls: usize) -> String {
    format!("{} {}", if stalls == 1 { "was" } else { "were" }, words::count(stalls, "stall"))
}

fn memory(soaked: Soaked) -> String {
    let Some(growth) = soaked.growth() else { return "memory was not measured".to_owned() };
    let pace = match (growth.per_operation, growth.per_second) {
        (Some(trend), _) => Some((trend, 1.0, "an operation")),
        (_, trend) => trend.map(|trend| (trend, HOUR, "an hour")),
    };
    let pace = pace.map(|(trend, each, unit)| {
        format!("{} {unit} (95 % interval: {})", words::amount(trend.slope * each), range(trend, each))
    });
    let (peak, pace) = (words::bytes(growth.peak), pace.unwrap_or_else(|| "an unknown pace".to_owned()));
    match growth.course {
        _ if soaked.record.reached_limit => {
            format!("memory grew to {peak} and was stopped at its limit, at {pace}")
        }
        Some(Course::Growing) => format!("memory grows by {pace}"),
        Some(Course::Unsettled) if soaked.fills_temp_buffers() => {
            format!(
                "memory rose to {peak}, mostly as the buffers of temporary tables filled, which ends at temp_buffers for each backend"
            )
        }
        Some(Course::Unsettled) if soaked.may_fill_temp_buffers() => {
            format!(
                "memory rose to {peak}, which may be a leak or the buffers of temporary tables; a longer soak or a smaller temp_buffers would tell"
            )
        }
        Some(Course::Unsettled) => {
            format!(
                "memory rose to {peak}, but in a step or ever more slowly; a longer soak would tell whether it ends"
            )
        }
        Some(Course::Level) => format!("memory is level after warming up, at up to {peak}"),
        None => format!("memory reached {peak}, which is too soon to tell more"),
    }
}

/// Memory, catalogs and tables, and stalls. They are empty for other cases.
pub fn tables(analysis: &Analysis, case: &JudgedCase) -> [Table; 3] {
    let sides = |aspect| each_side(analysis, case, aspect);
    [
        of_memory(&sides(Aspect::Memory)),
        of_relations(&sides(Aspect::Catalogs)),
        of_stalls(&sides(Aspect::Stalls)),
    ]
}

fn of_memory(sides: &[(&str, Soaked)]) -> Table {
    let sides =
        Vec::from_iter(sides.iter().filter_map(|(name, soaked)| Some((*name, *soaked, soaked.growth()?))));
    let highest = sides.iter().map(|(.., growth)| growth.peak).max().unwrap_or(0) as f64;
    let column = |title: &str, cell: &dyn Fn(Soaked, &crate::analysis::Growth) -> Option<String>| {
        Column::new(
            title,
            sides.iter().map(|(_, soaked, growth)| cell(*soaked, growth).unwrap_or(NO_FIGURE.into())),
        )
    };
    let course = |soaked: Soaked| Vec::from_iter(soaked.memory().map(|(.., memory)| memory.peak as f64));
    Table::of([
        Column::new("side", sides.iter().map(|(name, ..)| (*name).to_owned())).left(),
        column("at first", &|_, growth| Some(words::bytes(growth.first))),
        column("private memory", &|soaked, _| Some(bars(&course(soaked), highest, 24))).left(),
        column("at last", &|_, growth| Some(words::bytes(growth.last))),
        column("growth/op", &|_, growth| Some(words::amount(growth.per_operation?.slope))),
        column("growth/hour", &|_, growth| Some(words::amount(growth.per_second?.slope * HOUR))),
        column("its 95 % interval", &|_, growth| Some(range(growth.per_second?, HOUR))),
        column("shared", &|soaked, _| Some(words::bytes(soaked.memory().next_back()?.2.shared))),
    ])
}

fn of_relations(sides: &[(&str, Soaked)]) -> Table {
    let mut rows = Vec::new();
    for (name, soaked) in sides {
        let catalogs = soaked
            .catalogs()
            .into_iter()
            .filter(|it| it.peak_bytes > it.first.all_bytes())
            .take(MOST_CATALOGS);
        rows.extend(
            catalogs.chain(soaked.tables().into_iter().take(MOST_TABLES)).map(|swelling| (*name, swelling)),
        );
    }
    let column =
        |title: &str, cell: fn(&Swelling) -> String| Column::new(title, rows.iter().map(|(_, it)| cell(it)));
    Table::of([
        Column::new("side", rows.iter().map(|(name, _)| (*name).to_owned())).left(),
        column("catalog or table, with indexes", |it| it.name.to_owned()).left(),
        column("at first", |it| words::bytes(it.first.all_bytes())),
        column("at most", |it| words::bytes(it.peak_bytes)),
        column("at last", |it| words::bytes(it.last.all_bytes())),
        column("dead rows", |it| words::whole(it.last.dead_rows as f64)),
        column("vacuums", |it| it.vacuums().to_string()),
    ])
}

fn of_stalls(sides: &[(&str, Soaked)]) -> Table {
    let mut rows = Vec::new();
    for (name, soaked) in sides {
        let mut longest = Vec::from_iter(&soaked.record.stalls);
        longest.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
        rows.extend(longest.into_iter().take(MOST_STALLS).map(|stall| (*name, stall)));
    }
    let column = |title: &str, cell: fn(&Stall) -> Option<String>| {
        Column::new(title, rows.iter().map(|(_, stall)| cell(stall).unwrap_or(NO_FIGURE.into())))
    };
    Table::of([
        Column::new("side", rows.iter().map(|(name, _)| (*name).to_owned())).left(),
        column("stall after", |stall| Some(span(stall.start))),
        column("for", |stall| Some(span(stall.seconds()))),
        column("of", |stall| Some(stall.victims())).left(),
        column("lock", |stall| Some(stall.blockage.as_ref()?.lock())).left(),
        column("holder", |stall| {
            Some(console::truncate_str(&stall.blockage.as_ref()?.holder(), 70, "...").into())
        })
        .left(),
    ])
}

/// Null for other cases.
pub fn json(case: &JudgedCase, side: usize) -> Value {
    let Some(soaked) = case.soaked(side) else { return Value::Null };
    let (record, growth) = (soaked.record, soaked.growth());
    let [swollen, stalled] =
        [Aspect::Catalogs, Aspect::Stalls].map(|it| case.worst_soak(side, it).unwrap_or(soaked));
    let trend = |trend: Option<Trend>, each: f64| {
        trend.map(|it| json!({ "value": it.slope * each, "low": it.low * each, "high": it.high * each }))
    };
    let memory = growth.map(|growth| {
        let (contexts, is_outside) = match soaked.whereabouts() {
            Some(Whereabouts::In(grown)) => (
                Some(Map::from_iter(grown.into_iter().map(|(name, bytes)| (name.to_owned(), bytes.into())))),
                Some(false),
            ),
            other => (None, other.map(|_| true)),
        };
        json!({
            "grows": growth.course.map(|_| soaked.leaks()).or(record.reached_limit.then_some(true)),
            "first_bytes": growth.first,
            "last_bytes": growth.last,
            "peak_bytes": growth.peak,
            "bytes_per_op": trend(growth.per_operation, 1.0),
            "bytes_per_hour": trend(growth.per_second, HOUR),
            "seconds_until_full": soaked.seconds_until_full(),
            "limit_bytes": record.limit_bytes,
            "reached_limit": record.reached_limit,
            "contexts": contexts,
            "outside_contexts": is_outside,
            "backends": record.backends,
            "seconds": Value::from_iter(soaked.memory().map(|(seconds, ..)| seconds)),
            "private_bytes": Value::from_iter(soaked.memory().map(|(.., memory)| memory.private)),
            "shared_bytes": Value::from_iter(soaked.memory().map(|(.., memory)| memory.shared)),
        })
    });
    let stall = |stall: &Stall| json!({ "start": stall.start, "seconds": stall.seconds(), "held_up": stall.held_up, "lock": stall.blockage });
    let relations =
        |all: Vec<Swelling>| Map::from_iter(all.iter().map(|it| (it.name.to_owned(), series(it))));
    json!({
        "seconds": soaked.seconds(),
        "operations": soaked.operations(),
        "drift": soaked.drift,
        "memory": memory,
        "catalogs": relations(swollen.catalogs()),
        "tables": relations(swollen.tables()),
        "checkpoints": record.checkpoints.rises(|count| *count),
        "stalls": Value::from_iter(stalled.record.stalls.iter().map(stall)),
    })
}

pub(super) fn series(swelling: &Swelling) -> Value {
    let points = &swelling.series.points;
    json!({
        "seconds": Value::from_iter(points.iter().map(|(seconds, _)| *seconds)),
        "bytes": Value::from_iter(points.iter().map(|(_, relation)| relation.bytes)),
        "index_bytes": Value::from_iter(points.iter().map(|(_, relation)| relation.index_bytes)),
        "dead_rows": Value::from_iter(points.iter().map(|(_, relation)| relation.dead_rows)),
        "vacuums": swelling.series.rises(|relation| relation.vacuums),
    })
}
