//! From a description to its queries: each a workload of its own, or all in one mix.

use super::files;
use crate::bad_input;
use crate::experiment::description::{Description, WorkloadTable, points};
use crate::experiment::{Access, Driver, Experiment, Files, Protocol, ScriptSource, Workload, WorkloadKind};
use crate::workload::reader::{Reader, choice_for_scripts, refuse_any};
use anyhow::Result;

pub const READER: Reader = Reader { read, refuse_unheeded };

fn read(
    description: &Description,
    table: &WorkloadTable,
    files: &mut Files,
) -> Result<Option<Vec<Workload>>> {
    let Some(name) = &table.queries else {
        return refuse_any([(table.mix.is_some(), "`mix` goes with `queries`")]).map(|()| None);
    };
    let (keys, is_mixed) = (toml::Table::try_from(table)?, table.mix == Some(true));
    let is_heeded = |key: &str| {
        ["queries", "mix", "protocol", "scale", "sweep"].contains(&key)
            || (is_mixed && ["name", "clients", "threads", "time"].contains(&key))
    };
    if let Some(key) = keys.keys().find(|key| !is_heeded(key)) {
        return Err(bad_input!("`{key}` does not go with `queries`"));
    }
    if [description.sequence, description.soak, description.report_per_command].contains(&Some(true)) {
        return Err(bad_input!(
            "queries cannot be soaked, put in sequence or timed with -r\nhint: give one with -f instead"
        ));
    }
    let points = points::of(table, description, !is_mixed)?;
    let workload = |name: String, kind, scripts| Workload {
        name,
        kind,
        scripts,
        protocol: description.protocol_of(table).unwrap_or(Protocol::Extended),
        points: points.clone(),
        in_sequence: false,
        suite: None,
    };
    let sources = files::read_all(name, files)?;
    if is_mixed {
        let name = table.name.clone().unwrap_or_else(|| "mix".to_owned());
        return Ok(Some(vec![workload(name, WorkloadKind::Scripts, weighted(sources)?)]));
    }
    let alone = |source: ScriptSource| workload(source.name.clone(), WorkloadKind::Query, vec![source]);
    Ok(Some(sources.into_iter().map(alone).collect()))
}

/// By their calls. If none has any, they weigh alike.
fn weighted(mut sources: Vec<ScriptSource>) -> Result<Vec<ScriptSource>> {
    const TOTAL_WEIGHT: f64 = 1e9;
    let calls = |source: &ScriptSource| source.query.as_ref()?.notes.calls;
    let (total, count) = (sources.iter().filter_map(calls).reduce(|a, b| a + b), sources.len() as f64);
    for source in &mut sources {
        let share = match (calls(source), total) {
            (Some(own), Some(total)) => own / total,
            (_, None) => count.recip(),
            (None, Some(_)) => {
                return Err(bad_input!(
                    "{} has no share of the mix\nhint: begin it with a line such as `-- calls: 100`",
                    source.name
                ));
            }
        };
        source.weight = Some((share * TOTAL_WEIGHT).ceil() as u32);
        source.query.iter_mut().for_each(|query| query.commits = true);
    }
    ScriptSource::require_some_weight(&sources).map(|()| sources)
}

fn refuse_unheeded(
    description: &Description,
    experiment @ Experiment { workloads, .. }: &Experiment,
) -> Result<()> {
    let has_no_scripts = workloads.iter().all(|workload| workload.is_a_query() || workload.job().is_some());
    if let Some(flag) = choice_for_scripts(description)
        .filter(|_| has_no_scripts && workloads.iter().any(Workload::is_a_query))
    {
        return Err(bad_input!(
            "{flag} is for scripts, and queries take turns on one connection\n\
             hint: --rounds or --budget says for how long, and --mix runs them together as a load"
        ));
    }
    let is_simple = |workload: &Workload| {
        experiment.sides.iter().any(|side| workload.protocol_on(side) == Protocol::Simple)
    };
    refuse_any([
        (
            workloads
                .iter()
                .any(|it| it.has_queries() && (is_simple(it) || experiment.driver == Driver::Pgbench)),
            "queries are sent by our own driver, in the extended or prepared protocol\n\
             hint: leave out --driver pgbench and -M simple",
        ),
        (
            experiment.access == Access::WriteInPlace && workloads.iter().any(Workload::is_a_mix),
            "a mix would commit its changes to the server's own tables\nhint: run it on a copy, with --restore",
        ),
    ])
}
