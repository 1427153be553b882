//! Searches for the settings or the commit behind a difference, or for better settings, by quick measurements of pairs of sides.
//!
//! A search only proposes. It returns the experiment that tests its answer with fresh rounds, and nothing
//! that it measured enters a result.

mod attribute;
mod bisect;
mod interface;
mod narrowing;
mod prober;
mod replanning;
mod tune;
mod workings;

pub use attribute::attribute;
pub use bisect::{bisect_commits, bisect_sides};
pub use tune::{Tuner, check as check_tuning};

use super::itinerary;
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
    let groups = itinerary::of(experiment);
    match Vec::from_iter(groups.iter().flat_map(|group| &group.by_settings).flat_map(|it| &it.batches)).len()
    {
        1 => super::check_scripts(experiment),
        _ => Err(bad_input!(
            "{command} takes one case, or one set of queries or steps: at one number of clients, with no sweep\n\
             hint: `compare` shows which case differs most"
        )),
    }
}
