//! What every search does.

use super::prober::{Prober, sharers_of_a_budget};
use crate::experiment::inquiry::Inquiry;
use crate::experiment::{Experiment, Side};
use crate::host::home::Home;
use crate::progress;
use crate::server::ServerEnv;
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

const FOR_THE_SIZE: Duration = Duration::from_secs(12);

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
    /// Plans have shown the cause, so the rounds are only to give its size.
    pub went_by_plans: bool,
}

/// Finds the search's answer, and returns the experiment that tests it.
pub fn confirmation(
    mut search: impl Search,
    experiment: &Experiment,
    seed: u64,
    home: &Home,
) -> Result<Experiment> {
    let folders = Vec::from_iter(experiment.sides.iter().flat_map(|side| side.storage.folders()));
    let env = ServerEnv::open(
        home,
        &search.build_folders()?,
        &folders,
        experiment.allow_network,
        crate::builds::obtain_tools,
    )?;
    let Proposal { sides, inquiry, went_by_plans } =
        search.propose(&mut Prober::new(experiment, seed, home, &env)?)?;
    if sides.len() > 1 {
        progress::note("Confirming with fresh rounds");
    }
    let mut confirming = Experiment { inquiry: Some(inquiry), ..experiment.with_sides(sides)? };
    // Captured queries are readied again, so that the run records which of them it could not measure.
    let scripts = confirming.workloads.iter_mut().flat_map(|workload| &mut workload.scripts);
    scripts.filter_map(|script| script.query.as_mut()).for_each(|query| query.replayed = Default::default());
    match went_by_plans && experiment.method.budget.is_none() && experiment.method.rounds.is_none() {
        true => confirming.with_budget_for_each(FOR_THE_SIZE / sharers_of_a_budget(experiment)),
        false => Ok(confirming),
    }
}
