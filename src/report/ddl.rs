//! What DDL adds to the system catalogs, in sentences, tables and JSON.

use super::figures::NO_FIGURE;
use super::section::Section;
use super::table::{Column, Table};
use crate::analysis::{Analysis, Cost, DensitySource, Footprint};
use crate::store::NewRelation;
use crate::words;
use serde_json::{Map, Value, json};

const MOST_RELATIONS: usize = 100;
const MOST_NAMED: usize = 3;

fn kind(relation: &NewRelation) -> &'static str {
    match relation.kind {
        'r' | 'p' | 'f' => "table",
        'i' | 'I' => "index",
        'S' => "sequence",
        't' => "TOAST table",
        'v' | 'm' => "view",
        _ => "type",
    }
}

fn side<'a>(analysis: &'a Analysis, footprint: &Footprint) -> &'a str {
    &analysis.run.header.experiment.sides[footprint.side].name
}

pub fn sentence(analysis: &Analysis, footprint: &Footprint) -> String {
    let start =
        format!("On {}, one run of {} adds", words::quoted(side(analysis, footprint)), footprint.workload);
    let Some(times) = footprint.ddl.times.iter().max().filter(|_| !footprint.costs.is_empty()) else {
        return format!("{start} nothing to the system catalogs.");
    };
    let most =
        footprint.costs.iter().take(MOST_NAMED).map(|cost| format!("{} to {}", cost.rows, cost.catalog));
    let beside = footprint.costs.iter().filter_map(|cost| Some(cost.index_bytes? + cost.toast_bytes?));
    let beside = match beside.reduce(|sum, bytes| sum + bytes) {
        Some(bytes) => format!("and {} more in indexes and TOAST", words::amount(bytes * *times as f64)),
        None => "without indexes and TOAST, which could not be measured".to_owned(),
    };
    format!(
        "{start} {} to {}, among them {}. With no vacuum, {} runs take {}, {beside}.",
        words::count(footprint.costs.iter().map(|cost| cost.rows as usize).sum(), "row"),
        words::count(footprint.costs.len(), "catalog"),
        words::list(&Vec::from_iter(most), "and"),
        words::whole(*times as f64),
        words::bytes(
            footprint.costs.iter().fold(0, |sum: u64, cost| sum.saturating_add(cost.after(*times).bytes))
        )
    )
}

pub fn sections<'a>(analysis: &'a Analysis) -> impl Iterator<Item = Section> + 'a {
    analysis.footprints.iter().map(|footprint| {
        let (record, is_by_width) =
            (footprint.record, footprint.costs.iter().any(|cost| cost.source == DensitySource::RowWidth));
        let basis = match (footprint.ddl.rows_per_page, &record.no_repeats) {
            (Some(_), _) => "The rows per page are as given.".to_owned(),
            (_, Some(reason)) if record.repeats == 0 => {
                format!(
                    "The rows per page follow from the rows' width, since it could not be run again: {reason}"
                )
            }
            _ => format!(
                "The rows per page were measured over {} more runs, each in a session of its own.{}",
                record.repeats,
                if is_by_width { " Those with ~ follow from the rows' width." } else { "" }
            ),
        };
        let tables = [
            ("Rows that one run adds, by relation:".to_owned(), by_relation(footprint)),
            (format!("By catalog. {basis}"), by_catalog(footprint)),
            ("What they grow by, if nothing is vacuumed meanwhile:".to_owned(), projections(footprint)),
        ];
        Section {
            title: format!("{} on {}", footprint.workload, side(analysis, footprint)),
            about: String::new(),
            tables: tables.into_iter().filter(|_| !footprint.costs.is_empty()).collect(),
        }
    })
}

fn by_relation(footprint: &Footprint) -> Table {
    let listed = &footprint.record.relations[..footprint.record.relations.len().min(MOST_RELATIONS)];
    let of = |relation: &NewRelation, cost: &Cost| relation.rows.get(cost.catalog).copied().unwrap_or(0);
    let rest = |cost: &Cost| cost.rows.saturating_sub(listed.iter().map(|relation| of(relation, cost)).sum());
    let has_rest = footprint.costs.iter().any(|cost| rest(cost) > 0);
    let labels = listed.iter().map(|relation| relation.name.clone());
    let labels =
        labels.chain(has_rest.then(|| "others, or dropped again".to_owned())).chain(["in all".to_owned()]);
    let counts = footprint.costs.iter().map(|cost| {
        let counts = listed
            .iter()
            .map(|relation| of(relation, cost))
            .chain(has_rest.then(|| rest(cost)))
            .chain([cost.rows]);
        Column::new(
            cost.catalog,
            counts.map(|count| if count > 0 { count.to_string() } else { String::new() }),
        )
    });
    let kinds = listed
        .iter()
        .map(kind)
        .chain(["", ""].into_iter().take(1 + usize::from(has_rest)))
        .map(str::to_owned);
    Table::of(
        [Column::new("relation", labels).left(), Column::new("kind", kinds).left()].into_iter().chain(counts),
    )
}

fn by_catalog(footprint: &Footprint) -> Table {
    let column =
        |title: &str, cell: fn(&Cost) -> String| Column::new(title, footprint.costs.iter().map(cell));
    Table::of([
        column("catalog", |cost| cost.catalog.to_owned()).left(),
        column("rows a run", |cost| cost.rows.to_string()),
        column("their bytes", |cost| words::amount(cost.bytes)),
        column("in its indexes", |cost| cost.index_bytes.map_or(NO_FIGURE.into(), words::amount)),
        column("rows per page", |cost| {
            format!(
                "{}{:.1}",
                if cost.source == DensitySource::RowWidth { "~" } else { "" },
                cost.rows_per_page
            )
        }),
    ])
}

fn projections(footprint: &Footprint) -> Table {
    let rows = footprint
        .ddl
        .times
        .iter()
        .flat_map(|times| footprint.costs.iter().map(|cost| (cost, cost.after(*times))));
    let rows = Vec::from_iter(rows);
    let count = |title: &str, pick: fn(&crate::analysis::Projection) -> u64| {
        Column::new(title, rows.iter().map(|(_, after)| words::whole(pick(after) as f64)))
    };
    let beside = |title: &str, pick: fn(&Cost) -> Option<f64>| {
        let each = rows.iter().map(|(cost, after)| Some(pick(cost)? * after.times as f64));
        Column::new(title, each.map(|bytes| bytes.map_or(NO_FIGURE.into(), words::amount)))
    };
    Table::of([
        count("runs", |after| after.times),
        Column::new("catalog", rows.iter().map(|(cost, _)| cost.catalog.to_owned())).left(),
        count("rows", |after| after.rows),
        count("pages", |after| after.pages),
        Column::new("size", rows.iter().map(|(_, after)| words::bytes(after.bytes))),
        beside("its indexes", |cost| cost.index_bytes),
        beside("its TOAST", |cost| cost.toast_bytes),
        Column::new(
            "size if nothing is pruned",
            rows.iter().map(|(cost, after)| {
                cost.bytes_if_all_kept(after.times).map(words::bytes).unwrap_or_default()
            }),
        ),
    ])
}

/// The keys that the run gains. `catalogs` is for the first file on the first side, and `ddl` for all.
pub fn json(analysis: &Analysis) -> Vec<(&'static str, Value)> {
    let catalogs = |footprint: &Footprint| {
        let of_catalog = |cost: &Cost| {
            let projected = footprint.ddl.times.iter().map(|times| cost.after(*times)).map(|after| {
                let [index_bytes, toast_bytes] = [cost.index_bytes, cost.toast_bytes].map(|bytes| Some((bytes? * after.times as f64).round()));
                json!({ "times": after.times, "rows": after.rows, "pages": after.pages, "bytes": after.bytes, "index_bytes": index_bytes, "toast_bytes": toast_bytes, "bytes_if_all_kept": cost.bytes_if_all_kept(after.times) })
            });
            let values = json!({
                "rows_per_run": cost.rows,
                "bytes_per_run": cost.bytes.round() as u64,
                "rows_per_page": cost.rows_per_page,
                "rows_per_page_from": match cost.source {
                    DensitySource::Given => "given",
                    DensitySource::Repeats => "repeats",
                    DensitySource::RowWidth => "row-width",
                },
                "projected": Value::from_iter(projected),
            });
            (cost.catalog.to_owned(), values)
        };
        Value::from(Map::from_iter(footprint.costs.iter().map(of_catalog)))
    };
    let whole = |footprint: &Footprint| {
        let relation = |relation: &NewRelation| json!({ "name": relation.name, "kind": kind(relation), "rows": relation.rows });
        json!({
            "workload": footprint.workload,
            "side": side(analysis, footprint),
            "repeats": footprint.record.repeats,
            "relations": Value::from_iter(footprint.record.relations.iter().map(relation)),
            "catalogs": catalogs(footprint),
        })
    };
    let first = analysis.footprints.first();
    first.map_or(Vec::new(), |first| {
        vec![("catalogs", catalogs(first)), ("ddl", analysis.footprints.iter().map(whole).collect())]
    })
}
