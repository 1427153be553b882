//! The report for a terminal or a pipe. `console` drops the colours for pipes and NO_COLOR.

use super::sentence;
use crate::analysis::{Analysis, Comparison, JudgedCase, Metric, Verdict};
use crate::store::Listing;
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
        }
        for verdict in sentence::verdicts(analysis, position) {
            text += &format!("{}\n", style(wrap(&verdict, "")).bold());
        }
        if let Some(method) = sentence::method(case) {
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
    let any_failed = sides.clone().any(|side| case.failed(side) > 0);

    table(vec![
        column("side", &|side| header.experiment.sides[side].name.clone()).left(),
        column("version", &|side| header.sides[side].build.version.clone()).left(),
        column("ops/s", &|side| case.rate(side).map_or(NO_FIGURE.into(), words::figure)),
        column("failed", &|side| if any_failed { case.failed(side).to_string() } else { String::new() }),
        compared("change", &|comparison| Some(format!("{} %", words::change(comparison.ratio?)))),
        compared("95 % interval", &|comparison| comparison.interval.map(range)),
        compared("verdict", &|comparison| Some(coloured(comparison.verdict))).left(),
        time("p99", Metric::LatencyP99),
        time("server CPU/op", Metric::ServerCpu),
        compared("its change", &|comparison| {
            case.metrics.interval(Metric::ServerCpu, comparison.side).map(range)
        }),
    ])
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
