//! A whole run: check the input, fetch and load, measure each case, and record it all.

mod datasets;
mod preflight;

use crate::builds::{self, Cache};
use crate::driver::Program;
use crate::experiment::{Experiment, Side, Workload};
use crate::host::home::Home;
use crate::host::machine::{self, Machine};
use crate::lab::Trial;
use crate::server::Yard;
use crate::store::{Header, Store};
use crate::{bad_input, progress};
use anyhow::Result;
use datasets::Datasets;
use rand::SeedableRng;
use rand::rngs::StdRng;
use std::sync::Arc;

/// A run that got as far as measuring, and so is in the store.
pub struct Recorded {
    pub id: String,
    /// What stopped it before its last case ended.
    pub cut_off_by: Option<anyhow::Error>,
}

/// An error means that nothing was measured or stored.
pub fn execute(experiment: &Experiment, seed: u64, home: &Home, store: &mut Store) -> Result<Recorded> {
    let started = jiff::Timestamp::now();
    let for_each_side =
        |workload| experiment.sides.iter().map(|side| compile(experiment, workload, side)).collect();
    let programs: Vec<Vec<_>> = experiment.workloads.iter().map(for_each_side).collect::<Result<_>>()?;
    require_open_files(experiment)?;
    datasets::require_disk(experiment, 1, &home.scratch()?)?;

    let sources: Vec<_> = experiment.sides.iter().map(|side| &side.build).collect();
    let builds = builds::obtain(&sources, &Cache::open(home)?)?;
    let yard = Yard::open(home, &builds)?;
    let datasets = Datasets::load(experiment, &builds, &yard)?;
    progress::note("Trying the scripts");
    let checked = preflight::check_all(experiment, &builds, &datasets)?;

    let id = store.begin_run(&Header {
        started,
        pgversus_version: env!("CARGO_PKG_VERSION").to_owned(),
        seed,
        experiment: experiment.clone(),
        machine: Machine::describe()?,
        sides: checked.records,
    })?;
    let mut random = StdRng::seed_from_u64(seed);
    let measured = experiment.cases().enumerate().try_for_each(|(position, case)| {
        let workload = position / experiment.loads.len();
        let trial = Trial {
            title: experiment.title(case),
            contenders: &checked.contenders,
            programs: &programs[workload],
            load: case.load,
            method: &experiment.method,
            unsettled: experiment.no_settle,
            known_writing_share: checked.writing_shares[workload],
        };
        // Each case has its own stream, so its draws do not depend on how long the others ran.
        trial.measure(&mut StdRng::from_rng(&mut random), |record| store.save_case(&id, position, record))
    });
    let cut_off_by = measured.and_then(|()| store.finish_run(&id)).err();
    Ok(Recorded { id, cut_off_by })
}

fn compile(experiment: &Experiment, workload: &Workload, side: &Side) -> Result<Arc<Program>> {
    let scale = experiment.tables.as_ref().map_or(1, |tables| tables.scale);
    let protocol = workload.protocol_on(side);
    Program::compile(workload, protocol, scale, &experiment.variables, experiment.allow_shell).map(Arc::new)
}

fn require_open_files(experiment: &Experiment) -> Result<()> {
    let sockets = experiment.loads.iter().map(|load| load.clients + load.threads + 8).max().unwrap_or(0);
    let needed = (sockets * experiment.sides.len() + 32) as u64;
    match machine::raise_open_file_limit()? {
        limit if limit < needed => Err(bad_input!(
            "{} clients on each side need {needed} open files, and the limit is {limit}\n\
             hint: raise the hard limit (ulimit -Hn), or use fewer clients",
            experiment.most_clients()
        )),
        _ => Ok(()),
    }
}
