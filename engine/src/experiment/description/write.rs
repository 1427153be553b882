//! An experiment as one file that can be run anywhere: no password, and the files it needs inside.

use super::forms::{BuildName, SideTable, Values};
use super::{Description, List, SideEntry};
use crate::experiment::{Experiment, Files, Settings, Side};
use crate::{password, words};
use anyhow::Result;
use std::collections::BTreeSet;
use std::time::Duration;
use toml::{Table, Value};

/// For a setting that is never obeyed, whose value we do not keep.
pub const LEFT_OUT: &str = "(left out)";

/// Configuration files are written out as the settings that they come to.
pub fn file(
    description: &Description,
    experiment: &Experiment,
    setup: Vec<String>,
    files: Files,
) -> Result<String> {
    let sides = experiment.sides.iter().map(|side| Ok(SideEntry::Table(Box::new(table(side)?))));
    let variables = experiment
        .variables
        .iter()
        .map(|(name, value)| (name.clone(), password::hide_value(name, value).into()));
    let carried = files.carried.iter().map(|(name, text)| (name.clone(), password::hide_in_sql(text)));
    let mut workloads = description.workloads.clone();
    for name in workloads.iter_mut().flatten().flat_map(|table| &mut table.queries) {
        *name = files.path(name).canonicalize()?.display().to_string();
    }
    Ok(toml::to_string(&Description {
        workloads,
        restore: experiment.dump.as_ref().map(|dump| dump.path.display().to_string()),
        globals: experiment.dump.as_ref().and_then(|dump| Some(dump.globals.as_ref()?.display().to_string())),
        before_upgrade: (experiment.dump.as_ref().and_then(|dump| dump.before_upgrade.as_ref()))
            .filter(|file| !file.is_carried)
            .map(|file| std::path::absolute(&file.path).map(|path| path.display().to_string()))
            .transpose()?
            .or(description.before_upgrade.clone()),
        extension: None,
        background: None,
        sides: List::of(sides.collect::<Result<Vec<_>>>()?),
        conf: None,
        method: description
            .method
            .clone()
            .filter(|method| Table::try_from(method).is_ok_and(|keys| !keys.is_empty())),
        settings: values(&experiment.settings),
        setup: List::of(setup),
        variables: Some(Values::from_iter(variables)).filter(|variables| !variables.is_empty()),
        files: (!files.carried.is_empty()).then(|| carried.collect()),
        ..description.clone()
    })?)
}

fn table(side: &Side) -> Result<SideTable> {
    let line = |words: &[String]| {
        (!words.is_empty()).then(|| shlex::try_join(words.iter().map(String::as_str))).transpose()
    };
    let build = side.build.to_string();
    Ok(SideTable {
        name: Some(side.name.clone()),
        build: BuildName(build),
        configure: line(&side.compilation.configure)?,
        cflags: side.compilation.cflags.clone(),
        patch: List::of(side.compilation.patches.iter().map(|patch| patch.path.display().to_string())),
        extension: List::of(side.extensions.iter().map(ToString::to_string)),
        initdb: line(&side.initdb)?,
        protocol: side.protocol.and_then(|protocol| protocol.to_string().parse().ok()),
        data_dir: side.storage.data_dir.as_ref().map(|folder| folder.display().to_string()),
        tablespace: side.storage.tablespace.as_ref().map(ToString::to_string),
        sampling: side.sampling,
        background: side.background.as_ref().map(|background| background.script.name.clone()),
        setup: List::of(side.setup_names.clone()),
        queries: side.rewritten_queries.as_ref().map(|folder| folder.display().to_string()),
        file: List::of(side.rewritten_files.clone()),
        conf: None,
        settings: values(&side.settings),
    })
}

fn values(settings: &Settings) -> Option<Values> {
    let ignored = settings.ignored.iter().map(|name| (name.clone(), LEFT_OUT.to_owned()));
    let all = ignored.chain(settings.values.clone()).map(|(name, value)| (name, value.into()));
    Some(Values::from_iter(all)).filter(|values| !values.is_empty())
}

/// What [`file`] wrote, with other sides.
fn with_sides(file: &str, sides: &[Side]) -> Result<String> {
    let mut whole: Table = file.parse()?;
    whole.insert("sides".into(), Value::try_from(sides.iter().map(table).collect::<Result<Vec<_>>>()?)?);
    Ok(toml::to_string(&whole)?)
}

/// What [`file`] wrote, with the builds and the seed that a run really had.
pub fn pinned(file: &str, builds: &[String], seed: u64) -> Result<String> {
    let mut table: Table = file.parse()?;
    let sides = match table.get_mut("sides") {
        Some(Value::Array(sides)) => sides.as_mut_slice(),
        only => only.map_or(&mut [][..], std::slice::from_mut),
    };
    for (side, build) in sides.iter_mut().filter_map(Value::as_table_mut).zip(builds) {
        side.insert("build".into(), build.as_str().into());
    }
    set_in_method(
        &mut table,
        "random-seed",
        i64::try_from(seed).map_or(seed.to_string().into(), Value::from),
    );
    Ok(toml::to_string(&table)?)
}

fn set_in_method(file: &mut Table, key: &str, value: Value) {
    if let Value::Table(method) = file.entry("method").or_insert(Table::new().into()) {
        method.insert(key.into(), value);
    }
}

impl Experiment {
    /// The same experiment on other sides.
    pub fn with_sides(&self, mut sides: Vec<Side>) -> anyhow::Result<Experiment> {
        name_apart(sides.iter_mut().map(|side| &mut side.name));
        let file = self.file.as_ref().map(|file| with_sides(file, &sides)).transpose()?;
        Ok(Experiment { sides, file, ..self.clone() })
    }

    /// The same experiment with this budget for each case.
    pub fn with_budget_for_each(&self, budget: Duration) -> Result<Experiment> {
        let budget = Duration::from_millis(budget.as_millis().max(1) as u64);
        let rewrite = |file: &String| {
            let mut table: Table = file.parse()?;
            set_in_method(&mut table, "budget", format!("{}ms", budget.as_millis()).into());
            anyhow::Ok(toml::to_string(&table)?)
        };
        let mut experiment =
            Experiment { file: self.file.as_ref().map(rewrite).transpose()?, ..self.clone() };
        experiment.method.budget = Some(budget);
        Ok(experiment)
    }
}

/// Numbers those that would be the same.
pub fn name_apart<'a>(names: impl Iterator<Item = &'a mut String>) {
    let mut taken = BTreeSet::new();
    for name in names {
        let (plain, mut number) = (words::printable(name), 1);
        name.clone_from(&plain);
        while !taken.insert(name.clone()) {
            number += 1;
            *name = format!("{plain} ({number})");
        }
    }
}
