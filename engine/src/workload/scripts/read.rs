//! From a description to its scripts.

use crate::experiment::description::{Description, List, WorkloadTable, points};
use crate::experiment::insert_benchmark::InsertBenchmark;
use crate::experiment::{Files, Protocol, ScriptSource, Workload, WorkloadKind};
use crate::workload::reader::Reader;
use crate::{bad_input, suite};
use anyhow::Result;

pub const READER: Reader = Reader {
    read: |description, table, files| Ok(read(description, table, files)?.map(|workload| vec![workload])),
    refuse_unheeded: |_, _| Ok(()),
};

pub fn read(description: &Description, table: &WorkloadTable, files: &mut Files) -> Result<Option<Workload>> {
    let builtins = List::items(&table.builtin).iter().map(|name| {
        ScriptSource::builtin(name).map_err(|error| {
            bad_input!("{error}, {}, {}", suite::ALL.map(|it| it.name).join(", "), InsertBenchmark::NAME)
        })
    });
    let own = List::items(&table.file).iter().map(|name| ScriptSource::weighted_file(name, files));
    let scripts = builtins.chain(own).collect::<Result<Vec<_>>>()?;
    if scripts.is_empty() {
        return Ok(None);
    }
    if table.before_each.is_some() || table.fresh.or(table.cold) == Some(true) {
        return Err(bad_input!("{}", WorkloadTable::ONLY_FOR_JOBS));
    }
    if scripts.len() > 1 && scripts.iter().all(|script| script.weight.is_none()) {
        return Err(bad_input!(
            "several scripts in one workload are mixed\nhint: give each an @weight, or a [[workloads]] of its own"
        ));
    }
    ScriptSource::require_some_weight(&scripts)?;
    let usual =
        if scripts.iter().all(|script| script.builtin) { Protocol::Prepared } else { Protocol::Simple };
    Ok(Some(Workload {
        name: table.name.clone().unwrap_or_else(|| name_of(&scripts, ScriptSource::file_name)),
        kind: WorkloadKind::Scripts,
        points: points::of(table, description, false)?,
        protocol: description.protocol_of(table).unwrap_or(usual),
        scripts,
        in_sequence: description.is_in_sequence(table),
        suite: None,
    }))
}

/// "a.sql", or "a.sql@9 + b.sql@1".
pub fn name_of(scripts: &[ScriptSource], label: impl Fn(&ScriptSource) -> &str) -> String {
    let mixed = scripts.len() > 1 || scripts.iter().any(|script| script.weight.is_some());
    let name = |script: &ScriptSource| match mixed {
        true => format!("{}@{}", label(script), script.weight.unwrap_or(1)),
        false => label(script).to_owned(),
    };
    Vec::from_iter(scripts.iter().map(name)).join(" + ")
}
