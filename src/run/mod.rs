//! A whole run: check the input, fetch and load, measure each case, and record it all.

mod datasets;
mod rehearsal;
mod settings;
mod visits;

use crate::builds::{self, Build, Cache, Request};
use crate::driver::{Options, Program};
use crate::experiment::{Driver, Experiment, Side, Workload};
use crate::host::home::Home;
use crate::host::machine::{self, Machine};
use crate::lab::{Contender, Pgbench, Trial};
use crate::progress;
use crate::server::Yard;
use crate::store::{Header, Store};
use anyhow::{Context, Result};
use datasets::Datasets;
use rand::SeedableRng;
use rand::rngs::StdRng;
use std::sync::Arc;
use visits::Visits;

/// The series whose psql and pgbench are fetched if no side brings suitable ones.
const TOOLS_SERIES: &str = "18";

/// A run that got as far as measuring, and so is in the store.
pub struct Recorded {
    pub id: String,
    /// What stopped it before its last case ended.
    pub cut_off_by: Option<anyhow::Error>,
}

/// An error means that nothing was measured or stored.
pub fn execute(mut experiment: Experiment, seed: u64, home: &Home, store: &mut Store) -> Result<Recorded> {
    let started = jiff::Timestamp::now();
    refuse_early(&experiment, home)?;
    let servers = visits::reach_all(&experiment)?;
    let visits = Visits::arrange(&experiment, &servers)?;
    visits::adopt_scale(&mut experiment, &visits)?;
    let (experiment, own) = (&experiment, &on_own_servers(&experiment));

    let cache = Cache::open(home)?;
    let builds = builds::obtain(&Vec::from_iter(own.sides.iter().map(|side| &side.build)), &cache)?;
    let needs_tools = experiment.driver == Driver::Pgbench || visits.need_psql(experiment);
    let newest = builds.iter().filter(|build| build.can_serve_as_tools()).max_by_key(|build| build.version);
    let fetched = if needs_tools && newest.is_none() {
        cache.obtain(&[TOOLS_SERIES.parse::<Request>()?])?
    } else {
        Vec::new()
    };
    let tools = newest.or(fetched.first());
    let yard = Yard::open(home, &builds)?;
    let datasets = Datasets::load(own, &builds, &yard)?;
    let schemas = visits.load(experiment, tools, &yard)?;

    progress::note("Trying the scripts");
    let (mut contenders, mut records, mut writing_shares) =
        (Vec::new(), Vec::new(), vec![0.0; experiment.workloads.len()]);
    for index in 0..experiment.sides.len() {
        let among_own = experiment.sides[..index].iter().filter(|side| side.server().is_none()).count();
        let rehearsed = match visits.guest(index) {
            Some(guest) => visits.rehearse(experiment, index, guest, &schemas),
            None => rehearsal::on_own_server(own, among_own, &builds[among_own], &datasets),
        };
        let rehearsed = rehearsed.with_context(|| experiment.on(index))?;
        writing_shares
            .iter_mut()
            .zip(rehearsed.writing_shares)
            .for_each(|(most, share)| *most = share.max(*most));
        contenders.push(rehearsed.contender);
        records.push(rehearsed.record);
    }

    let pgbench = tools.filter(|_| experiment.driver == Driver::Pgbench);
    let id = store.begin_run(&Header {
        started,
        pgversus_version: env!("CARGO_PKG_VERSION").to_owned(),
        seed,
        experiment: experiment.clone(),
        machine: Machine::describe()?,
        sides: records,
        pgbench_version: pgbench.map(|build| build.info.version.clone()),
    })?;
    let stage =
        Stage { experiment, contenders: &contenders, visits: &visits, writing_shares, pgbench, yard: &yard };
    let cut_off_by = stage.measure_all(seed, &id, store).and_then(|()| store.finish_run(&id)).err();
    Ok(Recorded { id, cut_off_by })
}

/// Everything that the cases need, loaded and tried.
struct Stage<'a> {
    experiment: &'a Experiment,
    contenders: &'a [Contender<'a>],
    visits: &'a Visits<'a>,
    writing_shares: Vec<f64>,
    pgbench: Option<&'a Build>,
    yard: &'a Yard,
}

impl Stage<'_> {
    fn measure_all(&self, seed: u64, id: &str, store: &mut Store) -> Result<()> {
        let experiment = self.experiment;
        let mut random = StdRng::seed_from_u64(seed);
        for (position, case) in experiment.cases().enumerate() {
            let program = |(index, side)| {
                let options = options(experiment, case.workload, side);
                let (scripts, preamble) = self.visits.script_for(case.workload, index, options.protocol);
                Program::compile(&scripts, &Options { preamble: &preamble, ..options }).map(Arc::new)
            };
            let pgbench = self
                .pgbench
                .map(|build| Pgbench::new(experiment, case.workload, build, self.yard))
                .transpose()?;
            let trial = Trial {
                title: experiment.title(case),
                contenders: self.contenders,
                programs: &experiment.sides.iter().enumerate().map(program).collect::<Result<Vec<_>>>()?,
                workload: case.workload,
                load: case.load,
                experiment,
                pgbench: pgbench.as_ref(),
                known_writing_share: self.writing_shares[position / experiment.loads.len()],
            };
            // Each case has its own stream, so its draws do not depend on how long the others ran.
            trial.measure(&mut StdRng::from_rng(&mut random), |record| {
                store.save_case(id, position, record)
            })?;
        }
        Ok(())
    }
}

fn options<'a>(experiment: &'a Experiment, workload: &Workload, side: &Side) -> Options<'a> {
    Options {
        protocol: workload.protocol_on(side),
        scale: experiment.scale(),
        variables: &experiment.variables,
        allow_shell: experiment.allow_shell,
        driving: experiment.driving,
        preamble: "",
    }
}

/// The experiment without its existing servers.
fn on_own_servers(experiment: &Experiment) -> Experiment {
    let mut own = experiment.clone();
    own.sides.retain(|side| side.server().is_none());
    own
}

/// What can be known to fail without a server or a download.
fn refuse_early(experiment: &Experiment, home: &Home) -> Result<()> {
    for workload in &experiment.workloads {
        for side in &experiment.sides {
            Program::compile(&workload.scripts, &options(experiment, workload, side))?;
        }
    }
    let most_for_a_side = experiment.loads.iter().map(|load| load.open_files()).max().unwrap_or(0);
    machine::require_open_files(most_for_a_side * experiment.sides.len())?;
    let own = on_own_servers(experiment);
    if !own.sides.is_empty() {
        settings::require_memory(&own, 0)?;
        datasets::require_disk(&own, 1, &home.scratch()?)?;
    }
    Ok(())
}
