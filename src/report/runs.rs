//! The stored runs, and one experiment's ratios over those that repeated it.

use super::figures;
use super::json::FORMAT;
use super::table::{Column, Table};
use super::terminal::table;
use crate::analysis::{Analysis, Verdict};
use crate::store::Listing;
use serde_json::{Value, json};

/// One comparison in one run.
pub struct RunComparison {
    /// Its case's and side's place in the experiment.
    place: (usize, usize),
    /// The run, its start, the case, the two sides, the change and its interval.
    cells: [String; 6],
    verdict: Verdict,
    json: Value,
}

fn local(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string()
}

/// For a pipe, where there is no terminal to ask.
const USUAL_WIDTH: usize = 120;

/// None is a run that cannot be read.
pub fn outcome(analysis: Option<&Analysis>) -> String {
    analysis.map_or("unreadable".to_owned(), super::outcome::in_brief)
}

/// In place of the outcome, for a run that is not judged.
pub fn state(run: &Listing) -> String {
    if run.complete { "complete" } else { "incomplete" }.to_owned()
}

pub fn list(runs: &[Listing], outcomes: Vec<String>) -> String {
    if runs.is_empty() {
        return "No runs are stored yet. Try: pgversus compare 17 18\n".to_owned();
    }
    let column = |title: &str, cell: fn(&Listing) -> String| Column::new(title, runs.iter().map(cell)).left();
    let all = Table::of([
        column("run", |run| run.id.clone()),
        // The id has the date.
        column("at", |run| local(run.started).rsplit(' ').next().unwrap_or_default().to_owned()),
        column("sides", |run| {
            Vec::from_iter(run.experiment.sides.iter().map(|side| side.name.as_str())).join(" | ")
        }),
        column("workloads", |run| run.experiment.workload_names().join(", ")),
        column("shard", |run| run.experiment.shard.map(|shard| shard.to_string()).unwrap_or_default()),
        Column::new("outcome", outcomes).left(),
    ]);
    let width = console::Term::stdout().size_checked().map_or(USUAL_WIDTH, |(_, columns)| columns.into());
    let gaps = 2 * all.columns.len();
    table(&all.narrowed_to(width.saturating_sub(gaps)))
}

pub fn list_json(runs: &[Listing]) -> Value {
    let run = |run: &Listing| {
        json!({
            "run": run.id,
            "started": run.started,
            "complete": run.complete,
            "shard": run.experiment.shard,
            "sides": Value::from_iter(run.experiment.sides.iter().map(|side| side.name.as_str())),
            "workloads": Value::from_iter(run.experiment.workloads.iter().map(|workload| workload.name.as_str())),
        })
    };
    json!({ "format": FORMAT, "runs": Value::from_iter(runs.iter().map(run)) })
}

pub fn points(analysis: &Analysis) -> Vec<RunComparison> {
    let (run, mut points) = (analysis.run, Vec::new());
    // A branch's name stays, while its commit is what changes from run to run.
    let exact = |side: usize| {
        let build = &run.header.sides[side].build;
        let commit = build.source.as_ref().and_then(|source| source.rsplit_once('#'));
        let exact = commit.map_or(build.version.clone(), |(_, commit)| format!("{commit:.10}"));
        exact + if build.changes.is_empty() { "" } else { "+changes" }
    };
    for case in &analysis.cases {
        let position =
            run.header.experiment.cases().position(|it| std::ptr::eq(it.point, case.case.point)).unwrap_or(0);
        points.extend(case.comparisons.iter().map(|comparison| RunComparison {
            place: (position, comparison.side),
            cells: [
                run.id.clone(),
                local(run.header.started),
                case.title.clone(),
                format!("{} against {}", exact(comparison.side), exact(0)),
                figures::change(comparison).unwrap_or_default(),
                figures::interval(comparison).unwrap_or_default(),
            ],
            verdict: comparison.verdict,
            json: json!({
                "run": run.id,
                "started": run.header.started,
                "workload": case.case.workload.name,
                "params": super::json_parts::params(&case.params),
                "baseline": run.header.experiment.sides[0].name,
                "side": run.header.experiment.sides[comparison.side].name,
                "baseline_build": exact(0),
                "build": exact(comparison.side),
                "ratio": comparison.ratio,
                "low": comparison.interval.map(|interval| interval.low),
                "high": comparison.interval.map(|interval| interval.high),
                "verdict": comparison.verdict.name(),
            }),
        }));
    }
    points
}

/// `points` are in the order of their runs. Each case and side gets a table.
pub fn history(mut points: Vec<RunComparison>, sides: &[crate::experiment::Side]) -> String {
    points.sort_by_key(|point| point.place);
    let of_one = |points: &[RunComparison]| {
        let column = |title: &str, index: usize| {
            Column::new(title, points.iter().map(|point| point.cells[index].clone()))
        };
        let verdict = |point: &RunComparison| figures::verdict(Some(point.verdict));
        let shown = Table::of([
            column("run", 0).left(),
            column("started", 1).left(),
            column("builds", 3).left(),
            column("change", 4),
            column("95 % interval", 5),
            Column::new("verdict", points.iter().map(verdict)).left(),
        ]);
        let side =
            if sides.len() > 2 { format!(", on {}", sides[points[0].place.1].name) } else { String::new() };
        format!("{}{side}\n{}", console::style(&points[0].cells[2]).bold(), table(&shown))
    };
    match points.is_empty() {
        true => "This experiment has no ratios.\n".to_owned(),
        false => Vec::from_iter(points.chunk_by(|a, b| a.place == b.place).map(of_one)).join("\n"),
    }
}

pub fn history_json(points: Vec<RunComparison>) -> Value {
    json!({ "format": FORMAT, "history": Value::from_iter(points.into_iter().map(|point| point.json)) })
}
