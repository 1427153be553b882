//! A live database's catalogs, in sentences, a table and JSON.

use super::figures::NO_FIGURE;
use super::section::Section;
use super::table::{Column, Table};
use crate::analysis::{Analysis, Swelling, Waste};
use crate::store::{Bloat, Survey, Tool, Watch};
use crate::words;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

/// Besides any that are bloated.
const MOST_LISTED: usize = 12;

fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

fn largest_first(survey: &Survey) -> Vec<(&String, &Bloat)> {
    let mut catalogs = Vec::from_iter(&survey.catalogs);
    catalogs.sort_by_key(|(_, bloat)| std::cmp::Reverse(bloat.relation.all_bytes()));
    catalogs
}

fn mean_rows_per_page(bloat: &Bloat) -> Option<f64> {
    let by_counts =
        (bloat.pages > 0).then(|| (bloat.live_rows + bloat.relation.dead_rows) as f64 / bloat.pages as f64);
    bloat.rows_per_page.map(|[_, _, mean, _]| mean).or(by_counts)
}

pub fn sentence(watch: &Watch) -> String {
    let catalogs = largest_first(&watch.latest);
    let bloated =
        Vec::from_iter(catalogs.iter().filter(|(_, bloat)| Waste::of(bloat).is_some()).map(|(name, _)| name));
    let sum = |pick: fn(&Bloat) -> u64| catalogs.iter().map(|(_, bloat)| pick(bloat)).sum::<u64>();
    format!(
        "At {}, the system catalogs take {} with their indexes and TOAST, and hold {}{} dead rows. {}.",
        local(watch.latest.time),
        words::bytes(sum(|bloat| bloat.relation.all_bytes())),
        if catalogs.iter().all(|(_, bloat)| bloat.is_exact) { "" } else { "about " },
        words::whole(sum(|bloat| bloat.relation.dead_rows) as f64),
        match bloated.len() {
            0 => "None is bloated".to_owned(),
            count =>
                format!("{} {} bloated", words::list(&bloated, "and"), if count == 1 { "is" } else { "are" }),
        }
    )
}

pub fn section(analysis: &Analysis) -> Option<Section> {
    let (watch, header) = (analysis.run.watch.as_ref()?, &analysis.run.header);
    let mut listed = largest_first(&watch.latest).into_iter().enumerate();
    let listed = Vec::from_iter(
        listed
            .by_ref()
            .filter(|(rank, (_, bloat))| *rank < MOST_LISTED || Waste::of(bloat).is_some())
            .map(|(_, it)| it),
    );
    let column = |title: &str, cell: &dyn Fn(&str, &Bloat) -> Option<String>| {
        Column::new(title, listed.iter().map(|(name, bloat)| cell(name, bloat).unwrap_or(NO_FIGURE.into())))
    };
    let marked = |bloat: &Bloat, text: String| Some(if bloat.is_exact { text } else { format!("~{text}") });
    let growth = |name: &str, bloat: &Bloat| {
        let [first, _] = watch.series.get(name)?.ends()?;
        Some(words::amount(bloat.relation.all_bytes() as f64 - first.all_bytes() as f64))
    };
    let columns = [
        Some(column("catalog", &|name, _| Some(name.to_owned())).left()),
        Some(column("size", &|_, bloat| Some(words::bytes(bloat.relation.bytes)))),
        Some(column("indexes", &|_, bloat| Some(words::bytes(bloat.relation.index_bytes)))),
        (watch.surveys > 1).then(|| column("grown by", &growth)),
        Some(column("live rows", &|_, bloat| marked(bloat, words::whole(bloat.live_rows as f64)))),
        Some(column("dead rows", &|_, bloat| marked(bloat, words::whole(bloat.relation.dead_rows as f64)))),
        Some(column("free", &|_, bloat| {
            marked(bloat, format!("{} %", (bloat.free_bytes? * 100).checked_div(bloat.relation.bytes)?))
        })),
        Some(column("rows per page", &|_, bloat| match bloat.rows_per_page {
            Some([least, most, mean, _]) => Some(format!("{mean:.1} ({least} to {most})")),
            None => marked(bloat, format!("{:.1}", mean_rows_per_page(bloat)?)),
        })),
        Some(column("last vacuum", &|_, bloat| bloat.last_vacuum.map(local)).left()),
        Some(column("last analyze", &|_, bloat| bloat.last_analyze.map(local)).left()),
    ];
    let counting = match watch.latest.pgstattuple {
        Tool::Used if listed.iter().all(|(_, bloat)| bloat.is_exact) => {
            "pgstattuple counted the rows and the free space."
        }
        Tool::Used => "pgstattuple counted the rows and the free space. Figures with ~ are estimates.",
        Tool::NotInstalled => {
            "Figures with ~ are estimates from the statistics; with the extension pgstattuple they would be counted."
        }
        Tool::NotPermitted => {
            "Figures with ~ are estimates from the statistics, since pgstattuple needs the role pg_stat_scan_tables."
        }
    };
    let inspecting = match watch.latest.pageinspect {
        Tool::Used => " The rows per page are from pageinspect, over up to 200 pages.",
        Tool::NotPermitted => " pageinspect needs a superuser.",
        Tool::NotInstalled => "",
    };
    let since = (watch.surveys > 1)
        .then(|| format!("The last of {} surveys since {}.", watch.surveys, local(header.started)));
    Some(Section {
        title: format!(
            "The catalogs of {} (PostgreSQL {})",
            header.experiment.sides[0].name, header.sides[0].build.version
        ),
        about: since.unwrap_or_default(),
        tables: vec![(
            format!("The largest. {counting}{inspecting}"),
            Table::of(columns.into_iter().flatten()),
        )],
    })
}

/// The keys that the run gains. The series are left out of what is printed while it goes on.
pub fn json(analysis: &Analysis) -> Vec<(&'static str, Value)> {
    let Some(Watch { latest, surveys, series }) = &analysis.run.watch else { return Vec::new() };
    let catalog = |(name, bloat): (&String, &Bloat)| {
        let of_pages = |place: usize| bloat.rows_per_page.map(|figures| figures[place]);
        let values = json!({
            "bytes": bloat.relation.bytes,
            "index_bytes": bloat.relation.index_bytes,
            "pages": bloat.pages,
            "live_rows": bloat.live_rows,
            "dead_rows": bloat.relation.dead_rows,
            "free_bytes": bloat.free_bytes,
            "estimated": !bloat.is_exact,
            "bloated": Waste::of(bloat).is_some(),
            "rows_per_page": { "min": of_pages(0), "max": of_pages(1), "mean": mean_rows_per_page(bloat), "mode": of_pages(3) },
            "last_vacuum": bloat.last_vacuum,
            "last_analyze": bloat.last_analyze,
        });
        (name.clone(), values)
    };
    let has_changed = |it: &Swelling| it.series.points.iter().any(|(_, relation)| *relation != it.first);
    let changed = Swelling::of_each(series).into_iter().filter(has_changed);
    let series = analysis
        .run
        .complete
        .then(|| Map::from_iter(changed.map(|it| (it.name.to_owned(), super::soak::series(&it)))));
    vec![
        ("catalogs", Map::from_iter(latest.catalogs.iter().map(catalog)).into()),
        ("time", json!(latest.time)),
        ("surveys", json!(surveys)),
        ("extensions", json!({ "pgstattuple": latest.pgstattuple, "pageinspect": latest.pageinspect })),
        ("catalog_series", json!(series)),
    ]
}
