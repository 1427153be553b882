//! Takes a stored run through the cases that it still lacks, and stores each round.

use super::datasets::Blanks;
use super::itinerary::{self, Entry, Leg};
use super::stage::{self, Stage, WritingShares};
use super::visits::{self, Visits};
use super::{Means, Recorded, on_own_servers, resume, vetting};
use crate::builds::{self, Build};
use crate::experiment::{Driver, Experiment, Point};
use crate::host::home::Home;
use crate::progress;
use crate::server::Yard;
use crate::store::{CaseRecord, Header, Store};
use anyhow::{Context, Result, anyhow};
use rand::SeedableRng;
use rand::rngs::StdRng;

pub struct Recorder<'a> {
    pub id: String,
    pub header: Header,
    /// What was measured before it was resumed, by position.
    pub earlier: Vec<CaseRecord>,
    pub store: &'a mut Store,
}

impl Recorder<'_> {
    /// An error means that nothing more was measured.
    pub fn carry_out(mut self, experiment: Experiment, home: &Home) -> Result<Recorded> {
        let mut has_measured = false;
        match self
            .run_legs(experiment, home, &mut has_measured)
            .and_then(|()| self.store.set_complete(&self.id, true))
        {
            Err(error) if !has_measured => Err(error),
            // Once something is measured, no error may pass for one that stopped the run beforehand.
            outcome => {
                Ok(Recorded { id: self.id, cut_off_by: outcome.err().map(|error| anyhow!("{error:#}")) })
            }
        }
    }

    fn legs<'a>(&self, experiment: &'a Experiment) -> Vec<Leg<'a>> {
        let gate = itinerary::own_method(experiment).gate();
        itinerary::of_some(experiment, |Entry { position, case }| {
            let is_due = |record: &CaseRecord| {
                record.is_open(gate) || stage::awaits_examination(case.workload, record)
            };
            self.earlier.get(position).is_none_or(is_due)
        })
    }

    fn run_legs(&mut self, mut experiment: Experiment, home: &Home, has_measured: &mut bool) -> Result<()> {
        let servers = visits::reach_all(&experiment)?;
        visits::skip_unknown_settings(&mut experiment, &servers)?;
        let legs = self.legs(&experiment);
        let points = Vec::from_iter(legs.iter().flat_map(|leg| &leg.stops).map(|stop| stop.point.clone()));
        if points.is_empty() {
            return Ok(());
        }
        let mut needs_tools = experiment.driver == Driver::Pgbench;
        for (index, point) in points.iter().enumerate() {
            let visits = Visits::arrange(&experiment.at(point), &servers, None)?;
            if index == 0 {
                needs_tools |= visits.need_psql(&experiment);
                visits::adopt_scale(&mut experiment, &visits)?;
            }
        }

        let own = on_own_servers(&experiment);
        let earlier = self.header.sides.iter().map(|side| &side.build).filter(|it| it.source.is_some());
        let builds = builds::obtain_again(&own.sides, &Vec::from_iter(earlier), home)?;
        resume::require_same_builds(&self.header, &builds, &servers)?;
        let mut fit = Vec::from_iter(builds.iter().filter(|build| build.can_serve_as_tools()));
        fit.retain(|build| !needs_tools || servers.iter().flatten().all(|server| server.admits(build)));
        let newest = fit.into_iter().max_by_key(|build| build.version);
        let fetched = (needs_tools && newest.is_none()).then(|| builds::obtain_tools(home)).transpose()?;
        let paths = Vec::from_iter(builds.iter().flat_map(Build::folders));
        let yard = Yard::open(
            home,
            &paths,
            &Vec::from_iter(own.sides.iter().flat_map(|side| side.storage.folders())),
            experiment.allow_network,
        )?;
        let means =
            Means { builds: &builds, servers: &servers, tools: newest.or(fetched.as_ref()), yard: &yard };
        let blanks = Blanks::create(&own.at(&points[0]), &builds, &yard)?;
        vet(&mut experiment, &points, &builds, &blanks)?;

        // The first leg loads the clusters that the settings were tried on.
        let mut blanks = Some(blanks);
        let legs = self.legs(&experiment);
        let outcome = legs
            .iter()
            .try_for_each(|leg| self.run_leg(&experiment, leg, &means, blanks.take(), has_measured));
        match (yard.has_refused_a_connection(), *has_measured) {
            (false, _) => outcome,
            (true, false) => {
                progress::note(
                    "warning: a server was kept from connecting to another; --allow-network lets it",
                );
                outcome
            }
            (true, true) => {
                self.header.network_refused = true;
                outcome.and(self.store.save_header(&self.id, &self.header))
            }
        }
    }

    fn run_leg<'a>(
        &mut self,
        whole: &Experiment,
        leg: &Leg,
        means: &Means<'a>,
        blanks: Option<Blanks<'a>>,
        has_measured: &mut bool,
    ) -> Result<()> {
        let at_stops = Vec::from_iter(leg.stops.iter().map(|stop| whole.at(stop.point)));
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
        if !*has_measured {
            resume::require_same_settings(&self.header, &stages[0].records)?;
            *has_measured = true;
            self.begin(whole, &stages, means)?;
        }
        for (stop, stage) in leg.stops.iter().zip(&stages) {
            for batch in &stop.batches {
                let records =
                    batch.iter().map(|entry| self.earlier.get_mut(entry.position).map(std::mem::take));
                let records = Vec::from_iter(records.map(Option::unwrap_or_default));
                // Each case has its own stream, so its draws do not depend on how long the others ran. Nor does a
                // shard repeat another's, or a resumed case its own.
                let done: usize = records.iter().map(|record| record.rounds.len()).sum();
                let stream =
                    (whole.shard.map_or(0, |it| it.index) << 52) ^ (batch[0].position << 40) ^ (done << 20);
                let mut random = StdRng::seed_from_u64(self.header.seed ^ stream as u64);
                stage.measure(whole, batch, records, &shares, &mut random, |first, records| {
                    self.store
                        .save_cases(&self.id, batch[first..].iter().map(|entry| entry.position).zip(records))
                })?;
            }
        }
        Ok(())
    }

    /// Only now is a resumed run changed, since it may have been refused until here.
    fn begin(&mut self, experiment: &Experiment, stages: &[Stage], means: &Means) -> Result<()> {
        if std::mem::take(&mut self.header.is_preparing) {
            self.header.sides.clone_from(&stages[0].records);
            for (side, record) in stages.iter().flat_map(|stage| stage.records.iter().enumerate()) {
                self.header.sides[side].inert.extend(record.inert.clone());
            }
            let pgbench = means.tools.filter(|_| experiment.driver == Driver::Pgbench);
            self.header.pgbench_version = pgbench.map(|build| build.info.version.clone());
            self.header.experiment = experiment.without_passwords();
        }
        self.store.set_complete(&self.id, false)?;
        self.store.save_header(&self.id, &self.header)?;
        self.store.save_cases(
            &self.id,
            self.earlier
                .iter()
                .enumerate()
                .filter(|(_, record)| record.is_begun() || !record.setbacks.is_empty()),
        )
    }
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
