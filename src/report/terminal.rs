//! The report for a terminal or a pipe. `console` drops the colours for pipes and NO_COLOR.

use super::sentence;
use crate::analysis::{Analysis, Comparison, JudgedCase, Metric, Verdict};
use crate::experiment::Access;
use crate::store::{Listing, Totals};
use crate::words;
use console::{Alignment, Term, measure_text_width, pad_str, style};

const WIDEST_TEXT: usize = 100;
const NO_FIGURE: &str = "-";

pub fn run(analysis: &Analysis) -> String {
    let mut text = String::new();
    for (position, case) in analysis.cases.iter().enumerate() {
        text += &format!("\n{}{}\n\n", style(&case.title).bold(), style(conditions(analysis, case)).dim());
        if !case.record.rounds.is_empty() {
            text += &format!("{}\n", case_table(analysis, case));
            if analysis.run.header.experiment.driving.per_command {
                text += &format!("{}\n", command_table(analysis, case));
            }
        }
        for verdict in sentence::verdicts(analysis, position) {
            text += &format!("{}\n", style(wrap(&verdict, "")).bold());
        }
        if let Some(method) = sentence::method(analysis, case) {
            text += &format!("{}\n", style(wrap(&method, "")).dim());
        }
    }
    for finding in &analysis.findings {
        let case = finding.case.filter(|_| analysis.cases.len() > 1);
        let scope = case.map(|position| format!(" ({})", analysis.cases[position].title)).unwrap_or_default();
        text +=
            &format!("\n{}{scope}\n{}\n", style(finding.code.name()).yellow(), wrap(&finding.message, "  "));
    }
    let run = analysis.run;
    let state = if run.complete { "" } else { ", which is incomplete" };
    text + &format!("\n{}\n", style(format!("Stored as run {}{state}.", run.id)).dim())
}

fn conditions(analysis: &Analysis, case: &JudgedCase) -> String {
    let experiment = &analysis.run.header.experiment;
    let mut parts =
        Vec::from_iter(experiment.tables.as_ref().map(|tables| format!("scale {}", tables.scale)));
    let mut protocols: Vec<String> =
        experiment.sides.iter().map(|side| case.case.workload.protocol_on(side).to_string()).collect();
    protocols.sort();
    protocols.dedup();
    parts.push(format!("{} protocol", words::list(&protocols, "and")));
    if case.case.load.clients > 1 && !experiment.sweeps_threads() {
        parts.push(words::count(case.case.load.threads, "thread"));
    }
    parts.extend(experiment.tcp.then(|| "TCP".to_owned()));
    let driving = experiment.driving;
    parts.extend(driving.rate.map(|rate| format!("fixed at {rate} a second")));
    parts.extend(
        driving
            .latency_limit
            .map(|limit| format!("latency limit {}", words::micros(limit.as_secs_f64() * 1e6))),
    );
    parts.extend(driving.reconnect.then(|| "a connection for each operation".to_owned()));
    parts.extend((experiment.access != Access::Scratch).then(|| "in place".to_owned()));
    parts.extend(
        analysis.run.header.pgbench_version.as_ref().map(|version| format!("driven by pgbench {version}")),
    );
    format!(" ({})", parts.join(", "))
}

fn case_table(analysis: &Analysis, case: &JudgedCase) -> String {
    let header = &analysis.run.header;
    let sides = 0..header.sides.len();
    let comparison = |side: usize| case.comparisons.get(side.checked_sub(1)?);
    let column = |title: &str, cell: &dyn Fn(usize) -> String| Column::new(title, sides.clone().map(cell));
    let compared = |title: &str, cell: &dyn Fn(&Comparison) -> Option<String>| {
        column(title, &|side| comparison(side).and_then(cell).unwrap_or_default())
    };
    let time = |title: &str, metric| {
        column(title, &|side| case.metrics.value(metric, side).map_or(NO_FIGURE.into(), words::micros))
    };
    let range = |interval: crate::stats::Interval| words::change_range(interval.low, interval.high);
    // Such a column is left empty, and so left out, unless some side has something to count.
    let counted = |title: &str, count: fn(&Totals) -> u64| {
        let any = sides.clone().any(|side| case.record.sum(side, count) > 0);
        column(title, &|side| if any { case.record.sum(side, count).to_string() } else { String::new() })
    };
    let at_fixed_rate = |column: Column| {
        if header.experiment.driving.rate.is_some() { column } else { Column::new("", std::iter::empty()) }
    };
    let change = |comparison: &Comparison| {
        let bound = comparison.timed_out.map_or("", |side| if side == 0 { "over " } else { "below " });
        Some(format!("{bound}{} %", words::change(comparison.ratio?)))
    };

    table(vec![
        column("side", &|side| header.experiment.sides[side].name.clone()).left(),
        column("version", &|side| header.sides[side].build.version.clone()).left(),
        column("ops/s", &|side| case.rate(side).map_or(NO_FIGURE.into(), words::figure)),
        counted("failed", |totals| totals.failed),
        counted("retries", |totals| totals.retries),
        counted("skipped", Totals::skipped),
        counted("late", |totals| totals.late),
        at_fixed_rate(time("mean latency", Metric::LatencyMean)),
        compared(if header.experiment.driving.rate.is_some() { "speed" } else { "change" }, &change),
        compared("95 % interval", &|comparison| comparison.interval.map(range)),
        compared("verdict", &|comparison| Some(coloured(comparison.verdict))).left(),
        at_fixed_rate(time("p50", Metric::LatencyP50)),
        time("p99", Metric::LatencyP99),
        time("server CPU/op", Metric::ServerCpu),
        compared("its change", &|comparison| {
            case.metrics.interval(Metric::ServerCpu, comparison.side).map(range)
        }),
    ])
}

/// Each command's mean latency on each side.
fn command_table(analysis: &Analysis, case: &JudgedCase) -> String {
    let labels = case.command_labels();
    let side = |(side, named): (usize, &crate::experiment::Side)| {
        let commands = case.commands(side);
        let mean = |index| commands.get(index).and_then(crate::driver::CommandTally::mean_seconds);
        Column::new(
            &named.name,
            (0..labels.len())
                .map(|index| mean(index).map_or(NO_FIGURE.into(), |seconds| words::micros(seconds * 1e6))),
        )
    };
    let text = labels
        .iter()
        .map(|(_, text)| console::truncate_str(&text.replace(char::is_control, " "), 60, "...").into_owned());
    let sides = analysis.run.header.experiment.sides.iter().enumerate().map(side);
    table(sides.chain([Column::new("command", text).left()]).collect())
}

fn coloured(verdict: Verdict) -> String {
    let word = style(verdict.name());
    match verdict {
        Verdict::Faster => word.green(),
        Verdict::Slower | Verdict::Invalid => word.red(),
        Verdict::Undecided => word.yellow(),
        Verdict::Same => word,
    }
    .to_string()
}

pub fn list(runs: &[Listing]) -> String {
    if runs.is_empty() {
        return "No runs are stored yet. Try: pgversus compare 17 18\n".to_owned();
    }
    let column = |title: &str, cell: fn(&Listing) -> String| Column::new(title, runs.iter().map(cell)).left();
    table(vec![
        column("run", |run| run.id.clone()),
        column("started", |run| {
            run.started.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string()
        }),
        column("sides", |run| {
            Vec::from_iter(run.experiment.sides.iter().map(|side| side.name.as_str())).join(" | ")
        }),
        column("workloads", |run| {
            Vec::from_iter(run.experiment.workloads.iter().map(|workload| workload.name.as_str())).join(", ")
        }),
        column("state", |run| if run.complete { "complete" } else { "incomplete" }.to_owned()),
    ])
}

pub struct Column {
    title: String,
    cells: Vec<String>,
    alignment: Alignment,
}

impl Column {
    pub fn new(title: &str, cells: impl Iterator<Item = String>) -> Self {
        Column { title: title.to_owned(), cells: cells.collect(), alignment: Alignment::Right }
    }

    pub fn left(self) -> Self {
        Column { alignment: Alignment::Left, ..self }
    }
}

/// Columns with nothing in them are left out.
pub fn table(mut columns: Vec<Column>) -> String {
    columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
    let mut lines = vec![String::new(); columns.first().map_or(0, |column| column.cells.len() + 1)];
    for column in columns {
        let cells = Vec::from_iter([style(column.title).dim().to_string()].into_iter().chain(column.cells));
        let width = cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(&cells) {
            *line += &format!("  {}", pad_str(cell, width, column.alignment, None));
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// Only a terminal gets line breaks: in a pipe, a sentence stays on one line for grep.
fn wrap(text: &str, indent: &str) -> String {
    let width =
        Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| WIDEST_TEXT.min(columns.into()));
    // A number stays on the line with its percent sign.
    let text = text.replace(" %", "\u{a0}%");
    let options = textwrap::Options::new(width).initial_indent(indent).subsequent_indent(indent);
    textwrap::fill(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)).replace('\u{a0}', " ")
}
