//! All that was seen on each side, whether or not it moved, as tables and as JSON.

use super::figures::NO_FIGURE;
use super::table::{Column, Table};
use super::{doubts, why};
use crate::analysis::{Analysis, ComparedStatement, Explanation, JudgedCase, Metric, Results, TimePart};
use crate::words;
use serde_json::{Map, Value, json};

const MOST_EVENTS: usize = 10;

/// Where an operation's time went, the wait events, and the other measures.
pub fn tables(analysis: &Analysis, case: &JudgedCase) -> [Table; 3] {
    let sides = &analysis.run.header.experiment.sides;
    let table = |title: &str, rows: Vec<(String, Vec<Option<String>>)>| {
        let rows = Vec::from_iter(rows.into_iter().filter(|(_, values)| values.iter().any(Option::is_some)));
        let values = |(side, named): (usize, &crate::experiment::Side)| {
            Column::new(
                &named.name,
                rows.iter().map(|(_, values)| values[side].clone().unwrap_or(NO_FIGURE.into())),
            )
        };
        let labels = Column::new(title, rows.iter().map(|(label, _)| label.clone())).left();
        Table::of([labels].into_iter().chain(sides.iter().enumerate().map(values)))
    };
    let row = |label: &str, value: &dyn Fn(usize) -> Option<String>| {
        (label.to_owned(), (0..sides.len()).map(value).collect())
    };

    let breakdowns = Vec::from_iter((0..sides.len()).map(|side| case.breakdown(side)));
    let parts = breakdowns[0].iter().enumerate().map(|(index, (part, _))| {
        row(part.names().1, &|side| breakdowns[side].get(index)?.1.map(words::micros))
    });
    let whole = row("in all", &|side| case.time_per_operation(side).map(words::micros));

    let mut events = case.wait_events();
    let longest = |event| (0..sides.len()).filter_map(|side| case.time_in(event, side)).fold(0.0, f64::max);
    let order = Vec::from_iter(events.iter().map(longest));
    let mut ranked = Vec::from_iter(order.into_iter().zip(events.drain(..)));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let events = ranked
        .iter()
        .take(MOST_EVENTS)
        .map(|(_, event)| row(&event.name, &|side| case.time_in(event, side).map(words::micros)));

    let measures = Metric::ALL.map(|metric| {
        row(metric.title(), &|side| case.metrics.value(metric, side).map(|value| metric.show(value)))
    });
    let of_one_run = row("Buffers in one run under EXPLAIN", &|side| {
        case.buffers_of_one_run(side).map(|it| words::whole(it as f64))
    });
    let is_uncounted =
        |side| case.case.workload.is_a_query() && case.metrics.value(Metric::Buffers, side).is_none();
    let gap = row("Buffers in the rounds, which are counted only for a query that looks changed", &|side| {
        is_uncounted(side).then(|| "not counted".to_owned())
    });
    [
        table("time per operation", parts.chain([whole]).collect()),
        table("wait event, per operation", events.collect()),
        table("measure", measures.into_iter().chain([of_one_run, gap]).collect()),
    ]
}

/// The keys that a result gains. Without a baseline, `side` is the only one.
pub fn json(
    analysis: &Analysis,
    case: &JudgedCase,
    baseline: Option<usize>,
    side: usize,
) -> [(&'static str, Value); 9] {
    let both = |value: &dyn Fn(usize) -> Option<f64>| json!({ "baseline": baseline.and_then(value), "side": value(side) });
    let part = |(part, _): (TimePart, _)| {
        let time = |side| case.breakdown(side).into_iter().find(|(known, _)| *known == part)?.1;
        (part.names().0.to_owned(), both(&time))
    };
    let events = case
        .wait_events()
        .into_iter()
        .map(|event| (event.name.clone(), both(&|side| case.time_in(&event, side))));
    let explanation = Explanation::of(case, side).map(|explanation| {
        json!({
            "text": why::of(analysis, case, side).join(" "),
            "time": Value::from_iter(explanation.parts.iter().map(|moved| moved.part.names().0)),
            "metrics": Value::from_iter(explanation.measures.iter().map(|(metric, _)| metric.name())),
        })
    });
    let statement = |statement: ComparedStatement| {
        json!({
            "place": statement.place,
            "text": statement.text,
            "baseline_sql": baseline.map(|_| &statement.sql[0]),
            "sql": statement.sql[1],
            "baseline_execution": baseline.and(statement.records[0].execution.as_ref()),
            "execution": statement.records[1].execution,
            "other_rows": statement.difference().map(|it| {
                let parameters = Map::from_iter(it.parameters.iter().map(|(name, value)| (name.clone(), json!(value))));
                json!({ "parameters": parameters, "columns": it.columns, "baseline_only": it.rows[0], "side_only": it.rows[1] })
            }),
            "baseline_plan": baseline.map(|_| &statement.records[0].plan),
            "plan": statement.records[1].plan,
            "same_results": baseline.and(match statement.results() {
                Results::Same => Some(true),
                Results::Differ(_) | Results::Tied | Results::MayDiffer => Some(false),
                Results::NotCompared => None,
            }),
            "baseline_rows": baseline.and(statement.records[0].rows),
            "rows": statement.records[1].rows,
        })
    };
    let doubts = case.doubts(&analysis.run.header, side).into_iter().map(|doubt| doubts::wording(doubt).name);
    let functions = case.functions(side).map(|functions| {
        Value::from_iter(
            functions.iter().map(|it| json!({ "name": it.name, "baseline": it.from, "side": it.to })),
        )
    });
    [
        ("explanation", json!(explanation)),
        ("time_us_per_op", Map::from_iter(case.breakdown(side).into_iter().map(part)).into()),
        ("waits_us_per_op", json!((case.wait_samples(side) > 0).then(|| Map::from_iter(events)))),
        ("statements", case.statements(side).into_iter().map(statement).collect()),
        ("doubts", doubts.collect()),
        ("functions_us_per_op", json!(functions)),
        ("baseline_usage", json!(baseline.map(|baseline| case.usage_over_time(baseline)))),
        ("usage", json!(case.usage_over_time(side))),
        (
            "wait_samples",
            json!({ "baseline": baseline.map(|baseline| case.wait_samples(baseline)), "side": case.wait_samples(side) }),
        ),
    ]
}
