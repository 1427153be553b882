//! From a description to its queries, each a workload of its own.

use super::files;
use crate::bad_input;
use crate::experiment::description::{Description, WorkloadTable, points};
use crate::experiment::{Experiment, Files, Protocol, ScriptSource, Workload, WorkloadKind};
use crate::workload::reader::{Reader, choice_for_scripts};
use anyhow::Result;

pub const READER: Reader = Reader { read, refuse_unheeded };

fn read(
    description: &Description,
    table: &WorkloadTable,
    files: &mut Files,
) -> Result<Option<Vec<Workload>>> {
    let Some(name) = &table.queries else { return Ok(None) };
    let keys = toml::Table::try_from(table)?;
    if let Some(key) =
        keys.keys().find(|key| !["queries", "protocol", "scale", "sweep"].contains(&key.as_str()))
    {
        return Err(bad_input!("`{key}` does not go with `queries`"));
    }
    if [description.sequence, description.soak, description.report_per_command].contains(&Some(true)) {
        return Err(bad_input!(
            "queries take turns in shared rounds, so they cannot be soaked, put in sequence or timed with -r\n\
             hint: give one with -f instead"
        ));
    }
    let points = points::of(table, description, true)?;
    let workload = |source: ScriptSource| Workload {
        name: source.name.clone(),
        kind: WorkloadKind::Query,
        scripts: vec![source],
        protocol: description.protocol_of(table).unwrap_or(Protocol::Extended),
        points: points.clone(),
        in_sequence: false,
    };
    Ok(Some(files::read_all(name, files)?.into_iter().map(workload).collect()))
}

fn refuse_unheeded(description: &Description, Experiment { workloads, .. }: &Experiment) -> Result<()> {
    let has_no_scripts = workloads.iter().all(|workload| workload.is_a_query() || workload.job().is_some());
    match choice_for_scripts(description)
        .filter(|_| has_no_scripts && workloads.iter().any(Workload::is_a_query))
    {
        Some(flag) => Err(bad_input!(
            "{flag} is for scripts, and queries take turns on one connection\nhint: --rounds or --budget says for how long"
        )),
        None => Ok(()),
    }
}
