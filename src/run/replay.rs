//! Readies the captured queries on one side, and plans those that cannot be run on all.

use super::rehearsal::{self, Use};
use crate::experiment::{Experiment, Query, ScriptSource};
use crate::host::interrupt;
use crate::measure::LoadedSide;
use crate::progress::Status;
use crate::script::Names;
use crate::store::ReplayRecord;
use crate::wire::{self, Connection};
use crate::{bad_input, password, replay, words};
use anyhow::{Context, Result};
use std::collections::BTreeMap;

/// By the query's name. Each is readied once in a run.
pub fn prepare(experiment: &Experiment, sides: &[LoadedSide]) -> Result<BTreeMap<String, ReplayRecord>> {
    let sources = experiment.workloads.iter().flat_map(|workload| &workload.scripts);
    let queries = sources.filter_map(|source| Some((source, source.query.as_ref()?)));
    let due = Vec::from_iter(
        queries.filter(|(_, query)| !query.notes.is_empty() && query.replayed.get().is_none()),
    );
    if due.is_empty() {
        return Ok(BTreeMap::new());
    }
    // What fails on the baseline says nothing about the others.
    let chosen = sides.iter().position(|side| side.version().can_force_generic_plans()).unwrap_or(0);
    let only_reads =
        experiment.workloads.iter().all(|workload| !workload.has_queries() || workload.only_queries());
    let (mut records, mut status) = (BTreeMap::new(), Status::start());
    rehearsal::in_a_transaction(
        &sides[chosen],
        if only_reads { Use::Reading } else { Use::Spending },
        |session| {
            session.query("SET LOCAL statement_timeout = '10s'")?;
            for (done, (source, query)) in due.iter().enumerate() {
                status.show(done as f64 / due.len() as f64, &format!("Finding values for {}", source.name));
                records.insert(source.name.clone(), ready(session, &sides[chosen], source, query)?);
            }
            Ok(())
        },
    )
    .with_context(|| experiment.on(chosen))?;

    let unrun =
        Vec::from_iter(due.iter().filter(|(_, query)| query.is_planned_only()).map(|(source, _)| *source));
    for (index, side) in sides.iter().enumerate().filter(|_| !unrun.is_empty()) {
        rehearsal::in_a_transaction(side, Use::Reading, |session| {
            for source in &unrun {
                let plan =
                    unless_fatal(replay::shape(session, side.version(), &source.parse(&mut Names::new())?))?;
                records.entry(source.name.clone()).or_default().plans.push(plan);
            }
            Ok(())
        })
        .with_context(|| experiment.on(index))?;
    }
    match experiment
        .workloads
        .iter()
        .find(|workload| workload.is_a_mix() && workload.drawn_scripts().count() == 0)
    {
        Some(_) => Err(bad_input!(
            "none of the queries can be run\nhint: without --mix, the report says why for each"
        )),
        None => Ok(records),
    }
}

fn ready(
    session: &mut Connection,
    side: &LoadedSide,
    source: &ScriptSource,
    query: &Query,
) -> Result<ReplayRecord> {
    let outcome = replay::prepare(session, side.version(), &source.parse(&mut Names::new())?, query);
    let is_the_servers = outcome.as_ref().is_err_and(|error| error.is::<wire::Error>());
    let (values, record) = match unless_fatal(outcome).with_context(|| source.name.clone())? {
        Ok((values, record)) => (Some(values), record),
        Err(cause) => {
            let obstacle = if is_the_servers {
                format!("it fails on {}: {cause}", words::quoted(side.name))
            } else {
                cause
            };
            (None, ReplayRecord { obstacle: Some(obstacle), ..ReplayRecord::default() })
        }
    };
    query.replayed.get_or_init(|| values);
    Ok(record)
}

/// The inner error is the query's own. A server's detail would quote the data.
fn unless_fatal<T>(outcome: Result<T>) -> Result<Result<T, String>> {
    interrupt::check()?;
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(error) => match error.downcast_ref::<wire::Error>() {
            Some(wire::Error::Server(it)) if !it.ends_the_session() => Ok(Err(password::hide(&it.message))),
            Some(_) => Err(error),
            None => Ok(Err(error.to_string())),
        },
    }
}
