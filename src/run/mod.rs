//! A whole run: check the input, fetch and load, measure each case, and record it all.

pub mod baseline;
mod datasets;
pub mod forecast;
mod itinerary;
pub mod live;
mod loading;
mod network;
mod parameters;
mod recorder;
mod rehearsal;
pub mod resume;
pub mod search;
mod settings;
pub mod slurm;
mod stage;
mod vetting;
mod visits;

use crate::builds::Build;
use crate::driver::{Options, Program};
use crate::existing::Existing;
use crate::experiment::{Case, Experiment, Load, Side, Workload};
use crate::host::home::Home;
use crate::host::{interrupt, machine};
use crate::server::Yard;
use crate::server::kept::Kept;
use crate::store::{Header, Store};
use crate::{progress, words};
use anyhow::Result;
use recorder::Recorder;

/// A run that got as far as measuring.
pub struct Recorded {
    pub id: String,
    /// What stopped it before its last case ended.
    pub cut_off_by: Option<anyhow::Error>,
}

/// What all of a run's cases share.
struct Means<'a> {
    /// For each side that we start.
    builds: &'a [Build],
    /// For each side.
    servers: &'a [Option<Existing>],
    tools: Option<&'a Build>,
    yard: &'a Yard,
}

/// An error means that nothing was measured.
pub fn execute(experiment: Experiment, seed: u64, home: &Home, store: &mut Store) -> Result<Recorded> {
    require_resources(&experiment, home)?;
    // Stored from the start, so that it can be resumed whenever it is killed.
    let header = Header::new(&experiment, seed)?;
    let id = store.begin_run(&header)?;
    let outcome = Recorder { id: id.clone(), header, earlier: Vec::new(), store }.carry_out(experiment, home);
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

fn options<'a>(experiment: &'a Experiment, workload: &Workload, side: &Side) -> Options<'a> {
    Options {
        protocol: workload.protocol_on(side),
        scale: experiment.scale(),
        variables: &experiment.variables,
        allow_shell: experiment.allow_shell,
        driving: experiment.driving_of(workload),
        preamble: "",
    }
}

/// The experiment without its existing servers.
fn on_own_servers(experiment: &Experiment) -> Experiment {
    let mut own = experiment.clone();
    own.sides.retain(|side| side.server().is_none());
    own
}

pub fn check_scripts(experiment: &Experiment) -> Result<()> {
    for workload in experiment.scripted_workloads() {
        for side in &experiment.sides {
            Program::compile(&workload.scripts, &options(experiment, &workload, side))?;
        }
    }
    Ok(())
}

/// What this machine can be known to lack without a server or a download.
pub fn require_resources(experiment: &Experiment, home: &Home) -> Result<()> {
    let open_files = |case: Case| Load { clients: case.connections(), ..case.point.load }.open_files();
    let most_for_a_side = experiment.cases().map(open_files).max().unwrap_or(0);
    let together = if experiment.runs_one_at_a_time() { 1 } else { experiment.sides.len() };
    machine::require_open_files(most_for_a_side * together)?;
    if experiment.sides.iter().any(|side| side.server().is_none()) {
        settings::require_memory(experiment, 0)?;
    }
    let what = match (experiment.insert_benchmark(), &experiment.tables) {
        (Some(benchmark), _) => format!("with {} rows and their WAL", words::whole(benchmark.rows as f64)),
        (_, Some(tables)) => format!("at scale {}", tables.scale),
        _ if experiment.dump.is_some() => "with the dump's data".to_owned(),
        _ => "without data".to_owned(),
    };
    // Some of it may be there already. That is known, and checked, once the builds are.
    let (kept, [least, _]) = (Kept::open(home)?.bytes(), forecast::database_bytes(experiment));
    let require = |room: forecast::Room| {
        forecast::Room { bytes: room.bytes.saturating_sub(kept), ..room }.require(&what)
    };
    forecast::room(experiment, least, home)?.into_iter().try_for_each(require)
}
