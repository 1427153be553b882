//! The report as one page that needs no network. The template escapes every text.

mod charts;
mod flame;
mod history;
mod plot;
mod usage;

use super::circumstances::{self, Facts, Repetition};
use super::summary::{self, Digest};
use super::table::Table;
use super::{conclusion, evidence, figures, insert_benchmark, plans, section, sections, sentence, soak, why};
use crate::analysis::Analysis;
use anyhow::{Context, Result};
use askama::Template;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use plot::Chart;

/// With more cases, only the first is unfolded.
const MOST_CASES_OPEN: usize = 2;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    analysis: &'a Analysis<'a>,
    title: String,
    date: String,
    answer: Vec<String>,
    search: super::effect::Answer,
    /// With one case, its reasons stand right under the answer.
    reasons: Vec<(String, Vec<String>)>,
    sections: Vec<section::Section>,
    history: Vec<Chart>,
    ratios: Vec<Chart>,
    relative: Table,
    absolute: Table,
    curves: Vec<Chart>,
    sequences: Vec<Chart>,
    cases: Vec<CaseSection>,
    about_the_published: Vec<String>,
    published: Table,
    /// Queries that were only planned: each one's name, text and plans.
    planned: Vec<(&'a str, &'a str, Vec<Table>)>,
    findings: Vec<Digest<'a>>,
    minor_findings: Vec<Digest<'a>>,
    settings: Facts,
    builds: Facts,
    machine: String,
    repetition: Option<Repetition>,
    /// The experiment file, for a `data:` link.
    download: String,
    charting_script: &'a str,
}

struct CaseSection {
    position: usize,
    title: String,
    conditions: String,
    is_open: bool,
    tables: Vec<Table>,
    verdicts: Vec<String>,
    method: Option<String>,
    charts: Vec<Chart>,
    reasons: Vec<(String, Vec<String>)>,
    other_rows: Vec<(String, Table)>,
    is_a_query: bool,
    plans: Vec<plans::Shown>,
    /// A query's file, where no plan shows its statements.
    sql: Option<String>,
    flames: Vec<flame::Flame>,
    evidence: [Table; 3],
    usage: Vec<Chart>,
}

pub fn run(analysis: &Analysis) -> Result<String> {
    let header = &analysis.run.header;
    let section = |(position, case): (usize, &crate::analysis::JudgedCase)| {
        let tables = [
            figures::of_case(analysis, case),
            super::suite::of_scripts(analysis, case),
            figures::of_commands(analysis, case),
        ]
        .into_iter();
        let tables =
            tables.chain(insert_benchmark::of_step(analysis, case)).chain(soak::tables(analysis, case));
        let (plans, workload) = (plans::all(analysis, case), case.case.workload);
        Ok(CaseSection {
            position,
            is_a_query: workload.is_a_query(),
            sql: workload
                .scripts
                .first()
                .filter(|_| workload.is_a_query() && plans.is_empty())
                .map(|it| it.text.clone()),
            title: case.title.clone(),
            conditions: sentence::conditions(analysis, case),
            is_open: (position == 0 && !workload.is_a_query()) || analysis.cases.len() <= MOST_CASES_OPEN,
            tables: tables.filter(|_| !case.record.rounds.is_empty()).collect(),
            verdicts: if analysis.cases.len() > 1 {
                sentence::verdicts(analysis, position)
            } else {
                Vec::new()
            },
            method: sentence::method(case),
            charts: if case.record.is_a_soak() {
                history::of_soak(analysis, case)
            } else {
                charts::of_case(analysis, case)
            },
            reasons: if analysis.cases.len() > 1 { why::of_all(analysis, case) } else { Vec::new() },
            other_rows: header
                .rivals_told()
                .flat_map(|side| super::other_rows::of(analysis, case, side))
                .collect(),
            plans,
            flames: flame::of_case(analysis, case)?,
            evidence: evidence::tables(analysis, case),
            usage: usage::of_case(analysis, case),
        })
    };
    // The crate adds a second script, for formulas, which would read a name with dollar signs as one.
    let scripts = plotly::Plot::offline_js_sources();
    let (charting_script, _) = scripts.split_once("</script>").context("the charting script is missing")?;
    let repetition = circumstances::repetition(header)?;
    // With one round, a soak's speeds are no answer, and its own table has them.
    let is_about_speed =
        analysis.cases.iter().any(|case| !case.record.is_a_soak() || case.record.rounds.len() > 1);
    let of_speed = |table: Table| if is_about_speed { table } else { Table::default() };
    let mut cases = Vec::from_iter(analysis.cases.iter().enumerate());
    if analysis.has_only_queries() {
        cases.sort_by(|(_, a), (_, b)| {
            alphanumeric_sort::compare_str(&a.case.workload.name, &b.case.workload.name)
        });
    }
    let planned = analysis.planned_only().into_iter().map(|it| {
        (it.source.name.as_str(), it.source.text.as_str(), plans::of_the_planned(analysis, it.record))
    });
    let [findings, minor_findings] = summary::findings(analysis);
    let page = Page {
        analysis,
        title: summary::title(analysis),
        date: header.started.strftime("%F %R UTC").to_string(),
        answer: summary::answer(analysis),
        search: conclusion::answer(analysis),
        reasons: if let [only] = &analysis.cases[..] { why::of_all(analysis, only) } else { Vec::new() },
        sections: sections::all(analysis),
        history: history::of_watch(analysis).into_iter().chain(history::of_tuning(analysis)).collect(),
        ratios: charts::ratios(analysis),
        relative: of_speed(figures::relative(analysis)),
        absolute: of_speed(figures::absolute(analysis)),
        curves: charts::curves(analysis),
        sequences: charts::sequences(analysis),
        planned: planned.collect(),
        cases: cases.into_iter().map(section).collect::<Result<_>>()?,
        about_the_published: summary::about_the_published(analysis),
        published: figures::published(analysis),
        findings,
        minor_findings,
        settings: circumstances::settings(header),
        builds: circumstances::builds(header),
        machine: circumstances::machine(analysis.run),
        download: repetition
            .iter()
            .map(|repetition| utf8_percent_encode(&repetition.file, NON_ALPHANUMERIC).to_string())
            .collect(),
        repetition,
        charting_script,
    };
    Ok(page.render()?)
}
