//! What was compared and where: settings, builds, the machine, and how to do it again.

use super::figures::NO_FIGURE;
use super::table::{Column, Table};
use crate::experiment::{BuildSource, Side};
use crate::store::{Header, Run, SideRecord};
use anyhow::Result;
use std::collections::BTreeSet;

/// The table of builds says them better.
const NOT_WORTH_LISTING: [&str; 2] = ["server_version", "server_version_num"];

type CircumstanceRow = (String, Vec<Option<String>>);

/// What tells the sides apart, and in words what they share.
pub struct Facts {
    pub differing: Table,
    pub shared: Vec<String>,
}

/// Those that the user chose, and those that differ between the sides which have them. Swept ones are in
/// the cases' titles.
pub fn settings(header: &Header) -> Facts {
    let swept = BTreeSet::from_iter(header.experiment.cases().flat_map(|case| case.point.settings.keys()));
    let chosen =
        Vec::from_iter(header.experiment.sides.iter().map(|side| header.experiment.settings_of(side).values));
    let names = BTreeSet::from_iter(
        header
            .sides
            .iter()
            .flat_map(|side| side.settings.keys())
            .chain(chosen.iter().flat_map(|own| own.keys())),
    );
    let mut rows = Vec::new();
    for name in
        names.into_iter().filter(|name| !swept.contains(name) && !NOT_WORTH_LISTING.contains(&name.as_str()))
    {
        let value = |(side, own): (&SideRecord, &std::collections::BTreeMap<String, String>)| {
            side.settings.get(name).map(|setting| setting.value.clone()).or(own.get(name).cloned())
        };
        let values = Vec::from_iter(header.sides.iter().zip(&chosen).map(value));
        let is_chosen = chosen.iter().any(|own| own.contains_key(name));
        let differs = BTreeSet::from_iter(values.iter().flatten()).len() > 1;
        rows.extend((is_chosen || differs).then(|| (name.clone(), values)));
    }
    let (differing, shared) = split(rows, " = ");
    let side = |(index, side): (usize, &Side)| {
        Column::new(&side.name, differing.iter().map(|(_, values)| shown(&values[index]))).left()
    };
    let names = Column::new("setting", differing.iter().map(|(name, _)| name.clone())).left();
    let sides = header.experiment.sides.iter().enumerate().map(side);
    Facts { differing: Table::of([names].into_iter().chain(sides)), shared }
}

pub fn builds(header: &Header) -> Facts {
    type Fact = fn(&Side, &SideRecord) -> Option<String>;
    fn line(words: &[String]) -> Option<String> {
        (!words.is_empty()).then(|| words.join(" "))
    }
    let facts: [(&str, Fact); 12] = [
        ("version", |_, record| Some(record.build.version.clone())),
        ("from", |side, record| {
            Some(match &side.build {
                BuildSource::Version(_) => "conda-forge".to_owned(),
                BuildSource::Server(conninfo) => format!("the server at {}", conninfo.label()),
                other => record.build.exact(other),
            })
        }),
        ("changes", |_, record| line(&record.build.changes)),
        ("extensions", |_, record| line(&record.build.extensions)),
        ("compiler", |_, record| crate::analysis::compiler(&record.banner)),
        ("code flags", |_, record| Some(Vec::from_iter(crate::analysis::code_flags(record)?).join(" "))),
        ("configure", |side, _| line(&side.compilation.configure)),
        ("binary", |_, record| Some(format!("{}…", record.build.sha256.get(..12)?))),
        ("initdb", |side, _| line(&side.initdb)),
        ("protocol", |side, _| side.protocol.map(|protocol| protocol.to_string())),
        ("data directory in", |side, _| Some(side.storage.data_dir.as_ref()?.display().to_string())),
        ("tablespace in", |side, _| side.storage.tablespace.as_ref().map(ToString::to_string)),
    ];
    let sides = || header.experiment.sides.iter().zip(&header.sides);
    let rows = facts.map(|(name, fact)| {
        (name.to_owned(), Vec::from_iter(sides().map(|(side, record)| fact(side, record))))
    });
    let (differing, shared) = split(rows.into(), " ");
    let names = (!differing.is_empty())
        .then(|| Column::new("side", sides().map(|(side, _)| side.name.clone())).left());
    let facts = differing.iter().map(|(name, values)| Column::new(name, values.iter().map(shown)).left());
    Facts { differing: Table::of(names.into_iter().chain(facts)), shared }
}

/// The rows whose values differ, and the others as their name and value around `joint`.
fn split(rows: Vec<CircumstanceRow>, joint: &str) -> (Vec<CircumstanceRow>, Vec<String>) {
    let (shared, differing): (Vec<CircumstanceRow>, Vec<CircumstanceRow>) =
        rows.into_iter().partition(|(_, values)| values.iter().all(|value| *value == values[0]));
    let phrase = |(name, values): CircumstanceRow| Some(format!("{name}{joint}{}", values[0].as_ref()?));
    (differing, shared.into_iter().filter_map(phrase).collect())
}

fn shown(value: &Option<String>) -> String {
    value.clone().unwrap_or(NO_FIGURE.into())
}

pub fn machine(run: &Run) -> String {
    match run.merged.as_ref().map_or(1, |merged| merged.machines.len()) {
        1 => run.header.machine.to_string(),
        count => format!("{count} machines, of which the first has {}", run.header.machine),
    }
}

/// How to run it again.
pub struct Repetition {
    /// With the exact builds and the seed.
    pub file: String,
    pub command: String,
    /// What the file names and does not hold.
    pub notes: Vec<String>,
}

/// None for a run from before experiments had files.
pub fn repetition(header: &Header) -> Result<Option<Repetition>> {
    let command =
        [vec!["pgversus run experiment.toml"], header.experiment.required_flags()].concat().join(" ");
    Ok(header.pinned_file()?.map(|file| Repetition {
        file,
        command,
        notes: header.experiment.what_its_file_lacks(),
    }))
}
