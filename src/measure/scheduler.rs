//! Deals out the slices of one round among the sides that run together.

use super::case::PreparedCase;
use super::idleness::Idleness;
use super::placement;
use super::running::{BusySide, Interim, Progress, Turn};
use super::sampling::CurrentSide;
use crate::driver::{Extent, Tally, Threads};
use crate::experiment::Placement;
use crate::stats::Quotient;
use crate::store::{Plan, SliceRecord};
use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::time::{Duration, Instant};

/// With many clients, aligning is done less often, and takes one part in this many of the time.
const TIME_PER_ALIGNMENT: u32 = 10;
/// Between two chances for a long slice to tell how far it has come.
const LONGEST_ADVANCE: Duration = Duration::from_secs(1);

/// What is known of one side's turns, beside what its workload counts.
#[derive(Clone, Default)]
pub struct Turns {
    pub slices: Vec<SliceRecord>,
    pub while_idle: Option<Quotient>,
}

impl Turns {
    /// Operations over seconds, in the first and the last third.
    pub fn ends(&self) -> Option<[Quotient; 2]> {
        let slices = self.slices.iter().map(|slice| Quotient::new(slice.2 as f64, slice.1 as f64 / 1e9));
        Quotient::outer_thirds(&Vec::from_iter(slices))
    }
}

pub struct SliceScheduler<'a> {
    case: &'a PreparedCase<'a>,
    plan: &'a Plan,
    pub threads: Threads,
    /// When the round began.
    began: Instant,
    random: StdRng,
}

impl<'a> SliceScheduler<'a> {
    /// Its threads get the CPUs of the calling one.
    pub fn new(
        case: &'a PreparedCase<'a>,
        plan: &'a Plan,
        began: Instant,
        random: &mut StdRng,
    ) -> Result<Self> {
        let (threads, random) = (Threads::start(case.load.threads)?, rand::SeedableRng::from_rng(random));
        Ok(SliceScheduler { case, plan, threads, began, random })
    }

    /// Gives each side one slice in a new random order, over and over, for about `each` apiece. A side's clock runs
    /// only in its own slices.
    pub fn take_turns(
        &mut self,
        busy: &mut [BusySide],
        each: Duration,
        current: &CurrentSide,
        listen: &mut dyn FnMut(usize, Interim) -> Result<()>,
    ) -> Result<Vec<Turns>> {
        busy.iter().for_each(|it| it.side.clock.stop());
        let turns = self.deal(busy, each, current, listen);
        busy.iter().for_each(|it| it.side.clock.resume());
        turns
    }

    fn deal(
        &mut self,
        busy: &mut [BusySide],
        each: Duration,
        current: &CurrentSide,
        listen: &mut dyn FnMut(usize, Interim) -> Result<()>,
    ) -> Result<Vec<Turns>> {
        let is_unbroken = self.plan.schedule.is_unbroken() || self.case.needs.ends_by_itself;
        let slice = if is_unbroken { each } else { self.plan.slice.min(each) };
        let (mut order, mut turns) = (Vec::from_iter(0..busy.len()), vec![Turns::default(); busy.len()]);
        // Another turn is begun only if at least half of it fits.
        let last_turn = Instant::now() + (each - slice / 2) * busy.len() as u32;
        let (mut next_alignment, mut next_look_at_the_idle) = (Instant::now(), Instant::now());
        loop {
            if let [_, .., ran_last] = order[..]
                && self.plan.placement != Placement::OneCore
                && Instant::now() >= next_alignment
            {
                let began = Instant::now();
                placement::align(busy, ran_last);
                next_alignment = began + began.elapsed() * TIME_PER_ALIGNMENT;
            }
            order.shuffle(&mut self.random);
            let looks_at_the_idle = order.len() > 1 && Instant::now() >= next_look_at_the_idle;
            for &index in &order {
                let idleness = looks_at_the_idle.then(|| Idleness::before_slice_of(index, busy));
                let (start, counts) = (self.began.elapsed(), self.plan.operations_per_slice.as_ref());
                let extent = counts
                    .map_or(Extent::Time(slice), |counts| Extent::Operations(counts[busy[index].side.side]));
                let tally = current.during(index, || {
                    self.run_slice(&mut busy[index], extent, is_unbroken.then_some(each), listen)
                })?;
                let seconds = self.case.totals_of(&tally).seconds;
                turns[index].slices.push(SliceRecord(
                    start.as_micros() as u64,
                    (seconds * 1e9) as u64,
                    tally.succeeded,
                ));
                for (turns, more) in turns.iter_mut().zip(idleness.into_iter().flat_map(Idleness::after_it)) {
                    let all = more.map(|more| Quotient::total(turns.while_idle.into_iter().chain([more])));
                    turns.while_idle = all.or(turns.while_idle);
                }
            }
            if looks_at_the_idle {
                next_look_at_the_idle = Instant::now() + Idleness::INTERVAL;
            }
            if is_unbroken || Instant::now() >= last_turn {
                return Ok(turns);
            }
        }
    }

    fn run_slice(
        &self,
        BusySide { running, side }: &mut BusySide,
        extent: Extent,
        traced_length: Option<Duration>,
        listen: &mut dyn FnMut(usize, Interim) -> Result<()>,
    ) -> Result<Tally> {
        // A pause waits for every thread, and one may be in a `\shell` that waits for another's clients.
        let between_pauses = if self.case.load.threads == 1 { LONGEST_ADVANCE } else { Duration::MAX };
        side.clock.resume();
        loop {
            let turn = Turn {
                threads: &self.threads,
                extent,
                traced_length,
                pause: side.clock.now() + between_pauses,
            };
            match running.advance(side, turn)? {
                Progress::More(interim) => listen(side.side, interim)?,
                Progress::Done(tally) => {
                    side.clock.stop();
                    return Ok(tally);
                }
            }
        }
    }
}
