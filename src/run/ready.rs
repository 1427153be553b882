//! The sides at one point of the sweep over settings: made ready, tried, and measured.

use super::context::{RunContext, options};
use super::existing::ExistingSides;
use super::itinerary::{self, Batch, NumberedCase};
use super::{rehearsal, settings};
use crate::data::Template;
use crate::driver::{Options, Program};
use crate::existing::Schema;
use crate::experiment::{Case, Driver, Driving, Experiment, Method, Protocol, ScriptSource, Side, Workload};
use crate::measure::{self, CaseRun, Grouping, LoadedSide, Needs, PreparedCase, Save, ServerKind, StopRule};
use crate::script::words_of;
use crate::server::Build;
use crate::store::{CaseRecord, Examination, ReplayRecord, SideRecord, Sizes};
use crate::workload;
use anyhow::{Context, Result};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

pub struct ReadySides<'a> {
    /// At the point.
    experiment: &'a Experiment,
    existing: &'a ExistingSides<'a>,
    context: &'a RunContext<'a>,
    sides: Vec<LoadedSide<'a>>,
    pub records: Vec<SideRecord>,
    /// Of the captured queries that were readied on these sides.
    pub replays: BTreeMap<String, ReplayRecord>,
    sizes: Vec<Sizes>,
    /// For each side, see [`rehearsal::maintaining_names`].
    maintaining: Vec<BTreeSet<String>>,
    /// By workload. The number of clients changes no plan.
    examined: RefCell<BTreeMap<String, Vec<Examination>>>,
}

/// For each workload's name, the share of its operations that are known to write on some side.
pub type WritingShares = BTreeMap<String, f64>;

/// What a prepared case borrows.
struct CompiledCase {
    /// Cases that share their rounds share this too, since it holds them all.
    experiment: Rc<Experiment>,
    programs: Vec<Arc<Program>>,
    preparations: Vec<Arc<Program>>,
    backgrounds: Vec<Option<Arc<Program>>>,
}

pub fn awaits_examination(needs: &Needs, record: &CaseRecord) -> bool {
    needs.is_compared && !record.is_invalid() && record.examinations.is_empty()
}

impl<'a> ReadySides<'a> {
    /// `sources` has the build and the data of each side that we start.
    pub fn set(
        experiment: &'a Experiment,
        existing: &'a ExistingSides<'a>,
        context: &'a RunContext<'a>,
        sources: &[(&'a Build, &'a Template<'a>)],
        schemas: &'a [Schema<'a>],
    ) -> Result<Self> {
        let mut ready = ReadySides {
            experiment,
            existing,
            context,
            sides: Vec::new(),
            records: Vec::new(),
            replays: BTreeMap::new(),
            sizes: Vec::new(),
            maintaining: Vec::new(),
            examined: RefCell::default(),
        };
        for (index, side) in experiment.sides.iter().enumerate() {
            let among_own = experiment.sides[..index].iter().filter(|side| side.server().is_none()).count();
            let described = match existing.existing_side(index) {
                Some(existing_side) => super::existing::describe(experiment, existing_side, schemas),
                None => settings::describe(experiment, side, sources[among_own].0, sources[among_own].1),
            };
            let (server, record) = described.with_context(|| experiment.on(index))?;
            ready.sizes.push(match &server {
                ServerKind::Managed(own) => own.template.loaded.sizes,
                ServerKind::Existing { .. } => {
                    Sizes { database_bytes: record.database_bytes, disk_bytes: None }
                }
            });
            ready.maintaining.push(match &server {
                ServerKind::Managed(own) => {
                    rehearsal::maintaining_names(own).with_context(|| experiment.on(index))?
                }
                ServerKind::Existing { .. } => BTreeSet::new(),
            });
            ready.sides.push(LoadedSide { name: &side.name, server });
            ready.records.push(record);
        }
        super::parameters::load(experiment, &ready.sides)?;
        ready.replays = super::replay::prepare(experiment, &ready.sides)?;
        Ok(ready)
    }

    /// The sides of all `points`, which are servers of ours, as those of `experiment`.
    pub fn of_points(experiment: &'a Experiment, points: &[&'a ReadySides<'a>]) -> Self {
        ReadySides {
            experiment,
            existing: points[0].existing,
            context: points[0].context,
            sides: points.iter().flat_map(|point| point.sides.clone()).collect(),
            records: Vec::new(),
            replays: BTreeMap::new(),
            sizes: points.iter().flat_map(|point| point.sizes.clone()).collect(),
            maintaining: Vec::new(),
            examined: RefCell::default(),
        }
    }

    /// Tries the workloads that `shares` does not have yet.
    pub fn rehearse(&self, batches: &[Batch], shares: &mut WritingShares) -> Result<()> {
        let mut of_backgrounds = 0.0;
        for (side, background) in self
            .experiment
            .sides
            .iter()
            .enumerate()
            .flat_map(|(side, it)| Some((side, it.background.as_ref()?)))
        {
            let share = self
                .rehearse_on(side, &background.as_a_workload(), &[])
                .with_context(|| self.experiment.on(side))?;
            of_backgrounds = share.max(of_backgrounds);
        }
        for batch in batches {
            let steps = Vec::from_iter(batch.iter().map(|entry| entry.case.workload));
            for (step, workload) in steps.iter().enumerate() {
                if !shares.contains_key(&workload.name) {
                    let most = (0..self.sides.len()).try_fold(of_backgrounds, |most, side| {
                        let share = self.rehearse_on(side, workload, &steps[..step]);
                        share.map(|share| share.max(most)).with_context(|| self.experiment.on(side))
                    })?;
                    shares.insert(workload.name.clone(), most);
                }
            }
        }
        Ok(())
    }

    fn rehearse_on(&self, side: usize, workload: &Workload, earlier: &[&Workload]) -> Result<f64> {
        let workload = &*workload.on(&self.experiment.sides[side]);
        let is_rehearsed = self.experiment.needs_of(workload).is_rehearsed;
        let maintains =
            |script: &ScriptSource| words_of(&script.text).any(|word| self.maintaining[side].contains(&word));
        match &self.sides[side].server {
            _ if !is_rehearsed && workload.scripts.is_empty() => Ok(1.0),
            ServerKind::Managed(_) if !is_rehearsed => {
                Ok(f64::from(!workload.only_queries() || workload.scripts.iter().any(maintains)))
            }
            ServerKind::Existing { existing_side, .. } if !is_rehearsed => {
                existing_side.writing_share(workload)
            }
            ServerKind::Managed(own) => rehearsal::on_own_server(
                self.experiment,
                &self.experiment.sides[side],
                own,
                workload,
                earlier,
                maintains,
            ),
            ServerKind::Existing { existing_side, schema } => {
                self.existing.rehearse(self.experiment, side, existing_side, *schema, workload, earlier)
            }
        }
    }

    /// Goes on with the batch's `records`. `whole` is the experiment with all its points.
    pub fn measure(
        &self,
        whole: &Experiment,
        batch: &Batch,
        records: Vec<CaseRecord>,
        shares: &WritingShares,
        random: &mut StdRng,
        save: &mut Save,
    ) -> Result<()> {
        self.with_runs(whole, batch, records, shares, |runs| {
            let stop = runs[0].runner.stop_rule(&runs[0].case.experiment.method);
            measure::measure(runs, &stop, random, save)?;
            if runs.iter().any(|run| awaits_examination(&run.case.needs, &run.record)) {
                self.examine(runs, random)?;
                if whole.method.profile {
                    measure::add_profiles(runs, random.random())?;
                }
                save(&Vec::from_iter(runs.iter().map(|run| &run.record).enumerate()))?;
            }
            Ok(())
        })
    }

    /// Gives `work` the batch's cases, ready to be measured.
    pub fn with_runs<T>(
        &self,
        whole: &Experiment,
        batch: &Batch,
        records: Vec<CaseRecord>,
        shares: &WritingShares,
        work: impl FnOnce(&mut [CaseRun]) -> Result<T>,
    ) -> Result<T> {
        let mut compiled = Vec::<CompiledCase>::new();
        for NumberedCase { case, .. } in batch {
            let shared = compiled.first().filter(|_| whole.needs(*case).grouping == Grouping::SharedRounds);
            let experiment = shared.map_or_else(|| experiment_for(whole, *case), |it| it.experiment.clone());
            compiled.push(self.compile(experiment, *case)?);
        }
        let cases = batch.iter().zip(&compiled).zip(records);
        work(&mut Vec::from_iter(
            cases.map(|((it, compiled), record)| self.prepare(whole, it.case, compiled, shares, record)),
        ))
    }

    fn examine(&self, runs: &mut [CaseRun], random: &mut StdRng) -> Result<()> {
        let mut on_one_server = BTreeMap::<_, Vec<_>>::new();
        for (place, run) in
            runs.iter_mut().enumerate().filter(|(_, run)| awaits_examination(&run.case.needs, &run.record))
        {
            // A side that timed out gets less time for its results.
            let is_reusable = run.record.dropouts.is_empty() && run.runner.examinations(run).is_none();
            match self.examined.borrow().get(&run.case.workload.name).filter(|_| is_reusable) {
                Some(known) => run.record.examinations.clone_from(known),
                None if run.case.needs.grouping == Grouping::SharedRounds => {
                    on_one_server.entry((run.case.only_reads(), 0)).or_default().push(run)
                }
                None => on_one_server.entry((false, place)).or_default().push(run),
            }
        }
        for mut runs in on_one_server.into_values() {
            measure::add_examinations(&mut runs, random.random())?;
            for run in runs.iter().filter(|run| run.record.dropouts.is_empty()) {
                self.examined
                    .borrow_mut()
                    .insert(run.case.workload.name.clone(), run.record.examinations.clone());
            }
        }
        Ok(())
    }

    /// Measures the batch for a search, and stores nothing. Without a rule to `stop`, it is only examined.
    pub fn probe(
        &self,
        whole: &Experiment,
        batch: &Batch,
        shares: &WritingShares,
        random: &mut StdRng,
        stop: Option<&StopRule>,
    ) -> Result<Vec<CaseRecord>> {
        self.with_runs(whole, batch, vec![CaseRecord::default(); batch.len()], shares, |runs| {
            stop.map_or(Ok(()), |stop| measure::measure(runs, stop, random, &mut |_| Ok(())))?;
            if stop.is_none() || !whole.method.for_search {
                // One look is set against another, so all have the same draws.
                self.examine(runs, &mut StdRng::seed_from_u64(0))?;
            }
            Ok(runs.iter_mut().map(|run| std::mem::take(&mut run.record)).collect())
        })
    }

    fn prepare<'b>(
        &'b self,
        whole: &Experiment,
        case: Case<'b>,
        compiled: &'b CompiledCase,
        shares: &WritingShares,
        record: CaseRecord,
    ) -> CaseRun<'b> {
        let prepared = PreparedCase {
            title: whole.title(case),
            sides: &self.sides,
            programs: &compiled.programs,
            preparations: &compiled.preparations,
            backgrounds: &compiled.backgrounds,
            workload: case.workload,
            needs: whole.needs(case),
            load: case.point.load,
            experiment: &compiled.experiment,
            env: self.context.env,
            pgbench: self.context.tools.filter(|_| whole.driver == Driver::Pgbench),
            known_writing_share: shares[&case.workload.name],
            seems_to_read: whole.seems_to_read(case.workload),
            layout: None,
            stops_clocks: false,
        };
        CaseRun {
            case: prepared,
            runner: workload::runner(case.workload),
            record: CaseRecord { sizes: self.sizes.clone(), ..record },
        }
    }

    fn compile(&self, experiment: Rc<Experiment>, case: Case) -> Result<CompiledCase> {
        let programs = |workload: &Workload| {
            let compile = |(index, side)| {
                let options = options(&experiment, workload, side);
                let (scripts, preamble) =
                    self.existing.script_for(&workload.on(side), index, options.protocol);
                Program::compile(&scripts, &Options { preamble: &preamble, ..options }).map(Arc::new)
            };
            experiment
                .sides
                .iter()
                .enumerate()
                .filter(|_| !workload.scripts.is_empty())
                .map(compile)
                .collect::<Result<_>>()
        };
        let background = |side: &Side| {
            let Some(background) = &side.background else { return Ok(None) };
            // Its statements may well outlast a round.
            let driving = Driving { rate: background.rate, ..Driving::default() };
            let own = options(&experiment, &background.as_a_workload(), side);
            let options = Options { driving, protocol: Protocol::Simple, ..own };
            Program::compile(std::slice::from_ref(&background.script), &options).map(|it| Some(Arc::new(it)))
        };
        Ok(CompiledCase {
            backgrounds: experiment.sides.iter().map(background).collect::<Result<_>>()?,
            programs: programs(case.workload)?,
            preparations: case.workload.preparation().as_ref().map_or(Ok(Vec::new()), programs)?,
            experiment,
        })
    }
}

fn experiment_for(whole: &Experiment, case: Case) -> Rc<Experiment> {
    let mut experiment = whole.at(case.point);
    experiment.method = Method { time: experiment.method.time, ..itinerary::own_method(whole) };
    Rc::new(experiment)
}
