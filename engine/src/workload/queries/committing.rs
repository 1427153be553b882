//! Where sides differ by a setup such as an index, queries that update rows commit.
//!
//! A row whose update is rolled back stays on its full page, so no update is ever HOT. That would hide more than half of
//! what an index costs it.

use crate::experiment::{Experiment, ScriptSource};
use crate::measure::RunningSide;
use crate::script::words_of;
use crate::wire;
use crate::workload::scripts::{self, ScriptRun};
use anyhow::Result;

pub fn commit_updates_under_a_setup(experiment: &mut Experiment) {
    let sides = &experiment.sides;
    let has_a_cure = sides.iter().any(|side| side.is_built_like(&sides[0]) && side.setup != sides[0].setup);
    if has_a_cure && !experiment.has_existing_sides() {
        let queries = experiment.workloads.iter_mut().filter(|workload| workload.is_a_query());
        for source in
            queries.flat_map(|workload| &mut workload.scripts).filter(|source| can_update_again(source))
        {
            source.query.iter_mut().for_each(|query| query.commits = true);
        }
    }
}

/// A committed DELETE finds nothing the second time, and only a captured INSERT gets new keys.
fn can_update_again(source: &ScriptSource) -> bool {
    let words = Vec::from_iter([String::new()].into_iter().chain(words_of(&source.text)));
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    let updates =
        words.windows(2).any(|pair| pair[1] == "update" && !["for", "key"].contains(&pair[0].as_str()));
    let is_captured = source.query.as_ref().is_some_and(|query| !query.notes.is_empty());
    updates && !has("delete") && !has("merge") && (is_captured || !has("insert"))
}

/// No more than a rollback does it wait for the disk, whose noise would drown the difference.
pub fn open(side: &mut RunningSide, seed: u64) -> Result<ScriptRun> {
    let mut run = ScriptRun::open(side, seed)?;
    if side.case.workload.commits_queries() {
        run.clients
            .connections()
            .try_for_each(|client| client.query("SET synchronous_commit = off").map(drop))?;
    }
    Ok(run)
}

/// Gives each page the room that it has on a server that has long been updated.
pub fn prime(side: &mut RunningSide, seed: u64) -> Result<()> {
    if side.case.experiment.no_settle {
        return Ok(());
    }
    match scripts::priming::run_on_all_tables(side, seed) {
        // As for a row that breaks a constraint which is not valid.
        Err(error) if matches!(error.downcast_ref(), Some(wire::Error::Server(_))) => Ok(()),
        outcome => outcome,
    }
}
