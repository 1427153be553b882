//! The tables of what was measured.

use super::table::{Cell, Column, Table};
use crate::analysis::{Analysis, Comparison, JudgedCase, Metric, Pairing, Verdict};
use crate::experiment::Unit;
use crate::stats::Interval;
use crate::store::{CommandTally, Totals};
use crate::words;

pub const NO_FIGURE: &str = "-";

/// The interval of a ratio of speeds.
pub fn range(ratio: f64, interval: Interval) -> String {
    words::speed_range(ratio, interval.low, interval.high)
}

pub fn change(comparison: &Comparison) -> Option<String> {
    let ratio = comparison.ratio?;
    Some(
        comparison
            .dropped_out
            .map_or(words::speed_change(ratio), |side| words::speed_bound(ratio, side == 0)),
    )
}

pub fn interval(comparison: &Comparison) -> Option<String> {
    Some(range(comparison.ratio?, comparison.interval?))
}

pub fn verdict(verdict: Option<Verdict>) -> Cell {
    Cell { verdict, ..verdict.map_or("", Verdict::name).to_owned().into() }
}

/// A speed as people think of it: operations a second, or the time of one.
pub fn speed(case: &JudgedCase, per_second: f64) -> String {
    if case.is_judged_by_time() {
        words::micros(1e6 / per_second)
    } else {
        format!("{}/s", words::figure(per_second))
    }
}

/// One case, with a row for each side.
pub fn of_case(analysis: &Analysis, case: &JudgedCase) -> Table {
    let header = &analysis.run.header;
    let sides = 0..header.sides.len();
    let (is_job, has_rate) = (case.case.workload.job().is_some(), case.driving.rate.is_some());
    let column = |title: &str, cell: &dyn Fn(usize) -> String| Column::new(title, sides.clone().map(cell));
    let compared = |title: &str, cell: &dyn Fn(&Comparison) -> Option<String>| {
        column(title, &|side| case.comparison(side).and_then(cell).unwrap_or_default())
    };
    let time = |title: &str, metric| {
        column(title, &|side| case.metrics.value(metric, side).map_or(NO_FIGURE.into(), words::micros))
    };
    let size = |title: &str, metric| {
        let is_wanted = case.case.point.scale.is_some()
            || header.experiment.sides.iter().any(|side| side.storage.folders().next().is_some());
        let bytes = |side| {
            case.metrics.value(metric, side).map_or(NO_FIGURE.into(), |bytes| words::bytes(bytes as u64))
        };
        is_wanted.then(|| column(title, &bytes))
    };
    let counted = |title: &str, count: fn(&Totals) -> u64| {
        let any = sides.clone().any(|side| case.record.sum(side, count) > 0);
        any.then(|| column(title, &|side| case.record.sum(side, count).to_string()))
    };
    let verdict = |side| verdict(case.comparison(side).map(|comparison| comparison.verdict));
    let columns = [
        Some(column("side", &|side| header.experiment.sides[side].name.clone()).left()),
        Some(column("version", &|side| header.sides[side].build.version.clone()).left()),
        (!is_job).then(|| column("ops/s", &|side| case.rate(side).map_or(NO_FIGURE.into(), words::figure))),
        case.record.is_a_soak().then(|| {
            let drift = |side| Some(format!("{} %", words::change(case.soaked(side)?.drift?)));
            column("drift", &|side| drift(side).unwrap_or_default())
        }),
        counted("failed", |totals| totals.failed),
        counted("retries", |totals| totals.retries),
        counted("skipped", Totals::skipped),
        counted("late", |totals| totals.late),
        (has_rate || is_job).then(|| time(if is_job { "time" } else { "mean latency" }, Metric::LatencyMean)),
        Some(compared(if has_rate || is_job { "speed" } else { "change" }, &change)),
        Some(compared("95 % interval", &interval)),
        Some(Column::new("verdict", sides.clone().map(verdict)).left()),
        has_rate.then(|| time("p50", Metric::LatencyP50)),
        (!is_job && case.case.workload.step().is_none()).then(|| time("p99", Metric::LatencyP99)),
        Some(time(if is_job { "server CPU" } else { "server CPU/op" }, Metric::ServerCpu)),
        Some(compared("its change", &|comparison| {
            case.metrics
                .interval(Metric::ServerCpu, comparison.side)
                .map(|it| words::change_range(it.low, it.high))
        })),
        header.experiment.has_a_background().then(|| {
            let rate = |side| case.record.value(side, |totals| totals.background.unwrap_or_default());
            column("background", &|side| {
                rate(side).map_or(NO_FIGURE.into(), |rate| format!("{}/s", words::figure(rate)))
            })
        }),
        size("database", Metric::DatabaseBytes),
        size("on disk", Metric::DiskBytes),
    ];
    Table::of(columns.into_iter().flatten())
}

/// Each command's mean latency on each side. Empty unless they were timed.
pub fn of_commands(analysis: &Analysis, case: &JudgedCase) -> Table {
    let labels = if case.driving.per_command { case.command_labels() } else { Vec::new() };
    let side = |(side, named): (usize, &crate::experiment::Side)| {
        let commands = case.commands(side);
        let mean = |index| commands.get(index).and_then(CommandTally::mean_seconds);
        let cell = |index| mean(index).map_or(NO_FIGURE.into(), |seconds| words::micros(seconds * 1e6));
        Column::new(&named.name, (0..labels.len()).map(cell))
    };
    let text =
        labels.iter().map(|(_, text)| console::truncate_str(&words::printable(text), 60, "...").into_owned());
    let sides = analysis.run.header.experiment.sides.iter().enumerate().map(side);
    Table::of(sides.chain([Column::new("command", text).left()]))
}

/// Every case's speed on every side. Empty if the own tables of queries or the Insert Benchmark say it all.
pub fn absolute(analysis: &Analysis) -> Table {
    if analysis.cases.iter().all(|case| case.case.workload.step().is_some()) {
        return Table::default();
    }
    by_case_and_side(analysis, 0, |case, side| {
        let value = case
            .record
            .value(side, Totals::speed)
            .filter(|speed| *speed > 0.0 && case.cause_of_invalidity().is_none());
        value.map_or(NO_FIGURE.into(), |value| speed(case, value)).into()
    })
}

/// Every comparison: "+4.1 % (+2.0 to +6.3 %) faster". Empty with one side.
pub fn relative(analysis: &Analysis) -> Table {
    by_case_and_side(analysis, 1, |case, side| case.comparison(side).map(compared).unwrap_or_default())
}

pub fn compared(comparison: &Comparison) -> Cell {
    with_verdict([change(comparison), interval(comparison)], comparison.verdict)
}

pub fn judged(ratio: f64, interval: Option<Interval>, verdict: Verdict) -> Cell {
    with_verdict([Some(words::speed_change(ratio)), interval.map(|it| range(ratio, it))], verdict)
}

fn with_verdict([change, interval]: [Option<String>; 2], verdict: Verdict) -> Cell {
    let parts = [change, interval.map(|it| format!("({it})")), Some(format!("{:<9}", verdict.name()))];
    Cell { verdict: Some(verdict), ..Vec::from_iter(parts.into_iter().flatten()).join(" ").into() }
}

/// Whichever there are more of go down the page.
fn by_case_and_side(
    analysis: &Analysis,
    first_side: usize,
    cell: impl Fn(&JudgedCase, usize) -> Cell,
) -> Table {
    const ALWAYS_ACROSS: usize = 3;
    let (names, cases) = (&analysis.run.header.experiment.sides, &analysis.cases);
    let sides = first_side..names.len();
    if analysis.has_only_queries() || cases.iter().all(|case| case.case.workload.is_a_suite_step()) {
        return Table::default();
    }
    let (labels, figures) = if sides.len() > cases.len().max(ALWAYS_ACROSS) {
        let of_case =
            |case: &JudgedCase| Column::new(&case.title, sides.clone().map(|side| cell(case, side)));
        (
            Column::new("side", sides.clone().map(|side| names[side].name.clone())),
            Vec::from_iter(cases.iter().map(of_case)),
        )
    } else {
        let of_side = |side: usize| Column::new(&names[side].name, cases.iter().map(|case| cell(case, side)));
        (
            Column::new(
                "case",
                cases.iter().enumerate().map(|(position, case)| Cell::naming(position, &case.title)),
            ),
            sides.map(of_side).collect(),
        )
    };
    Table::of((!figures.is_empty()).then(|| labels.left()).into_iter().chain(figures))
}

pub fn published(analysis: &Analysis) -> Table {
    let pairings = analysis.beside_published();
    let column = |title: &str, cell: &dyn Fn(&Pairing) -> Option<String>| {
        Column::new(title, pairings.iter().map(|pairing| cell(pairing).unwrap_or_default()))
    };
    let shown = |pairing: &Pairing, value: f64| match pairing.figures.unit {
        Unit::Rate => format!("{}/s", words::figure(value)),
        Unit::Seconds => words::micros(value * 1e6),
        Unit::BytesPerOperation => format!("{}/op", words::amount(value)),
        Unit::Rows => format!("{} rows", words::whole(value)),
        Unit::Pages => format!("{} pages", words::whole(value)),
        Unit::Ratio => words::speed_change(value),
    };
    Table::of([
        column("workload", &|pairing| pairing.figures.workload.clone()).left(),
        column("side", &|pairing| Some(pairing.figures.side.clone())).left(),
        column("catalog", &|pairing| pairing.figures.catalog.clone()).left(),
        column("at", &|pairing| pairing.at.as_ref().map(ToString::to_string)).left(),
        column("published", &|pairing| Some(shown(pairing, pairing.published))),
        column("measured here", &|pairing| {
            Some(pairing.measured.map_or(NO_FIGURE.into(), |value| shown(pairing, value)))
        }),
        column("95 % interval", &|pairing| Some(range(pairing.measured?, pairing.interval?))),
        column("by the stand-in", &|pairing| pairing.measured.and(pairing.figures.beside.clone())).left(),
    ])
}
