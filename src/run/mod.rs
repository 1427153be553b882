//! A whole run: check the input, fetch and load, measure each case, and record it all.

pub mod baseline;
mod datasets;
pub mod forecast;
mod itinerary;
pub mod live;
mod loading;
mod rehearsal;
pub mod search;
mod settings;
mod stage;
mod vetting;
mod visits;

use crate::builds::{self, Build};
use crate::driver::{Options, Program};
use crate::existing::Existing;
use crate::experiment::{Case, Driver, Experiment, Load, Point, Side, Workload};
use crate::host::home::Home;
use crate::host::machine::{self, Machine};
use crate::server::Yard;
use crate::server::kept::Kept;
use crate::store::{Header, Store};
use crate::{progress, words};
use anyhow::{Context, Result, anyhow};
use datasets::Blanks;
use itinerary::Leg;
use rand::SeedableRng;
use rand::rngs::StdRng;
use stage::{Stage, WritingShares};
use visits::Visits;

/// A run that got as far as measuring, and so is in the store.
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

/// An error means that nothing was measured or stored.
pub fn execute(mut experiment: Experiment, seed: u64, home: &Home, store: &mut Store) -> Result<Recorded> {
    let started = jiff::Timestamp::now();
    check_scripts(&experiment)?;
    require_resources(&experiment, home)?;
    let servers = visits::reach_all(&experiment)?;
    visits::skip_unknown_settings(&mut experiment, &servers)?;
    let legs = itinerary::of(&experiment);
    let points = Vec::from_iter(legs.iter().flat_map(|leg| &leg.stops).map(|stop| stop.point.clone()));
    let mut needs_tools = experiment.driver == Driver::Pgbench;
    for (index, point) in points.iter().enumerate() {
        let visits = Visits::arrange(&experiment.at(point), &servers, None)?;
        if index == 0 {
            needs_tools |= visits.need_psql(&experiment);
            visits::adopt_scale(&mut experiment, &visits)?;
        }
    }

    let own = on_own_servers(&experiment);
    let builds = builds::obtain(&own.sides, home)?;
    let newest = builds.iter().filter(|build| build.can_serve_as_tools()).max_by_key(|build| build.version);
    let fetched = (needs_tools && newest.is_none()).then(|| builds::obtain_tools(home)).transpose()?;
    let paths = Vec::from_iter(builds.iter().flat_map(Build::folders));
    let yard =
        Yard::open(home, &paths, &Vec::from_iter(own.sides.iter().flat_map(|side| side.storage.folders())))?;
    let means = Means { builds: &builds, servers: &servers, tools: newest.or(fetched.as_ref()), yard: &yard };
    let blanks = Blanks::create(&own.at(&points[0]), &builds, &yard)?;
    vet(&mut experiment, &points, &builds, &blanks)?;

    let mut recorder = Recorder { experiment: &experiment, started, seed, store, id: None };
    // The first leg loads the clusters that the settings were tried on.
    let mut blanks = Some(blanks);
    let outcome =
        itinerary::of(&experiment).iter().try_for_each(|leg| recorder.run_leg(leg, &means, blanks.take()));
    let Some(id) = recorder.id else {
        return Err(outcome.err().unwrap_or_else(|| anyhow!("the experiment has no cases")));
    };
    // Once something is measured, no error may pass for one that stopped the run beforehand.
    let cut_off_by = outcome.and_then(|()| store.finish_run(&id)).err().map(|error| anyhow!("{error:#}"));
    Ok(Recorded { id, cut_off_by })
}

/// Tries every point's settings on each side that we start, and notes those that it is to skip.
fn vet(experiment: &mut Experiment, points: &[Point], builds: &[Build], blanks: &Blanks) -> Result<()> {
    for point in points {
        let own = on_own_servers(&experiment.at(point));
        for (index, side) in experiment.sides.iter_mut().filter(|side| side.server().is_none()).enumerate() {
            let unknown =
                vetting::try_settings(&own, &own.sides[index], &builds[index], blanks.cluster_of(index));
            side.skipped.extend(unknown.with_context(|| own.on(index))?);
        }
    }
    Ok(())
}

struct Recorder<'a> {
    experiment: &'a Experiment,
    started: jiff::Timestamp,
    seed: u64,
    store: &'a mut Store,
    /// None until the first data is loaded and tried.
    id: Option<String>,
}

impl Recorder<'_> {
    fn run_leg<'a>(&mut self, leg: &Leg, means: &Means<'a>, blanks: Option<Blanks<'a>>) -> Result<()> {
        let at_stops = Vec::from_iter(leg.stops.iter().map(|stop| self.experiment.at(stop.point)));
        let mut visits = Vec::new();
        for experiment in &at_stops {
            visits.push(Visits::arrange(experiment, means.servers, visits.first())?);
        }
        let own = on_own_servers(&at_stops[0]);
        let blanks = blanks.map_or_else(|| Blanks::create(&own, means.builds, means.yard), Ok)?;
        let datasets = blanks.load(&own, means.builds, means.yard)?;
        let grounds = Vec::from_iter(
            means.builds.iter().enumerate().map(|(side, build)| (build, datasets.template_of(side))),
        );
        let schemas = visits[0].load(&at_stops[0], means.tools, means.yard)?;

        progress::note("Trying the scripts");
        let (mut stages, mut shares) = (Vec::new(), WritingShares::new());
        for ((stop, experiment), visits) in leg.stops.iter().zip(&at_stops).zip(&visits) {
            let stage = Stage::set(experiment, visits, means, &grounds, &schemas)?;
            stage.rehearse(&stop.batches, &mut shares)?;
            stages.push(stage);
        }
        let id = match &self.id {
            Some(id) => id,
            None => self.id.insert(self.store.begin_run(&self.header(&stages, means)?)?),
        };
        for (stop, stage) in leg.stops.iter().zip(&stages) {
            for batch in &stop.batches {
                // Each case has its own stream, so its draws do not depend on how long the others ran.
                let mut random = StdRng::seed_from_u64(self.seed ^ ((batch[0].position as u64) << 40));
                stage.measure(self.experiment, batch, &shares, &mut random, |position, record| {
                    self.store.save_case(id, position, record)
                })?;
            }
        }
        Ok(())
    }

    fn header(&self, stages: &[Stage], means: &Means) -> Result<Header> {
        let mut sides = stages[0].records.clone();
        for stage in stages {
            sides
                .iter_mut()
                .zip(&stage.records)
                .for_each(|(side, record)| side.inert.extend(record.inert.clone()));
        }
        let pgbench = means.tools.filter(|_| self.experiment.driver == Driver::Pgbench);
        Ok(Header {
            started: self.started,
            pgversus_version: env!("CARGO_PKG_VERSION").to_owned(),
            seed: self.seed,
            experiment: self.experiment.without_passwords(),
            machine: Machine::describe()?,
            sides,
            pgbench_version: pgbench.map(|build| build.info.version.clone()),
        })
    }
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
