//! One round: every side is started afresh, warmed up and measured, in a random order.

use super::dealer::{Dealer, Turns};
use super::meter::{self, MachineMeter, Mark};
use super::session::Session;
use super::site::Site;
use super::tenure::Tenure;
use super::watch::{self, Turn};
use super::{Trial, placement};
use crate::driver::{Extent, Threads};
use crate::experiment::{Protocol, Schedule};
use crate::observe::statement::EXECUTIONS_TO_SETTLE_A_PLAN;
use crate::store::{Conditions, Evidence, Measurement, Plan, Round, Totals};
use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use std::time::{Duration, Instant};

/// `measuring` is the time for each side.
pub fn run(
    trial: &Trial,
    sides: &[usize],
    plan: &Plan,
    measuring: Duration,
    is_first: bool,
    random: &mut StdRng,
) -> Result<Round> {
    let mut round = Underway::begin(trial, &shuffled(sides, random), plan, measuring, is_first, random)?;
    for sides in round.groups() {
        let mut sessions = Session::start_all(trial, &sides, round.seed())?;
        round.measure_scripts(&mut sessions)?;
        round.dismiss(sessions.into_iter().map(Session::close).collect())?;
    }
    Ok(round.so_far())
}

pub fn shuffled(sides: &[usize], random: &mut StdRng) -> Vec<usize> {
    let mut order = sides.to_vec();
    order.shuffle(random);
    order
}

pub struct Underway<'a, 'b> {
    pub trial: &'b Trial<'a>,
    pub plan: &'b Plan,
    measuring: Duration,
    warm_up: Duration,
    /// The costlier evidence is gathered once, since all rounds start from the same data.
    is_thorough: bool,
    pub random: StdRng,
    pub began: Instant,
    pub meter: MachineMeter,
    pub record: Round,
}

impl<'a, 'b> Underway<'a, 'b> {
    pub fn begin(
        trial: &'b Trial<'a>,
        order: &[usize],
        plan: &'b Plan,
        measuring: Duration,
        is_first: bool,
        random: &mut StdRng,
    ) -> Result<Self> {
        Ok(Underway {
            trial,
            plan,
            measuring,
            is_thorough: is_first && !trial.experiment.method.hasty,
            // Varied, so that something periodic cannot always fall into it.
            warm_up: super::plan::warm_up_of_clients(trial, plan).mul_f64(random.random_range(0.9..1.1)),
            began: Instant::now(),
            meter: MachineMeter::new(&plan.placement)?,
            record: Round {
                conditions: Conditions {
                    seed: random.random(),
                    start_order: order.to_vec(),
                    layout: trial.layout,
                    confirms: trial.confirms,
                    ..Conditions::default()
                },
                sides: vec![Measurement::default(); trial.contenders.len()],
            },
            random: StdRng::from_rng(random),
        })
    }

    pub fn seed(&self) -> u64 {
        self.record.conditions.seed
    }

    /// The sides whose servers run together, in their order.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let order = &self.record.conditions.start_order;
        let together = if self.plan.schedule == Schedule::Sliced { order.len() } else { 1 };
        order.chunks(together).map(<[usize]>::to_vec).collect()
    }

    /// Whether to find out how many pages a workload dirtied that ought to dirty none. In a sequence, that
    /// would spare the next step their writing.
    pub fn flushes(&self) -> bool {
        let workload = self.trial.workload;
        self.is_thorough && !self.plan.writes && !workload.in_sequence && workload.only_queries()
    }

    /// Stops the servers, which have served their last workload.
    pub fn dismiss(&mut self, mut sites: Vec<Site>) -> Result<()> {
        // With several clients, dead items from after the last VACUUM could not be told from those it left.
        let can_tell = self.trial.load.clients == 1 && self.trial.workload.step.is_none();
        for site in sites.iter_mut().filter(|_| self.is_thorough && can_tell) {
            let leftovers = site.observe(Tenure::leftovers)?.unwrap_or_default();
            self.record.sides[site.side].totals.evidence.leftovers.extend(leftovers);
        }
        Site::stop_all(sites)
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

    /// The clients leave afterwards.
    pub fn measure_scripts(&mut self, sessions: &mut [Session]) -> Result<()> {
        let _confinement = placement::apply(&self.plan.placement, sessions)?;
        let threads = Threads::start(self.trial.load.threads)?;
        let flushes = self.flushes();
        let mut dealer = Dealer {
            trial: self.trial,
            plan: self.plan,
            threads,
            began: self.began,
            random: &mut self.random,
        };
        if !self.warm_up.is_zero() {
            dealer.take_turns(sessions, self.warm_up, &Turn::default())?;
        }
        // A query's turns go by count, so its time for warming up may hold too few of them.
        for session in sessions.iter_mut().filter(|_| self.trial.workload.is_a_query()) {
            let missing = u64::from(EXECUTIONS_TO_SETTLE_A_PLAN).saturating_sub(session.total.attempted());
            if missing > 0 && self.trial.programs[session.site.side].protocol() == Protocol::Prepared {
                session.run(&dealer.threads, Extent::Operations(missing))?;
            }
        }

        let (mut marks, mut upkeeps) = (Vec::new(), Vec::new());
        for session in sessions.iter_mut() {
            session.clients.take_latencies()?;
            session.clients.take_commands();
            if self.trial.pgbench.is_some() {
                session.clients.leave();
            }
            upkeeps.push(if self.plan.writes { session.site.upkeep()? } else { None });
            marks.push(Mark::take(&mut session.site, &session.clients.backend_pids())?);
        }
        let lookouts =
            Vec::from_iter(marks.iter().map(|mark| mark.lookout(self.plan.schedule == Schedule::Whole)));
        let (turns, sightings) = self.meter.during(&mut self.record.conditions, || {
            watch::during(&lookouts, self.trial.load.clients, |turn| match self.trial.pgbench {
                Some(pgbench) => Ok(vec![Turns {
                    tally: turn.of(0, || sessions[0].run_pgbench(pgbench, self.measuring))?,
                    ..Turns::default()
                }]),
                None => dealer.take_turns(sessions, self.measuring, turn),
            })
        })?;
        drop(lookouts);

        for (((session, mark), turns), sightings) in sessions.iter_mut().zip(marks).zip(turns).zip(sightings)
        {
            let of_driver = Totals {
                commands: session.clients.take_commands(),
                evidence: Evidence {
                    ends: turns.ends(),
                    while_idle: turns.while_idle,
                    ..Evidence::default()
                },
                timeline: turns.timeline,
                ..Totals::of(
                    &turns.tally,
                    self.trial.load.clients,
                    self.trial.experiment.driving.rate.is_some(),
                )
            };
            let totals = mark.complete(&mut session.site, of_driver, sightings)?;
            self.record.sides[session.site.side] = Measurement {
                totals,
                latencies: session.clients.take_latencies()?.to_bytes()?,
                slices: turns.slices,
            };
            session.clients.leave();
        }
        for (session, upkeep) in sessions.iter_mut().zip(upkeeps) {
            let totals = &mut self.record.sides[session.site.side].totals;
            session.site.add_aftermath(&mut totals.evidence, session.total.succeeded, flushes)?;
            totals.upkeep = meter::upkeep_since(upkeep, &mut session.site)?;
        }
        Ok(())
    }
}
