//! Measures pairs of sides for a search, and keeps their data from one pair to the next.

use super::narrowing::SpeedChange;
use super::workings::{self, Workings};
use crate::analysis::{Overall, overall};
use crate::data::{Template, sharing};
use crate::experiment::{Experiment, Method, Side, Workload};
use crate::host::home::Home;
use crate::measure::StopRule;
use crate::run::context::RunContext;
use crate::run::existing::ExistingSides;
use crate::run::loading::{self, LoadOrder};
use crate::run::ready::{ReadySides, WritingShares};
use crate::run::resources::require_resources;
use crate::run::{itinerary, vetting};
use crate::server::{Build, Cluster, ServerEnv};
use crate::stats::Confidence;
use crate::store::{CaseRecord, Ending, SideRecord};
use crate::{progress, words};
use anyhow::{Context, Result, bail};
use rand::SeedableRng;
use rand::rngs::StdRng;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// For one step that stays unclear.
const DEFAULT_BUDGET: Duration = Duration::from_secs(20);
const LOOK: Duration = Duration::from_secs(2);
const MOST_TEMPLATES: usize = 3;

pub type Candidate<'a> = (&'a Side, &'a Build);

#[derive(Clone, Copy)]
enum Probing<'a> {
    /// It gets the reading and the number of rounds.
    Until(&'a dyn Fn(SpeedChange, usize) -> bool),
    OneRound,
    /// Of these workloads, or of all. Nothing is timed.
    PlansOf(Option<&'a [String]>),
}

/// The cases of one measurement.
pub struct Probed {
    workloads: Vec<Workload>,
    records: Vec<CaseRecord>,
}

impl Probed {
    pub fn cases(&self) -> Vec<(&Workload, &CaseRecord)> {
        self.workloads.iter().zip(&self.records).collect()
    }

    pub fn rounds(&self) -> usize {
        self.records.iter().map(|record| record.rounds.len()).max().unwrap_or(0)
    }
}

pub struct Prober<'a> {
    /// With the method of a search.
    experiment: Experiment,
    env: &'a ServerEnv,
    /// Each with the side that loaded it and its build's path. The latest used is last.
    templates: Vec<(Side, PathBuf, Template<'a>)>,
    /// Empty until the scripts have been tried.
    shares: WritingShares,
    random: StdRng,
}

impl<'a> Prober<'a> {
    pub fn new(experiment: &Experiment, seed: u64, home: &Home, env: &'a ServerEnv) -> Result<Self> {
        let budget = experiment
            .method
            .budget
            .or(experiment.cases().all(|case| case.point.time.is_none()).then_some(DEFAULT_BUDGET));
        let method = Method {
            for_search: true,
            rounds: None,
            fail_if_slower: None,
            budget,
            ..experiment.method.clone()
        };
        // A search needs no cross-check, and pgbench cannot be quick.
        let mut experiment =
            Experiment { method, file: None, driver: Default::default(), ..experiment.clone() };
        experiment.sides.truncate(2);
        require_resources(&experiment, home)?;
        // The rounds that confirm the answer have the seed itself.
        Ok(Prober {
            experiment,
            env,
            templates: Vec::new(),
            shares: WritingShares::new(),
            random: StdRng::seed_from_u64(!seed),
        })
    }

    pub fn margin(&self) -> f64 {
        self.experiment.method.margin_over(self.experiment.cases().count())
    }

    /// At the case's point.
    fn on(&self, sides: &[&Side]) -> Experiment {
        let sides = sides.iter().map(|side| (*side).clone()).collect();
        Experiment { sides, ..self.experiment.clone() }.at(&self.experiment.workloads[0].points[0])
    }

    pub fn blank(&self, (side, build): Candidate) -> Result<Cluster<'a>> {
        Cluster::create(self.env, build, &side.initdb, &side.storage)
            .with_context(|| format!("on {}", side.name))
    }

    /// The side as it is to run: refused if its server does not take its settings, or with those noted that it is to skip.
    pub fn vet(&self, (side, build): Candidate, blank: &Cluster, skips_unknown: bool) -> Result<Side> {
        let mut alone = self.on(&[side]);
        alone.skip_unknown_settings |= skips_unknown;
        let skipped =
            vetting::try_settings(&alone, &alone.sides[0], build, blank).with_context(|| alone.on(0))?;
        Ok(Side { skipped, ..side.clone() })
    }

    pub fn can_start(&self, (side, build): Candidate, blank: &Cluster) -> Result<bool> {
        let alone = self.on(&[side]);
        vetting::can_start(&alone, &alone.sides[0], build, blank)
    }

    pub fn choices(
        &self,
        (side, build): Candidate,
        blank: &Cluster,
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let alone = self.on(&[side]);
        vetting::choices(&alone, &alone.sides[0], build, blank)
    }

    /// The second's speed over the first's, measured until that `is_settled` or the budget is spent.
    pub fn measure(
        &mut self,
        pair: [Candidate; 2],
        is_settled: impl Fn(SpeedChange) -> bool,
    ) -> Result<SpeedChange> {
        Ok(self.race(pair, self.experiment.method.budget, &|reading, _| is_settled(reading))?.0)
    }

    /// Likewise, in a `time` of its own. `is_settled` gets the number of rounds too.
    pub fn race(
        &mut self,
        pair: [Candidate; 2],
        time: Option<Duration>,
        is_settled: &dyn Fn(SpeedChange, usize) -> bool,
    ) -> Result<(SpeedChange, Probed)> {
        let mut experiment = self.on(&pair.map(|(side, _)| side));
        experiment.method.budget = time.map(|time| time / sharers_of_a_budget(&experiment));
        let (_, probed) = self.probe(&experiment, &pair, Probing::Until(is_settled))?;
        let (cases, is_alone) = (probed.cases(), probed.records.len() == 1);
        for (_, record) in &cases {
            // Among several, one that the first side cannot run either is left out.
            let is_ignored = !is_alone && record.dropout(0).is_some_and(|dropout| dropout.failed);
            if let Some(Ending::Invalid { cause }) = record.ending.as_ref().filter(|_| !is_ignored) {
                bail!("{cause}");
            }
            if let Some(failure) = record.dropouts.iter().find(|dropout| dropout.failed && !is_ignored) {
                bail!("it fails on {}, at {}", pair[failure.side].0.name, failure.cause);
            }
        }
        Ok((reading(&cases).context("a side had no successful operation")?, probed))
    }

    /// One short round with all its evidence, and the plans.
    pub fn look_at(&mut self, candidate: Candidate) -> Result<(SideRecord, Probed)> {
        let mut experiment = self.on(&[candidate.0]);
        let budget = Some(LOOK / sharers_of_a_budget(&experiment));
        experiment.method =
            Method { for_search: false, rounds: Some(1), budget, profile: false, ..experiment.method };
        let (mut sides, probed) = self.probe(&experiment, &[candidate], Probing::OneRound)?;
        match Option::<Vec<_>>::from_iter(
            probed.records.iter().map(|it| it.ending.as_ref().filter(|_| it.is_invalid())),
        )
        .as_deref()
        {
            Some([Ending::Invalid { cause }, ..]) => bail!("{cause}"),
            _ => Ok((sides.remove(0), probed)),
        }
    }

    /// Of the workloads named, or of all. A statement that outlasts `limit` is only planned.
    pub fn workings(
        &mut self,
        candidate: Candidate,
        names: Option<&[String]>,
        limit: Option<Duration>,
    ) -> Result<(SideRecord, Workings)> {
        let mut experiment = self.on(&[candidate.0]);
        experiment.driving.timeout = limit.or(experiment.driving.timeout);
        let (mut sides, probed) = self.probe(&experiment, &[candidate], Probing::PlansOf(names))?;
        Ok((sides.remove(0), workings::of(&probed.cases())))
    }

    /// So that the loading is not billed to the first measurement.
    pub fn load_for(&mut self, (side, build): Candidate) -> Result<()> {
        self.load(&self.on(&[side]), 0, &[build]).map(drop)
    }

    fn probe(
        &mut self,
        experiment: &Experiment,
        candidates: &[Candidate],
        probing: Probing,
    ) -> Result<(Vec<SideRecord>, Probed)> {
        let builds = Vec::from_iter(candidates.iter().map(|(_, build)| *build));
        for side in 0..builds.len() {
            if self.load(experiment, side, &builds)? {
                self.shares.clear();
            }
        }
        let places =
            Vec::from_iter((0..builds.len()).filter_map(|side| self.find(experiment, side, builds[side])));
        let sources = Vec::from_iter(
            builds.iter().zip(places).map(|(build, place)| (*build, &self.templates[place].2)),
        );
        let context =
            RunContext { builds: &[], servers: &[None, None][..builds.len()], tools: None, env: self.env };
        let existing = ExistingSides::arrange(experiment, context.servers, None)?;
        let ready = ReadySides::set(experiment, &existing, &context, &sources, &[])?;
        let batches = &itinerary::of(experiment)[0].by_settings[0].batches;
        ready.rehearse(batches, &mut self.shares)?;
        let mut batch = itinerary::runnable(batches).pop().context("none of the queries can be run")?;
        if let Probing::PlansOf(Some(names)) = probing {
            batch.retain(|entry| names.contains(&entry.case.workload.name));
        }
        let workloads = Vec::from_iter(batch.iter().map(|entry| entry.case.workload));
        let has_settled = |records: &[&CaseRecord]| {
            let cases = Vec::from_iter(workloads.iter().copied().zip(records.iter().copied()));
            let rounds = records.iter().map(|record| record.rounds.len()).max().unwrap_or(0);
            matches!((reading(&cases), probing), (Some(reading), Probing::Until(is_settled)) if is_settled(reading, rounds))
        };
        let stop = match probing {
            Probing::Until(_) => Some(StopRule::Settled(&has_settled)),
            Probing::OneRound => Some(StopRule::Rounds(1)),
            Probing::PlansOf(_) => None,
        };
        let records = ready.probe(experiment, &batch, &self.shares, &mut self.random, stop.as_ref())?;
        Ok((ready.records.clone(), Probed { workloads: workloads.into_iter().cloned().collect(), records }))
    }

    fn find(&self, experiment: &Experiment, side: usize, build: &Build) -> Option<usize> {
        self.templates.iter().position(|(loader, path, _)| {
            *path == build.info.path && sharing::load_alike(experiment, loader, &experiment.sides[side])
        })
    }

    /// Returns whether it had to.
    fn load(&mut self, experiment: &Experiment, side: usize, builds: &[&Build]) -> Result<bool> {
        let build = builds[side];
        if let Some(place) = self.find(experiment, side, build) {
            self.templates[place..].rotate_left(1);
            return Ok(false);
        }
        self.templates.drain(..(self.templates.len() + 1).saturating_sub(MOST_TEMPLATES));
        let named = &experiment.sides[side];
        let order = LoadOrder { blank: self.blank((named, build))?, side, build, name: named.name.clone() };
        let template = loading::templates(experiment, vec![order], builds, self.env)?.remove(0);
        self.templates.push((named.clone(), build.info.path.clone(), template));
        Ok(true)
    }
}

/// A budget is for one case, so one for all is divided by this.
pub fn sharers_of_a_budget(experiment: &Experiment) -> u32 {
    experiment.cases().filter(|case| !experiment.needs(*case).is_one_sequence).count().max(1) as u32
}

fn reading(cases: &[(&Workload, &CaseRecord)]) -> Option<SpeedChange> {
    let estimate = match overall(cases, 0, 1)? {
        Overall::Measured(estimate) => estimate,
        // A timeout has recurred before it counts, and more rounds would not sharpen it.
        Overall::Bounded { ratio, .. } => return Some(SpeedChange { size: ratio.ln(), half_width: 0.0 }),
    };
    let half_width = estimate
        .half_width(Confidence::AfterEarlyStop)
        .filter(|_| estimate.rounds() >= Method::FEWEST_ROUNDS_IN_A_SEARCH);
    Some(SpeedChange { size: estimate.ratio().ln(), half_width: half_width.unwrap_or(f64::INFINITY) })
}

/// A line of progress for one step.
pub fn tell(what: &str, reading: SpeedChange) {
    let [low, high] = [-1.0, 1.0].map(|way| (reading.size + way * reading.half_width).exp());
    let range = if high > low && high.is_finite() {
        format!(" ({})", words::speed_range(reading.size.exp(), low, high))
    } else {
        String::new()
    };
    progress::note(&format!("  {what}: {}{range}", words::speed_change(reading.size.exp())));
}
