//! Measures pairs of sides for a search, and keeps their data from one pair to the next.

use super::narrowing::SpeedChange;
use crate::builds::Build;
use crate::data::{Template, sharing};
use crate::experiment::{Experiment, Method, Side};
use crate::host::home::Home;
use crate::run::context::RunContext;
use crate::run::existing::ExistingSides;
use crate::run::loading::{self, LoadOrder};
use crate::run::ready::{ReadySides, WritingShares};
use crate::run::resources::require_resources;
use crate::run::{itinerary, vetting};
use crate::server::{Cluster, ServerEnv};
use crate::stats::Confidence;
use crate::store::{CaseRecord, Ending};
use crate::{progress, words};
use anyhow::{Context, Result, bail};
use rand::SeedableRng;
use rand::rngs::StdRng;
use std::path::PathBuf;
use std::time::Duration;

/// For one step that stays unclear.
const DEFAULT_BUDGET: Duration = Duration::from_secs(20);
const MOST_TEMPLATES: usize = 3;

pub type Candidate<'a> = (&'a Side, &'a Build);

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
        self.experiment.method.margin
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

    /// The second's speed over the first's, measured until that `is_settled` or the budget is spent.
    pub fn measure(
        &mut self,
        pair: [Candidate; 2],
        is_settled: impl Fn(SpeedChange) -> bool,
    ) -> Result<SpeedChange> {
        let experiment = self.on(&pair.map(|(side, _)| side));
        let mut is_new = false;
        for side in 0..pair.len() {
            is_new |= self.load(&experiment, side, pair.map(|(_, build)| build))?;
        }
        let places = Vec::from_iter((0..2).filter_map(|side| self.find(&experiment, side, pair[side].1)));
        let sources = Vec::from_iter(
            pair.iter().zip(places).map(|((_, build), place)| (*build, &self.templates[place].2)),
        );
        let context = RunContext { builds: &[], servers: &[None, None], tools: None, env: self.env };
        let existing = ExistingSides::arrange(&experiment, context.servers, None)?;
        let ready = ReadySides::set(&experiment, &existing, &context, &sources, &[])?;
        let batches = &itinerary::of(&experiment)[0].by_settings[0].batches;
        if is_new {
            self.shares.clear();
        }
        ready.rehearse(batches, &mut self.shares)?;
        let is_settled = |record: &CaseRecord| reading(record).is_some_and(&is_settled);
        let record =
            ready.probe(&experiment, batches[0][0].case, &self.shares, &mut self.random, &is_settled)?;
        if let Some(Ending::Invalid { cause }) = &record.ending {
            bail!("{cause}");
        }
        if let Some(failure) = record.dropouts.iter().find(|dropout| dropout.failed) {
            bail!("it fails on {}, at {}", pair[failure.side].0.name, failure.cause);
        }
        reading(&record).context("a side had no successful operation")
    }

    fn find(&self, experiment: &Experiment, side: usize, build: &Build) -> Option<usize> {
        self.templates.iter().position(|(loader, path, _)| {
            *path == build.info.path && sharing::load_alike(experiment, loader, &experiment.sides[side])
        })
    }

    /// Returns whether it had to.
    fn load(&mut self, experiment: &Experiment, side: usize, builds: [&Build; 2]) -> Result<bool> {
        let build = builds[side];
        if let Some(place) = self.find(experiment, side, build) {
            self.templates[place..].rotate_left(1);
            return Ok(false);
        }
        self.templates.drain(..(self.templates.len() + 1).saturating_sub(MOST_TEMPLATES));
        let named = &experiment.sides[side];
        let order = LoadOrder { blank: self.blank((named, build))?, side, build, name: named.name.clone() };
        let template = loading::templates(experiment, vec![order], &builds, self.env)?.remove(0);
        self.templates.push((named.clone(), build.info.path.clone(), template));
        Ok(true)
    }
}

fn reading(record: &CaseRecord) -> Option<SpeedChange> {
    let Some(estimate) = record.speed_between(0, 1) else {
        // A timeout has recurred before it counts, and more rounds would not sharpen it.
        return record.bound_between(0, 1).map(|bound| SpeedChange { size: bound.ln(), half_width: 0.0 });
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
        format!(" ({})", words::change_range(low, high))
    } else {
        String::new()
    };
    progress::note(&format!("  {what}: {} %{range}", words::change(reading.size.exp())));
}
