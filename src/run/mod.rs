//! A whole run: check the input, fetch and load, measure each case, and record it all.

pub mod baseline;
mod context;
mod datasets;
mod existing;
pub mod forecast;
mod itinerary;
pub mod live;
mod loading;
mod network;
mod parameters;
mod ready;
mod recorder;
mod rehearsal;
mod replay;
mod resources;
pub mod resume;
pub mod search;
mod settings;
pub mod slurm;
mod sweep;
mod unchanged;
mod vetting;

use crate::driver::Program;
use crate::experiment::Experiment;
use crate::host::home::Home;
use crate::host::interrupt;
use crate::progress;
use crate::run::context::options;
use crate::store::{Header, Store};
use anyhow::Result;
use recorder::{Recorded, Recorder};
pub use resources::require_resources;
pub use vetting::try_on_builds_at_hand;

/// An error means that nothing was measured.
pub fn execute(experiment: Experiment, seed: u64, home: &Home, store: &mut Store) -> Result<Recorded> {
    require_resources(&experiment, home)?;
    // Stored from the start, so that it can be resumed whenever it is killed.
    let header = Header::new(&experiment, seed)?;
    let id = store.begin_run(&header)?;
    let outcome =
        Recorder { id: id.clone(), header, earlier: Vec::new(), store, unstored: Default::default() }
            .carry_out(experiment, home);
    match &outcome {
        Err(error)
            if interrupt::check().is_err() || format!("{error:#}").contains("No space left on device") =>
        {
            progress::note(&format!("`pgversus resume {id}` takes it up again."));
        }
        // What stopped it matters more than a row that stays.
        Err(_) => drop(store.forget_run(&id)),
        Ok(_) => {}
    }
    outcome
}

pub fn check_scripts(experiment: &Experiment) -> Result<()> {
    for workload in experiment.scripted_workloads() {
        for side in &experiment.sides {
            Program::compile(&workload.on(side).scripts, &options(experiment, &workload, side))?;
        }
    }
    Ok(())
}
