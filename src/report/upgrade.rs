//! What pg_upgrade did for the sides that are newer than a base backup.

use super::section::Section;
use super::table::{Column, Table};
use crate::analysis::Analysis;
use crate::store::{Header, Upgraded};
use crate::words;
use serde_json::{Value, json};
use std::time::Duration;

fn upgraded(header: &Header, side: usize) -> Option<&Upgraded> {
    header.sides[side].restored.as_ref()?.upgraded.as_ref()
}

pub fn section(analysis: &Analysis) -> Option<Section> {
    let header = &analysis.run.header;
    let sides = header.experiment.sides.iter().enumerate();
    let rows = Vec::from_iter(sides.filter_map(|(index, side)| Some((&side.name, upgraded(header, index)?))));
    let span = |seconds: f64| words::span(Duration::from_secs_f64(seconds));
    let table = Table::of([
        Column::new("side", rows.iter().map(|(name, _)| (*name).clone())).left(),
        Column::new("from", rows.iter().map(|(_, it)| it.from.clone())).left(),
        Column::new("pg_upgrade --link", rows.iter().map(|(_, it)| span(it.seconds))),
        Column::new(
            "ANALYZE after it",
            rows.iter().map(|(_, it)| it.analyze_seconds.map(span).unwrap_or_default()),
        ),
        Column::new("", rows.iter().map(|(_, it)| it.remarks.join(" "))).left(),
    ]);
    (!rows.is_empty()).then(|| Section {
        title: "The upgrade".to_owned(),
        about: "pg_upgrade took a copy of the whole cluster. Each time is of one run on this machine."
            .to_owned(),
        tables: vec![(String::new(), table)],
    })
}

pub fn json(header: &Header, side: usize) -> Value {
    json!(upgraded(header, side))
}
