//! One case's part of a round: its workload is started, warmed up and measured on the sides that are running.

use super::background::BackgroundLoad;
use super::managed_server::ManagedServer;
use super::meter::{self, Counters, MachineMeter};
use super::needs::Grouping;
use super::runner::{CaseRun, Start};
use super::running::{BusySide, Finished, Interim};
use super::running_side::RunningSide;
use super::sampling::{self, CurrentSide};
use super::scheduler::SliceScheduler;
use super::{budget, placement};
use crate::host::threads;
use crate::observe::counters::Upkeep;
use crate::store::{Conditions, Latencies, Measurement, Plan, Round};
use anyhow::Result;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::time::{Duration, Instant};

pub enum News {
    /// For the progress line. None is the usual text.
    Status(Option<String>),
    /// The round as far as it has come, to be stored.
    Unfinished(Round),
}

pub struct RoundBuilder<'a> {
    run: &'a CaseRun<'a>,
    plan: &'a Plan,
    measuring: Duration,
    warm_up: Duration,
    /// The costlier evidence is gathered once, since all rounds start from the same data.
    is_thorough: bool,
    random: StdRng,
    began: Instant,
    meter: MachineMeter,
    record: Round,
    /// Starting the workload and running it, without waits for the statistics.
    pub running: Duration,
}

/// What a side's runs leave for when its clients have gone.
struct Pending {
    side: usize,
    latencies: Latencies,
    counted: u64,
    upkeep: Option<Upkeep>,
}

impl<'a> RoundBuilder<'a> {
    pub fn begin(
        run: &'a CaseRun<'a>,
        plan: &'a Plan,
        order: &[usize],
        layout: Option<usize>,
        random: &mut StdRng,
    ) -> Result<Self> {
        let CaseRun { case, record, runner } = run;
        let is_first = record.rounds.is_empty() && case.needs.grouping != Grouping::SharedRounds;
        let conditions = Conditions {
            seed: random.random(),
            start_order: order.to_vec(),
            layout,
            confirms: record.ending.is_some(),
            ..Conditions::default()
        };
        Ok(RoundBuilder {
            run,
            plan,
            measuring: budget::next_measuring(case, record),
            // Varied, so that something periodic cannot always fall into it.
            warm_up: runner.warm_up(plan).mul_f64(random.random_range(0.9..1.1)),
            is_thorough: is_first && case.needs.is_compared && !case.experiment.method.for_search,
            random: StdRng::from_rng(random),
            began: Instant::now(),
            meter: MachineMeter::new(&plan.placement)?,
            record: Round { conditions, sides: vec![Measurement::default(); case.sides.len()] },
            running: Duration::ZERO,
        })
    }

    /// Its record, as if it ended now.
    pub fn so_far(&self) -> Round {
        let mut record = self.record.clone();
        let cpu = |side: &Measurement| {
            side.totals.server_cpu_seconds.unwrap_or_default() + side.totals.client_cpu_seconds
        };
        let conditions = &mut record.conditions;
        conditions.cpu_of_others =
            (conditions.cpu_of_others - record.sides.iter().map(cpu).sum::<f64>()).max(0.0);
        let asked_for = self.measuring * conditions.start_order.len() as u32;
        conditions.overhead_seconds = self.began.elapsed().saturating_sub(asked_for).as_secs_f64();
        record
    }

    pub fn measure(
        &mut self,
        sides: &mut [RunningSide],
        listen: &mut dyn FnMut(News) -> Result<()>,
    ) -> Result<()> {
        let (case, began, mut pending) = (&self.run.case, Instant::now(), Vec::new());
        let waited = |sides: &[RunningSide]| {
            sides.iter().map(RunningSide::time_waited_for_statistics).sum::<Duration>()
        };
        let waited_before = waited(sides);
        // In slices, what ends by itself takes turns run by run, since on an existing server one side's preparation
        // may undo another's.
        let is_run_by_run = case.needs.ends_by_itself && !self.plan.schedule.suspends();
        let together = if is_run_by_run { 1 } else { sides.len() };
        for run in 0..self.plan.runs() {
            case.shuffle(sides, |side| side.side, &mut self.random);
            for sides in sides.chunks_mut(together) {
                let mut busy = self.start(sides, run)?;
                let outcome = self.measure_run(&mut busy, run, &mut pending, listen);
                for BusySide { running, side } in busy.iter_mut().filter(|_| outcome.is_err()) {
                    running.abandon().into_iter().for_each(|kept| self.record.sides[side.side].totals = kept);
                }
                outcome?;
            }
        }
        self.running += began.elapsed().saturating_sub(waited(sides).saturating_sub(waited_before));

        // Whether to find out how many pages a workload dirtied that ought to dirty none. In a sequence, that
        // would spare the next step their writing.
        let ought_to_read = !self.plan.writes && case.preparations.is_empty() && case.workload.only_queries();
        let flushes = self.is_thorough && ought_to_read && !case.workload.in_sequence;
        for side in sides.iter_mut().filter(|_| case.needs.is_timed) {
            let Some(pending) = pending.iter().find(|it| it.side == side.side) else { continue };
            let Measurement { totals, latencies, .. } = &mut self.record.sides[side.side];
            side.add_aftermath(&mut totals.evidence, pending.counted, flushes)?;
            (totals.upkeep, *latencies) =
                (meter::upkeep_since(pending.upkeep, side)?, pending.latencies.to_bytes()?);
        }
        match case.workload.suite.as_ref().and_then(|part| part.definition()?.check) {
            // No round knows that it is the last.
            Some(sql) => threads::map(sides, |side| side.require_consistency(sql)).into_iter().collect(),
            None => Ok(()),
        }
    }

    fn start<'b, 'c>(&self, sides: &'c mut [RunningSide<'b>], run: u64) -> Result<Vec<BusySide<'b, 'c>>> {
        let (runner, seed) = (self.run.runner, self.record.conditions.seed.wrapping_add(run));
        let start = Start { seed, plan: Some((self.plan, &self.run.record)), run };
        let on_side =
            |side: &'c mut RunningSide<'b>| Ok(BusySide { running: runner.start(side, start)?, side });
        // Cases that share their servers may write as they start, and to the same tables.
        match self.run.case.needs.grouping != Grouping::SharedRounds && sides.len() > 1 {
            true => threads::map(sides, on_side).into_iter().collect(),
            false => sides.iter_mut().map(on_side).collect(),
        }
    }

    fn measure_run(
        &mut self,
        busy: &mut [BusySide],
        run: u64,
        pending: &mut Vec<Pending>,
        listen: &mut dyn FnMut(News) -> Result<()>,
    ) -> Result<()> {
        let (case, plan) = (&self.run.case, self.plan);
        let _confinement =
            placement::apply(&plan.placement, busy.iter().map(|it| (&*it.side, &*it.running)))?;
        let mut scheduler = SliceScheduler::new(self.run, plan, self.began, &mut self.random)?;
        let seed = self.record.conditions.seed.wrapping_add(run);
        let mut backgrounds =
            busy.iter().map(|it| BackgroundLoad::start(it.side, seed)).collect::<Result<Vec<_>>>()?;
        if !self.warm_up.is_zero() {
            scheduler.take_turns(busy, self.warm_up, &CurrentSide::default(), &mut |_, _| Ok(()))?;
        }
        let mut counters = Vec::new();
        for BusySide { running, side } in busy.iter_mut() {
            running.end_warm_up(side, &scheduler.threads)?;
            if run == 0 {
                let upkeep = if plan.writes && case.needs.is_steady { side.upkeep()? } else { None };
                pending.push(Pending { side: side.side, latencies: Latencies::new()?, counted: 0, upkeep });
            }
            counters
                .push(case.needs.is_timed.then(|| Counters::read(side, &running.backends())).transpose()?);
        }

        // Resources are followed over the time of a round's first run alone.
        let is_followed = run == 0 && (plan.schedule.is_unbroken() || case.needs.ends_by_itself);
        let targets = Vec::from_iter(counters.iter().map(|it| it.as_ref()?.sample_target(is_followed)));
        let (before, measuring) = (self.so_far(), self.measuring);
        let mut pass_on = |side: usize, Interim { status, totals }: Interim| {
            status.map_or(Ok(()), |text| listen(News::Status(Some(text))))?;
            totals.map_or(Ok(()), |totals| {
                let mut round = before.clone();
                round.sides[side].totals = *totals;
                listen(News::Unfinished(round))
            })
        };
        backgrounds.iter_mut().flatten().for_each(BackgroundLoad::count_from_now);
        let (turns, samples) = self.meter.during(&mut self.record.conditions, || {
            sampling::during(&targets, case.load.clients, |current| {
                scheduler.take_turns(busy, measuring, current, &mut pass_on)
            })
        })?;
        drop(targets);
        let achieved =
            Vec::from_iter(backgrounds.iter().map(|load| load.as_ref().map(BackgroundLoad::achieved)));
        // Before the clients leave, which takes their backends' counts along.
        let usage = |((it, counters), samples): ((&mut BusySide, Option<Counters>), _)| {
            counters.map(|counters| counters.usage_since(it.side, samples)).transpose()
        };
        let usages = busy.iter_mut().zip(counters).zip(samples).map(usage).collect::<Result<Vec<_>>>()?;
        backgrounds.iter().flatten().for_each(BackgroundLoad::begin_to_end);
        for (it, load) in busy.iter_mut().zip(&mut backgrounds) {
            it.side.explained(load.as_mut().map_or(Ok(()), BackgroundLoad::end))?;
        }

        for (((BusySide { running, side }, of_server), turns), background) in
            busy.iter_mut().zip(usages).zip(turns).zip(achieved)
        {
            let Finished { mut totals, latencies, counted } = running.finish(side)?;
            of_server.into_iter().for_each(|usage| usage.add_to(&mut totals));
            totals.evidence.ends = totals.evidence.ends.or(turns.ends());
            totals.background = background;
            totals.evidence.while_idle = turns.while_idle;
            self.record.conditions.cpu_of_others -= turns.cpu.as_secs_f64();
            let measurement = &mut self.record.sides[side.side];
            if run == 0 {
                measurement.totals = totals
            } else {
                measurement.totals.add_run(totals)
            }
            measurement.slices.extend(turns.slices);
            for pending in pending.iter_mut().filter(|it| it.side == side.side) {
                pending.latencies.add(&latencies)?;
                pending.counted += counted;
            }
        }
        Ok(())
    }

    /// What the workload's VACUUMs left in the indexes.
    pub fn add_leftovers(&mut self, sides: &mut [RunningSide]) -> Result<()> {
        // With several clients, dead items from after the last VACUUM could not be told from those it left.
        let is_wanted = self.is_thorough && self.run.case.load.clients == 1;
        for side in sides.iter_mut().filter(|side| is_wanted && side.reported_leftovers.is_none()) {
            let leftovers = side.observe(ManagedServer::leftovers)?.unwrap_or_default();
            self.record.sides[side.side].totals.evidence.leftovers.extend(leftovers);
        }
        Ok(())
    }
}
