//! A suite's matrix of steps by sides, and a mix's scripts.

use super::figures::{self, NO_FIGURE};
use super::json_parts::params;
use super::section::Section;
use super::table::{Cell, Column, Table};
use crate::analysis::{Analysis, GroupMean, JudgedCase, SCRIPT_PERCENTILES, ScriptFigures, StepGroup};
use crate::store::Totals;
use crate::suite::Suite;
use crate::words::{self, quoted};
use serde_json::{Value, json};

fn definition(analysis: &Analysis) -> Option<&'static Suite> {
    analysis.run.header.experiment.suite.as_ref()?.definition()
}

pub fn notice(analysis: &Analysis) -> Option<String> {
    definition(analysis).map(|suite| suite.notice.to_owned()).filter(|notice| !notice.is_empty())
}

/// ", 4 clients".
fn point(analysis: &Analysis, group: &StepGroup) -> String {
    analysis.cases[group.cases[0]].params.iter().map(|param| format!(", {param}")).collect()
}

/// "18 is 6.6 % faster than 14 (95 % interval: +5.7 to +7.4 %)".
pub fn outcome(analysis: &Analysis, mean: &GroupMean, side: usize) -> String {
    let [baseline, side] = [0, side].map(|side| quoted(&analysis.run.header.experiment.sides[side].name));
    let outcome = match mean.interval {
        Some(it) if !it.contains(1.0) => words::speed_against(mean.ratio, &baseline),
        _ => {
            format!("is not surely faster or slower than {baseline}, at {}", words::speed_change(mean.ratio))
        }
    };
    let interval = mean.interval.map(|it| format!(" (95 % interval: {})", figures::range(mean.ratio, it)));
    format!("{side} {outcome}{}", interval.unwrap_or_default())
}

/// For a suite of queries, whose table has no groups.
pub fn leads(analysis: &Analysis) -> Vec<String> {
    let (sides, groups) = (&analysis.run.header.experiment.sides, analysis.step_groups());
    let lead = |group: &StepGroup, side: usize| {
        let mean = analysis.mean_of(&group.cases, side)?;
        let queries = words::count(group.cases.len(), "query");
        Some(format!(
            "By the geometric mean of {queries}{}, {}.",
            point(analysis, group),
            outcome(analysis, &mean, side)
        ))
    };
    let of_queries = groups
        .iter()
        .filter(|it| it.cases.len() > 1 && analysis.cases[it.cases[0]].case.workload.is_a_query());
    of_queries.flat_map(|group| (1..sides.len()).filter_map(move |side| lead(group, side))).collect()
}

pub fn matrix(analysis: &Analysis) -> Option<Section> {
    let (experiment, suite) = (&analysis.run.header.experiment, definition(analysis)?);
    let mut groups = analysis.step_groups();
    groups.retain(|group| !analysis.cases[group.cases[0]].case.workload.is_a_query());
    let table = |group: &StepGroup| {
        let cases = || group.cases.iter().map(|position| &analysis.cases[*position]);
        let has_a_mean = group.cases.len() > 1 && experiment.sides.len() > 1;
        let rate = |case: &JudgedCase| {
            let speed = case
                .record
                .value(0, Totals::speed)
                .filter(|speed| *speed > 0.0 && case.cause_of_invalidity().is_none());
            speed.map_or(NO_FIGURE.into(), |speed| figures::speed(case, speed))
        };
        let of_side = |side: usize| {
            let judged = |case: &JudgedCase| case.comparison(side).map(figures::compared).unwrap_or_default();
            let mean =
                analysis.mean_of(&group.cases, side).map_or(Cell::from(NO_FIGURE.to_owned()), |mean| {
                    figures::judged(mean.ratio, mean.interval, mean.verdict)
                });
            Column::new(&experiment.sides[side].name, cases().map(judged).chain(has_a_mean.then_some(mean)))
        };
        let name = |position: &usize| Cell::naming(*position, &analysis.cases[*position].case.workload.name);
        let names =
            group.cases.iter().map(name).chain(has_a_mean.then(|| "geometric mean".to_owned().into()));
        let rates = cases().map(rate).chain(has_a_mean.then(String::new));
        let first = [Column::new("step", names).left(), Column::new(&experiment.sides[0].name, rates)];
        (
            format!("{}{}", group.name, point(analysis, group)),
            Table::of(first.into_iter().chain((1..experiment.sides.len()).map(of_side))),
        )
    };
    let settings = Vec::from_iter(suite.settings.iter().map(|(name, value)| format!("{name}={value}")));
    (!groups.is_empty()).then(|| Section {
        title: suite.name.to_owned(),
        about: format!(
            "On {} {}: the baseline's speed, and each other side's against it with its 95 % interval. Unless you chose otherwise, it runs with {}.",
            experiment.suite.as_ref().map(|it| it.scale.to_string()).unwrap_or_default(),
            suite.unit,
            words::list(&settings, "and")
        ),
        tables: groups.iter().map(table).collect(),
    })
}

fn share(case: &JudgedCase, side: usize, script: &ScriptFigures) -> f64 {
    script.operations as f64 / case.scripts[side].iter().map(|it| it.operations).sum::<u64>() as f64
}

/// Each script's share and latency. Empty unless the workload mixes several.
pub fn of_scripts(analysis: &Analysis, case: &JudgedCase) -> Table {
    let sides = &analysis.run.header.experiment.sides;
    let on_each_side = |(place, name)| {
        (0..sides.len()).filter_map(move |side| Some((name, side, case.scripts[side].get(place)?)))
    };
    let names = case.case.workload.scripts.iter().map(|script| script.file_name());
    let rows = Vec::from_iter(
        names
            .enumerate()
            .flat_map(on_each_side)
            .filter(|(.., script): &(&str, _, &ScriptFigures)| script.operations > 0),
    );
    let percentile = |(place, percent): (usize, &f64)| {
        Column::new(
            &words::percentile(*percent),
            rows.iter().map(|row| row.2.percentiles[place].map_or(NO_FIGURE.into(), words::micros)),
        )
    };
    let first = [
        Column::new("script", rows.iter().map(|row| row.0.to_owned())).left(),
        Column::new("side", rows.iter().map(|row| sides[row.1].name.clone())).left(),
        Column::new("share", rows.iter().map(|row| format!("{:.1} %", share(case, row.1, row.2) * 100.0))),
        Column::new("mean latency", rows.iter().map(|row| words::micros(row.2.mean))),
    ];
    Table::of(first.into_iter().chain(SCRIPT_PERCENTILES.iter().enumerate().map(percentile)))
}

pub fn scripts_json(case: &JudgedCase, baseline: Option<usize>, side: usize) -> Value {
    let figures = |side: usize, place: usize| {
        let it = case.scripts[side].get(place)?;
        let [p50, p95, p99] = it.percentiles;
        Some(
            json!({ "share": share(case, side, it), "latency_mean_us": it.mean, "latency_p50_us": p50, "latency_p95_us": p95, "latency_p99_us": p99 }),
        )
    };
    let scripts = case.case.workload.scripts.iter().enumerate().take(case.scripts[side].len());
    let scripts = scripts.map(|(place, script)| {
        json!({ "name": script.file_name(), "baseline": baseline.and_then(|it| figures(it, place)), "side": figures(side, place) })
    });
    json!(Some(Vec::from_iter(scripts)).filter(|all| !all.is_empty()))
}

pub fn json(analysis: &Analysis) -> Option<(&'static str, Value)> {
    let (experiment, groups) = (&analysis.run.header.experiment, analysis.step_groups());
    let mean = |group: &StepGroup, side: usize| {
        let mean = analysis.mean_of(&group.cases, side)?;
        Some(json!({
            "group": group.name, "params": params(&analysis.cases[group.cases[0]].params), "side": experiment.sides[side].name,
            "ratio": mean.ratio, "low": mean.interval.map(|it| it.low), "high": mean.interval.map(|it| it.high), "verdict": mean.verdict.name(),
        }))
    };
    let means =
        groups.iter().flat_map(|group| (1..experiment.sides.len()).filter_map(move |side| mean(group, side)));
    let suite = experiment.suite.as_ref()?;
    Some((
        "suite",
        json!({ "name": suite.name, "scale": suite.scale, "notice": notice(analysis), "groups": Value::from_iter(means) }),
    ))
}
