//! One round: every side is started afresh, warmed up and measured, in a random order.

use super::meter::{MachineMeter, Mark};
use super::session::Session;
use super::{Trial, placement};
use crate::driver::{Extent, Tally, Threads, Timeline};
use crate::experiment::{Placement, Schedule};
use crate::store::{Conditions, Measurement, Plan, Round, SliceRecord, Totals};
use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use std::time::{Duration, Instant};

/// With many clients, aligning is done less often, and takes one part in this many of the time.
const TIME_PER_ALIGNMENT: u32 = 10;

/// `measuring` is the time for each side.
pub fn run(
    trial: &Trial,
    sides: &[usize],
    plan: &Plan,
    measuring: Duration,
    random: &mut StdRng,
) -> Result<Round> {
    let mut round = Underway::begin(trial, &shuffled(sides, random), plan, measuring, random)?;
    for sides in round.groups() {
        let mut sessions = Session::start_all(trial, &sides, round.seed())?;
        round.measure_scripts(&mut sessions)?;
        Session::stop_all(sessions)?;
    }
    Ok(round.finish())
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
    pub random: StdRng,
    pub began: Instant,
    pub meter: MachineMeter,
    pub record: Round,
}

/// What one session did in its turns.
#[derive(Clone, Default)]
struct Turns {
    tally: Tally,
    slices: Vec<SliceRecord>,
    timeline: Option<Timeline>,
}

impl<'a, 'b> Underway<'a, 'b> {
    pub fn begin(
        trial: &'b Trial<'a>,
        order: &[usize],
        plan: &'b Plan,
        measuring: Duration,
        random: &mut StdRng,
    ) -> Result<Self> {
        Ok(Underway {
            trial,
            plan,
            measuring,
            // Varied, so that something periodic cannot always fall into it.
            warm_up: plan.warm_up.mul_f64(random.random_range(0.9..1.1)),
            began: Instant::now(),
            meter: MachineMeter::new(&plan.placement)?,
            record: Round {
                conditions: Conditions {
                    seed: random.random(),
                    start_order: order.to_vec(),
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

    pub fn finish(mut self) -> Round {
        let cpu = |side: &Measurement| {
            side.totals.server_cpu_seconds.unwrap_or_default() + side.totals.client_cpu_seconds
        };
        let conditions = &mut self.record.conditions;
        conditions.cpu_of_others =
            (conditions.cpu_of_others - self.record.sides.iter().map(cpu).sum::<f64>()).max(0.0);
        let asked_for = self.measuring * conditions.start_order.len() as u32;
        conditions.overhead_seconds = self.began.elapsed().saturating_sub(asked_for).as_secs_f64();
        self.record
    }

    pub fn measure_scripts(&mut self, sessions: &mut [Session]) -> Result<()> {
        let _confinement = placement::apply(&self.plan.placement, sessions)?;
        let threads = Threads::start(self.trial.load.threads)?;
        let mut dealer = Dealer {
            trial: self.trial,
            plan: self.plan,
            threads,
            began: self.began,
            random: &mut self.random,
        };
        if !self.warm_up.is_zero() {
            dealer.take_turns(sessions, self.warm_up)?;
        }

        let mut marks = Vec::new();
        for session in sessions.iter_mut() {
            session.clients.take_latencies()?;
            session.clients.take_commands();
            if self.trial.pgbench.is_some() {
                session.clients.leave();
            }
            marks.push(Mark::take(&mut session.site, self.plan.writes)?);
        }
        let turns = self.meter.during(&mut self.record.conditions, || match self.trial.pgbench {
            Some(pgbench) => Ok(vec![Turns {
                tally: sessions[0].run_pgbench(pgbench, self.measuring)?,
                ..Turns::default()
            }]),
            None => dealer.take_turns(sessions, self.measuring),
        })?;

        for ((session, mark), Turns { tally, slices, timeline }) in sessions.iter_mut().zip(marks).zip(turns)
        {
            let of_driver = Totals {
                commands: session.clients.take_commands(),
                timeline,
                ..Totals::of(&tally, self.trial.load.clients, self.trial.experiment.driving.rate.is_some())
            };
            let totals = mark.complete(&mut session.site, of_driver)?;
            self.record.sides[session.site.side] =
                Measurement { totals, latencies: session.clients.take_latencies()?.to_bytes()?, slices };
        }
        Ok(())
    }
}

struct Dealer<'a, 'b> {
    trial: &'b Trial<'a>,
    plan: &'b Plan,
    threads: Threads,
    began: Instant,
    random: &'b mut StdRng,
}

impl Dealer<'_, '_> {
    /// Gives each session one slice in a new random order, over and over, for about `each` apiece.
    fn take_turns(&mut self, sessions: &mut [Session], each: Duration) -> Result<Vec<Turns>> {
        let is_whole = self.plan.schedule == Schedule::Whole;
        let slice = if is_whole { each } else { self.plan.slice.min(each) };
        let mut order: Vec<usize> = (0..sessions.len()).collect();
        let timeline = is_whole.then(|| Timeline::over(each));
        let mut turns = vec![Turns { timeline, ..Turns::default() }; sessions.len()];
        // Another turn is begun only if at least half of it fits.
        let last_turn = Instant::now() + (each - slice / 2) * sessions.len() as u32;
        let mut next_alignment = Instant::now();
        loop {
            if let [_, .., ran_last] = order[..]
                && self.plan.placement != Placement::OneCore
                && Instant::now() >= next_alignment
            {
                let began = Instant::now();
                placement::align(sessions, ran_last);
                next_alignment = began + began.elapsed() * TIME_PER_ALIGNMENT;
            }
            order.shuffle(self.random);
            for &index in &order {
                let (start, session, turns) = (self.began.elapsed(), &mut sessions[index], &mut turns[index]);
                let counts = self.plan.operations_per_slice.as_ref();
                let extent = counts
                    .map_or(Extent::Time(slice), |counts| Extent::Operations(counts[session.site.side]));
                let tally = match &mut turns.timeline {
                    Some(timeline) => session.run_and_trace(&self.threads, extent, timeline)?,
                    None => session.run(&self.threads, extent)?,
                };
                let length = tally.time(self.trial.load.clients);
                turns.tally += tally;
                turns.slices.push(SliceRecord(
                    start.as_micros() as u64,
                    length.as_nanos() as u64,
                    tally.succeeded,
                ));
            }
            if is_whole || Instant::now() >= last_turn {
                return Ok(turns);
            }
        }
    }
}
