//! Searches for the settings or the commit behind a difference, by quick measurements of pairs of sides.
//!
//! A search only proposes. It returns the experiment that tests its answer with fresh rounds, and nothing
//! that it measured enters a result.

mod attribute;
mod bisect;
mod interface;
mod narrowing;
mod prober;

pub use attribute::attribute;
pub use bisect::{bisect_commits, bisect_sides};

use crate::bad_input;
use crate::experiment::Experiment;
use anyhow::Result;

/// Refuses what `command` cannot search.
pub fn check(experiment: &Experiment, command: &str) -> Result<()> {
    if experiment.sides.iter().any(|side| side.server().is_some()) {
        return Err(bad_input!(
            "{command} needs servers that it can start itself\nhint: name a version or a path, with --setup for the data"
        ));
    }
    if experiment.method.layouts.is_some() || experiment.method.fail_if_slower.is_some() {
        return Err(bad_input!(
            "{command} takes neither --layouts nor --fail-if-slower\nhint: `compare` the pair that it finds"
        ));
    }
    match experiment.cases().count() {
        1 if !experiment.workloads[0].in_sequence => super::check_scripts(experiment),
        _ => Err(bad_input!(
            "{command} takes one case: one workload, at one number of clients, with no sweep or sequence\n\
             hint: `compare` shows which case differs most"
        )),
    }
}
