//! The Insert Benchmark's three summary tables, and each step's own.

use super::figures::NO_FIGURE;
use super::json_parts::timeline;
use super::section::Section;
use super::sentence;
use super::table::{Cell, Column, Table};
use crate::analysis::{Analysis, ChangeMark, JudgedCase, KIND_PERCENTILES, KindFigures, Metric, Verdict};
use crate::experiment::insert_benchmark::{DeleteShape, IndexCleanup, InsertBenchmark};
use crate::store::StepSizes;
use crate::words;
use serde_json::{Map, Value, json};
use std::time::Duration;

const SLA_MISSED: &str = "!";

type Size = fn(StepSizes) -> Option<u64>;

/// For people, and for scripts.
const SIZES: [(&str, &str, Size); 4] = [
    ("tables", "table_bytes", |sizes| Some(sizes.tables)),
    ("indexes", "index_bytes", |sizes| Some(sizes.indexes)),
    ("database", "database_bytes", |sizes| sizes.database),
    ("with WAL", "data_directory_bytes", |sizes| sizes.data_directory),
];

/// One for the ten steps at each point of any sweep.
pub fn summaries(analysis: &Analysis) -> Vec<Section> {
    let mut groups: Vec<(InsertBenchmark, Vec<&JudgedCase>)> = Vec::new();
    for case in analysis.cases.iter().filter(|case| case.cause_of_invalidity().is_none()) {
        let Some(step) = case.case.workload.step() else { continue };
        match groups.iter_mut().find(|(_, steps)| steps[0].params == case.params) {
            Some((_, steps)) => steps.push(case),
            None => groups.push((step.benchmark, vec![case])),
        }
    }
    let summary = |(benchmark, steps): (InsertBenchmark, Vec<&JudgedCase>)| {
        let (record, tables) = (steps[0].record, three_tables(analysis, &steps));
        let params = String::from_iter(steps[0].params.iter().map(|param| format!(", {param}")));
        let (rounds, time) =
            (words::count(record.rounds.len(), "round"), Duration::from_secs_f64(record.seconds));
        let schedule = record.plan.as_ref().map_or(".".to_owned(), |plan| {
            format!(", {}.{}", sentence::turns(plan), sentence::reason_for_the_schedule(plan))
        });
        Section {
            title: format!("Insert Benchmark{params}"),
            about: format!("{} {rounds} in {}{schedule}", sizes(benchmark), words::span(time)),
            tables: tables.into_iter().filter(|(_, table)| table.columns.len() > 1).collect(),
        }
    };
    groups.into_iter().map(summary).collect()
}

/// As a sentence.
pub fn sizes(benchmark: InsertBenchmark) -> String {
    let options = [
        (!benchmark.settle_time.is_zero())
            .then(|| format!("{} of settling", words::span(benchmark.settle_time))),
        (benchmark.index_cleanup == IndexCleanup::Auto)
            .then(|| "a VACUUM that may skip the indexes".to_owned()),
        (benchmark.delete_shape == DeleteShape::Subquery).then(|| "deletes by subquery".to_owned()),
    ];
    let parts = [
        format!("{} rows loaded", words::whole(benchmark.rows as f64)),
        format!("{} written", words::whole(benchmark.write_rows as f64)),
        format!("query steps of {} s", benchmark.step_seconds),
    ];
    words::list(&Vec::from_iter(parts.into_iter().chain(options.into_iter().flatten())), "and") + "."
}

fn three_tables(analysis: &Analysis, steps: &[&JudgedCase]) -> [(String, Table); 3] {
    let names = Vec::from_iter(analysis.run.header.experiment.sides.iter().map(|side| side.name.clone()));
    // A last row, where there is one, comes after the sides'.
    let table = |last_row: Option<&str>, cell: &dyn Fn(&JudgedCase, usize) -> Option<Cell>| {
        let labels = Vec::from_iter(names.iter().cloned().chain(last_row.map(str::to_owned)));
        let column = |case: &&JudgedCase| {
            Column::new(
                &case.case.workload.name,
                (0..labels.len()).map(|row| cell(case, row).unwrap_or_default()),
            )
        };
        Table::of([Column::new("side", labels.clone()).left()].into_iter().chain(steps.iter().map(column)))
    };
    let misses = |case: &JudgedCase, side| case.writes(side).is_some_and(|writes| !writes.meet_the_sla());
    let flagged = |case: &JudgedCase, side, rate: f64| match misses(case, side) {
        true => format!("{SLA_MISSED}{}", words::whole(rate)),
        false => words::whole(rate),
    };
    let absolute = table(None, &|case, side| {
        Some(Cell { is_dim: misses(case, side), ..flagged(case, side, case.rate(side)?).into() })
    });
    let relative = table(None, &|case, side| match case.comparison(side) {
        Some(comparison) => Some(marked(comparison.ratio?, comparison.mark())),
        None => (names.len() > 1).then(|| marked(1.0, None)),
    });
    let writes = table(Some("target"), &|case, row| {
        if row == names.len() {
            return Some(words::whole(case.writes(0)?.target).into());
        }
        let verdict = misses(case, row).then_some(Verdict::Slower);
        Some(Cell { verdict, ..flagged(case, row, case.writes(row)?.achieved).into() })
    });
    let any_miss = steps.iter().any(|case| (0..names.len()).any(|side| misses(case, side)));
    let legend = if any_miss {
        format!(" {SLA_MISSED} marks writes below 95 % of their target.")
    } else {
        String::new()
    };
    [
        (format!("Rows a second in the l. steps, and queries a second in the others.{legend}"), absolute),
        (
            format!(
                "Relative to {}. ▲ is 1.05 or more, ▼ is 0.95 or less, and brackets mean that the interval does not support the mark.",
                words::quoted(&names[0])
            ),
            relative,
        ),
        (format!("Rows inserted a second during the queries.{legend}"), writes),
    ]
}

fn marked(ratio: f64, mark: Option<ChangeMark>) -> Cell {
    let (sign, verdict) = if ratio > 1.0 { ('▲', Verdict::Faster) } else { ('▼', Verdict::Slower) };
    match mark {
        None => format!("{ratio:.2} ").into(),
        Some(ChangeMark { is_supported: true, .. }) => {
            Cell { verdict: Some(verdict), ..format!("{sign} {ratio:.2} ").into() }
        }
        Some(_) => Cell { is_dim: true, ..format!("({sign} {ratio:.2})").into() },
    }
}

/// What an operation cost with the sizes afterwards, and the latencies of each kind of statement. Empty for other cases.
pub fn of_step(analysis: &Analysis, case: &JudgedCase) -> [Table; 2] {
    let sides = &analysis.run.header.experiment.sides;
    if case.case.workload.step().is_none() {
        return Default::default();
    }
    let column = |title: &str, cell: &dyn Fn(usize) -> Option<String>| {
        Column::new(title, (0..sides.len()).map(|side| cell(side).unwrap_or(NO_FIGURE.into())))
    };
    let costs = [
        ("server CPU/op", Metric::ServerCpu),
        ("client CPU/op", Metric::ClientCpu),
        ("switches/op", Metric::ContextSwitches),
        ("read/op", Metric::ReadBytes),
        ("written/op", Metric::WriteBytes),
        ("WAL/op", Metric::WalBytes),
    ]
    .map(|(title, metric)| column(title, &|side| Some(metric.show(case.metrics.value(metric, side)?))));
    let sizes = SIZES.map(|(title, _, pick)| {
        column(title, &|side| Some(words::bytes(case.size_after(side, pick)? as u64)))
    });
    let names = column("side", &|side| Some(sides[side].name.clone())).left();

    let mut rows = Vec::from_iter(
        sides
            .iter()
            .zip(&case.kinds)
            .flat_map(|(side, kinds)| kinds.iter().map(move |figures| (side, figures))),
    );
    rows.sort_by_key(|(_, figures)| figures.kind);
    let time = |title: &str, micros: &dyn Fn(&KindFigures) -> Option<f64>| {
        Column::new(
            title,
            rows.iter().map(|(_, figures)| micros(figures).map_or(NO_FIGURE.into(), words::micros)),
        )
    };
    let leading = [
        Column::new("statement", rows.iter().map(|(_, figures)| figures.kind.name().to_owned())).left(),
        Column::new("side", rows.iter().map(|(side, _)| side.name.clone())).left(),
        Column::new("in a round", rows.iter().map(|(_, figures)| words::whole(figures.statements))),
        time("server CPU", &|figures| figures.server_cpu),
        time("mean", &|figures| Some(figures.mean)),
    ];
    let percentiles = (KIND_PERCENTILES.iter().enumerate())
        .map(|(index, percent)| time(&words::percentile(*percent), &|figures| figures.percentiles[index]));
    [
        Table::of([names].into_iter().chain(costs).chain(sizes)),
        Table::of(leading.into_iter().chain(percentiles)),
    ]
}

/// Null for other cases. Without a baseline, `side` is the only one.
pub fn json(case: &JudgedCase, baseline: Option<usize>, side: usize) -> Value {
    let kind = |figures: &KindFigures| {
        let mut values = json!({
            "statements": figures.statements,
            "rows": figures.rows,
            "server_cpu_us": figures.server_cpu,
            "latency_mean_us": figures.mean,
        });
        for (percent, micros) in KIND_PERCENTILES.iter().zip(figures.percentiles) {
            values[format!("latency_{}_us", words::percentile(*percent).replace('.', ""))] = json!(micros);
        }
        (figures.kind.name().to_owned(), values)
    };
    let of_side = |side: usize| {
        let (writes, course) = (case.writes(side), case.course_of_writes(side));
        let mut values = json!({
            "statements": Map::from_iter(case.kinds[side].iter().map(kind)),
            "write_rate": writes.map(|writes| writes.achieved),
            "sla_met": writes.map(|writes| writes.meet_the_sla()),
            "write_timeline": timeline(&course),
        });
        SIZES
            .iter()
            .for_each(|(_, key, pick)| values[key] = json!(case.size_after(side, *pick).map(f64::round)));
        values
    };
    let step = case.case.workload.step().map(|_| {
        json!({
            "target_write_rate": case.writes(side).map(|writes| writes.target),
            "baseline": baseline.map(of_side),
            "side": of_side(side),
        })
    });
    json!(step)
}
