//! Takes a stored run through the cases that it still lacks, and stores each round.

use super::context::{RunContext, on_own_servers};
use super::datasets::Blanks;
use super::existing::{self, ExistingSides};
use super::itinerary::{self, DataGroup, NumberedCase};
use super::ready::{self, ReadySides, WritingShares};
use super::search::Tuner;
use super::sweep::{self, SweptPoint};
use super::{unchanged, vetting};
use crate::builds;
use crate::experiment::inquiry::Inquiry;
use crate::experiment::tuning::Tuning;
use crate::experiment::{Driver, Experiment};
use crate::host::home::Home;
use crate::progress;
use crate::server::{Build, ServerEnv};
use crate::store::{CaseRecord, Header, SideRecord, Store, Unstored};
use anyhow::{Result, anyhow};
use rand::SeedableRng;
use rand::rngs::StdRng;

pub struct Recorder<'a> {
    pub id: String,
    pub header: Header,
    /// What was measured before it was resumed, by position.
    pub earlier: Vec<CaseRecord>,
    pub store: &'a mut Store,
    pub unstored: Unstored,
}

impl Recorder<'_> {
    /// An error means that nothing more was measured.
    pub fn carry_out(mut self, experiment: Experiment, home: &Home) -> Result<Recorded> {
        let mut has_measured = false;
        match self
            .finish_tuning(experiment, home)
            .and_then(|experiment| self.run_data_groups(experiment, home, &mut has_measured))
            .and_then(|()| self.store.set_complete(&self.id, true))
        {
            Err(error) if !has_measured => Err(error),
            // Once something is measured, no error may pass for one that stopped the run beforehand.
            outcome => Ok(Recorded {
                id: self.id,
                unstored: self.unstored,
                cut_off_by: outcome.err().map(|error| anyhow!("{error:#}")),
            }),
        }
    }

    /// Unlike the other searches, that of `tune` is long enough to be stored as it goes.
    fn finish_tuning(&mut self, experiment: Experiment, home: &Home) -> Result<Experiment> {
        let Some(tuning) = experiment.tuning().filter(|tuning| tuning.is_searching).cloned() else {
            return Ok(experiment);
        };
        let (build, seed) = (&builds::obtain(&experiment.sides, home)?[0], self.header.seed);
        let save = &mut |tuning: &Tuning| {
            self.header.experiment.inquiry = Some(Inquiry::Tuning(Box::new(tuning.clone())));
            self.store.save_header(&self.id, &self.header)
        };
        let proof = Tuner { experiment: &experiment, build, tuning, save }.run(seed, home)?;
        self.header.experiment = proof.without_passwords();
        self.header.sides.resize(proof.sides.len(), SideRecord::default());
        self.store.save_header(&self.id, &self.header).map(|()| proof)
    }

    fn data_groups<'a>(&self, experiment: &'a Experiment) -> Vec<DataGroup<'a>> {
        let gate = itinerary::own_method(experiment).gate();
        itinerary::of_some(experiment, |NumberedCase { position, case }| {
            let is_due = |record: &CaseRecord| {
                record.is_open(gate) || ready::awaits_examination(&experiment.needs(case), record)
            };
            self.earlier.get(position).is_none_or(is_due)
        })
    }

    fn run_data_groups(
        &mut self,
        mut experiment: Experiment,
        home: &Home,
        has_measured: &mut bool,
    ) -> Result<()> {
        let servers = existing::reach_all(&experiment)?;
        existing::skip_unknown_settings(&mut experiment, &servers)?;
        let data_groups = self.data_groups(&experiment);
        let points = Vec::from_iter(
            data_groups
                .iter()
                .flat_map(|data_group| &data_group.by_settings)
                .map(|settings_group| settings_group.point.clone()),
        );
        if points.is_empty() {
            return Ok(());
        }
        let mut needs_tools = experiment.driver == Driver::Pgbench;
        for (index, point) in points.iter().enumerate() {
            let existing = ExistingSides::arrange(&experiment.at(point), &servers, None)?;
            if index == 0 {
                needs_tools |= existing.need_psql(&experiment);
                existing::adopt_scale(&mut experiment, &existing)?;
            }
        }

        let own = on_own_servers(&experiment);
        let earlier = self.header.sides.iter().map(|side| &side.build).filter(|it| it.source.is_some());
        let builds = builds::obtain_again(&own.sides, &Vec::from_iter(earlier), home)?;
        unchanged::require_same_builds(&self.header, &builds, &servers)?;
        let mut fit = Vec::from_iter(builds.iter().filter(|build| build.can_serve_as_tools()));
        fit.retain(|build| !needs_tools || servers.iter().flatten().all(|server| server.admits(build)));
        let newest = fit.into_iter().max_by_key(|build| build.version);
        let fetched = (needs_tools && newest.is_none()).then(|| builds::obtain_tools(home)).transpose()?;
        let paths = Vec::from_iter(builds.iter().flat_map(Build::folders));
        let env = ServerEnv::open(
            home,
            &paths,
            &Vec::from_iter(own.sides.iter().flat_map(|side| side.storage.folders())),
            experiment.allow_network,
            builds::obtain_tools,
        )?;
        let context =
            RunContext { builds: &builds, servers: &servers, tools: newest.or(fetched.as_ref()), env: &env };
        let blanks = Blanks::create(&own.at(&points[0]), &builds, &env)?;
        vetting::try_all(&mut experiment, &points, |side| Some((&builds[side], blanks.cluster_of(side))))?;

        // The first group loads the clusters that the settings were tried on.
        let mut blanks = Some(blanks);
        let data_groups = self.data_groups(&experiment);
        let outcome = data_groups.iter().try_for_each(|data_group| {
            self.run_data_group(&experiment, data_group, &context, blanks.take(), has_measured)
        });
        match (env.has_refused_a_connection(), *has_measured) {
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

    fn run_data_group<'a>(
        &mut self,
        whole: &Experiment,
        data_group: &DataGroup,
        context: &RunContext<'a>,
        blanks: Option<Blanks<'a>>,
        has_measured: &mut bool,
    ) -> Result<()> {
        let at_settings = Vec::from_iter(
            data_group.by_settings.iter().map(|settings_group| whole.at(settings_group.point)),
        );
        let mut existing = Vec::new();
        for experiment in &at_settings {
            existing.push(ExistingSides::arrange(experiment, context.servers, existing.first())?);
        }
        let own = on_own_servers(&at_settings[0]);
        let blanks = blanks.map_or_else(|| Blanks::create(&own, context.builds, context.env), Ok)?;
        let datasets = blanks.load(&own, context.builds, context.env)?;
        let sources = Vec::from_iter(
            context.builds.iter().enumerate().map(|(side, build)| (build, datasets.template_of(side))),
        );
        let schemas = existing[0].load(&at_settings[0], context.tools, context.env)?;

        progress::note("Trying the scripts");
        let (mut all_ready, mut shares) = (Vec::new(), WritingShares::new());
        for ((settings_group, experiment), existing) in
            data_group.by_settings.iter().zip(&at_settings).zip(&existing)
        {
            let ready = ReadySides::set(experiment, existing, context, &sources, &schemas)?;
            ready.rehearse(&settings_group.batches, &mut shares)?;
            all_ready.push(ready);
        }
        if !*has_measured {
            unchanged::require_same_settings(&self.header, &all_ready[0].records)?;
            *has_measured = true;
            self.begin(whole, &all_ready, context)?;
        }
        let mut sweeps = Vec::<Vec<SweptPoint>>::new();
        let batches =
            Vec::from_iter(data_group.by_settings.iter().map(|it| itinerary::runnable(&it.batches)));
        for (batches, ready) in batches.iter().zip(&all_ready) {
            for batch in batches {
                let records =
                    batch.iter().map(|entry| self.earlier.get_mut(entry.position).map(std::mem::take));
                let point =
                    SweptPoint { ready, batch, records: records.map(Option::unwrap_or_default).collect() };
                match sweeps.iter_mut().find(|sweep| sweep[0].is_swept_with(&point)) {
                    Some(sweep) => sweep.push(point),
                    None => sweeps.push(vec![point]),
                }
            }
        }
        sweeps.into_iter().try_for_each(|sweep| self.run_sweep(whole, sweep, &shares))
    }

    /// Cases that are no part of a sweep over settings are one of a single point.
    fn run_sweep(
        &mut self,
        whole: &Experiment,
        mut points: Vec<SweptPoint>,
        shares: &WritingShares,
    ) -> Result<()> {
        // Each case has its own stream, so its draws do not depend on how long the others ran. Nor does a
        // shard repeat another's, or a resumed case its own.
        let seed = self.header.seed ^ (whole.shard.map_or(0, |it| it.index as u64) << 52);
        let stream =
            |point: &SweptPoint, done: usize| seed ^ ((point.batch[0].position << 40) ^ (done << 20)) as u64;
        let done = points.iter().map(SweptPoint::rounds_done).sum();
        let mut shared = StdRng::seed_from_u64(!stream(&points[0], done));
        sweep::measure_together(whole, &mut points, shares, &mut shared, &mut |records| {
            self.store.save_cases(&self.id, records.iter().copied())
        })?;
        for point in points {
            let mut random = StdRng::seed_from_u64(stream(&point, point.rounds_done()));
            let SweptPoint { ready, batch, records } = point;
            ready.measure(whole, batch, records, shares, &mut random, &mut |records| {
                let numbered = records.iter().map(|(place, record)| (batch[*place].position, *record));
                self.unstored.note(numbered.clone());
                self.store.save_cases(&self.id, numbered)
            })?;
        }
        Ok(())
    }

    /// Only now is a resumed run changed, since it may have been refused until here.
    fn begin(
        &mut self,
        experiment: &Experiment,
        all_ready: &[ReadySides],
        context: &RunContext,
    ) -> Result<()> {
        if std::mem::take(&mut self.header.is_preparing) {
            self.header.sides.clone_from(&all_ready[0].records);
            self.header.replays.clone_from(&all_ready[0].replays);
            for (side, record) in all_ready.iter().flat_map(|ready| ready.records.iter().enumerate()) {
                self.header.sides[side].inert.extend(record.inert.clone());
            }
            let pgbench = context.tools.filter(|_| experiment.driver == Driver::Pgbench);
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

/// A run that got as far as measuring.
pub struct Recorded {
    pub id: String,
    pub unstored: Unstored,
    /// What stopped it before its last case ended.
    pub cut_off_by: Option<anyhow::Error>,
}
