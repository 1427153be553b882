//! The tables of all that was seen on each side, whether or not it moved.

use super::figures::NO_FIGURE;
use super::table::{Column, Table};
use crate::analysis::{Analysis, JudgedCase, Metric};
use crate::words;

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
    [
        table("time per operation", parts.chain([whole]).collect()),
        table("wait event, per operation", events.collect()),
        table("measure", measures.into()),
    ]
}
