//! What every search does.

use super::prober::Prober;
use crate::experiment::inquiry::Inquiry;
use crate::experiment::{Experiment, Side};
use crate::host::home::Home;
use crate::progress;
use crate::server::ServerEnv;
use anyhow::Result;
use std::path::PathBuf;

pub trait Search {
    /// They hold all builds that it may come to, and the servers must be able to reach them.
    fn build_folders(&self) -> Result<Vec<PathBuf>>;

    /// Measures as many pairs of sides as it needs.
    fn propose(&mut self, prober: &mut Prober) -> Result<Proposal>;
}

/// An answer that fresh rounds are still to test.
pub struct Proposal {
    pub sides: Vec<Side>,
    /// What those rounds are to show.
    pub inquiry: Inquiry,
}

/// Finds the search's answer, and returns the experiment that tests it.
pub fn confirmation(
    mut search: impl Search,
    experiment: &Experiment,
    seed: u64,
    home: &Home,
) -> Result<Experiment> {
    let folders = Vec::from_iter(experiment.sides.iter().flat_map(|side| side.storage.folders()));
    let env = ServerEnv::open(home, &search.build_folders()?, &folders, experiment.allow_network)?;
    let Proposal { sides, inquiry } = search.propose(&mut Prober::new(experiment, seed, home, &env)?)?;
    if sides.len() > 1 {
        progress::note("Confirming with fresh rounds");
    }
    Ok(Experiment { inquiry: Some(inquiry), ..experiment.with_sides(sides)? })
}
