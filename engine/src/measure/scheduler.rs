//! Deals out the slices or turns of one round among the sides that run together.

use super::case::PreparedCase;
use super::idleness::Idleness;
use super::runner::CaseRun;
use super::running::{BusySide, Interim, Progress, Turn};
use super::sampling::CurrentSide;
use super::suspension::Suspension;
use super::{placement, planning, slice_counts, turn_length};
use crate::driver::{Extent, Tally, Threads};
use crate::experiment::Placement;
use crate::stats::Quotient;
use crate::store::{Plan, SliceRecord, Totals};
use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use std::time::{Duration, Instant};

/// With many clients, aligning is done less often, and takes one part in this many of the time.
const TIME_PER_ALIGNMENT: u32 = 10;
/// Between two chances for a long slice to tell how far it has come.
const LONGEST_ADVANCE: Duration = Duration::from_secs(1);

/// A turn is this many times as long as the usual wait for a flush at its end, in which the side's other work stands.
const TURN_PER_WAIT: u32 = 100;
const BETWEEN_LOOKS_AT_A_FLUSH: Duration = Duration::from_millis(2);

/// What is known of one side's turns, beside what its workload counts.
#[derive(Clone, Default)]
pub struct Turns {
    pub slices: Vec<SliceRecord>,
    pub while_idle: Option<Quotient>,
    /// Ours, for suspending it.
    pub cpu: Duration,
}

impl Turns {
    /// Operations over seconds, in the first and the last third.
    pub fn ends(&self) -> Option<[Quotient; 2]> {
        Quotient::outer_thirds(&Vec::from_iter(self.rates()))
    }

    fn rates(&self) -> impl Iterator<Item = Quotient> {
        self.slices.iter().map(|slice| Quotient::new(slice.2 as f64, slice.1 as f64 / 1e9))
    }
}

pub struct SliceScheduler<'a> {
    case: &'a PreparedCase<'a>,
    plan: &'a Plan,
    /// For suspended sides.
    turn: Duration,
    /// For each side, over the earlier rounds and the turns of this one.
    rates: Vec<Quotient>,
    pub threads: Threads,
    /// When the round began.
    began: Instant,
    random: StdRng,
}

impl<'a> SliceScheduler<'a> {
    /// Its threads get the CPUs of the calling one.
    pub fn new(run: &'a CaseRun<'a>, plan: &'a Plan, began: Instant, random: &mut StdRng) -> Result<Self> {
        let (case, sides) = (&run.case, run.sides_left());
        let turn = turn_length::next(plan, &run.record, &sides, case.needs.connections);
        let (threads, random) = (Threads::start(case.load.threads)?, rand::SeedableRng::from_rng(random));
        let rate = |side| Quotient::total(run.record.totals(side).map(Totals::rate));
        let rates = (0..case.sides.len()).map(rate).collect();
        Ok(SliceScheduler { case, plan, turn, rates, threads, began, random })
    }

    /// Lets each side run in a new random order, over and over, for about `each` apiece. A side's clock runs only while
    /// the side does.
    pub fn take_turns(
        &mut self,
        busy: &mut [BusySide],
        each: Duration,
        current: &CurrentSide,
        listen: &mut dyn FnMut(usize, Interim) -> Result<()>,
    ) -> Result<Vec<Turns>> {
        if self.plan.schedule.suspends() && busy.len() > 1 {
            return self.deal_turns(busy, each, current, listen);
        }
        busy.iter().for_each(|it| it.side.clock.stop());
        let turns = self.deal_slices(busy, each, current, listen);
        busy.iter().for_each(|it| it.side.clock.resume());
        for (it, turns) in busy.iter().zip(turns.iter().flatten()) {
            let rate = &mut self.rates[it.side.side];
            *rate = Quotient::total(turns.rates().chain([*rate]));
        }
        turns
    }

    /// Each side has one slice, and gets on with it in its turns. One that is done stays suspended until all are.
    fn deal_turns(
        &mut self,
        busy: &mut [BusySide],
        each: Duration,
        current: &CurrentSide,
        listen: &mut dyn FnMut(usize, Interim) -> Result<()>,
    ) -> Result<Vec<Turns>> {
        let spares_sleepers = planning::spares_sleepers(self.case.needs.connections, self.plan.writes)
            && !self.case.experiment.has_a_background();
        let mut suspensions =
            busy.iter().map(|it| Suspension::of(it, spares_sleepers)).collect::<Result<Vec<_>>>()?;
        suspensions.iter_mut().try_for_each(|suspension| suspension.suspend().map(drop))?;
        let (starts, start) =
            (Vec::from_iter(busy.iter().map(|it| it.side.clock.now())), self.began.elapsed());
        let (mut open, mut turns) = (Vec::from_iter(0..busy.len()), vec![Turns::default(); busy.len()]);
        // All sides are kept level, so that they go through the same phases at the same time.
        let (mut level, mut usual_wait) = (Duration::ZERO, Duration::ZERO);
        let extents = self.extents(busy, each);
        while !open.is_empty() {
            let length = self.turn.max((usual_wait * TURN_PER_WAIT).min(LONGEST_ADVANCE));
            // Varied, so that the turns keep step with nothing.
            level += length.mul_f64(self.random.random_range(0.75..1.25));
            self.case.shuffle(&mut open, |index| busy[*index].side.side, &mut self.random);
            for index in open.clone() {
                let (BusySide { running, side }, suspension) = (&mut busy[index], &mut suspensions[index]);
                let pause = starts[index] + level;
                if side.clock.now() >= pause {
                    continue;
                }
                let extent = extents[index];
                let mut turn = Turn { threads: &self.threads, extent, traced_length: Some(each), pause };
                suspension.resume();
                let ended = current.during(index, || {
                    loop {
                        match running.advance(side, turn)? {
                            Progress::Done(tally) => break anyhow::Ok(Some(tally)),
                            Progress::More(interim) => listen(side.side, interim)?,
                        }
                        if turn.pause >= pause + LONGEST_ADVANCE
                            || !suspension.is_flushing_in_the_background()
                        {
                            break Ok(None);
                        }
                        turn.pause = side.clock.now() + BETWEEN_LOOKS_AT_A_FLUSH;
                    }
                })?;
                // One long wait must not make the next turns long.
                let wait = suspension.suspend()?.min(length / 10);
                usual_wait = (usual_wait * 31 + wait) / 32;
                if let Some(tally) = ended {
                    turns[index].slices.push(self.record_of(start, &tally));
                    turns[index].cpu = suspension.cpu;
                    open.retain(|other| *other != index);
                }
            }
        }
        Ok(turns)
    }

    fn extents(&self, busy: &[BusySide], time: Duration) -> Vec<Extent> {
        let Some(planned) = &self.plan.operations_per_slice else {
            return vec![Extent::Time(time); busy.len()];
        };
        let (planned, speeds): (Vec<_>, Vec<_>) =
            busy.iter().map(|it| (planned[it.side.side], self.rates[it.side.side].value())).unzip();
        slice_counts::next(&planned, &speeds).into_iter().map(Extent::Operations).collect()
    }

    fn record_of(&self, start: Duration, tally: &Tally) -> SliceRecord {
        let seconds = self.case.totals_of(tally).seconds;
        SliceRecord(start.as_micros() as u64, (seconds * 1e9) as u64, tally.succeeded)
    }

    fn deal_slices(
        &mut self,
        busy: &mut [BusySide],
        each: Duration,
        current: &CurrentSide,
        listen: &mut dyn FnMut(usize, Interim) -> Result<()>,
    ) -> Result<Vec<Turns>> {
        let is_unbroken = self.plan.schedule.is_unbroken() || self.case.needs.ends_by_itself;
        let slice = if is_unbroken { each } else { self.plan.slice.min(each) };
        let (mut order, mut turns) = (Vec::from_iter(0..busy.len()), vec![Turns::default(); busy.len()]);
        let extents = self.extents(busy, slice);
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
            self.case.shuffle(&mut order, |index| busy[*index].side.side, &mut self.random);
            let looks_at_the_idle = order.len() > 1 && Instant::now() >= next_look_at_the_idle;
            for &index in &order {
                let idleness = looks_at_the_idle.then(|| Idleness::before_slice_of(index, busy));
                let (start, extent) = (self.began.elapsed(), extents[index]);
                let tally = current.during(index, || {
                    self.run_slice(&mut busy[index], extent, is_unbroken.then_some(each), listen)
                })?;
                turns[index].slices.push(self.record_of(start, &tally));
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
