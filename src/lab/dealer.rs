//! Deals out the slices of one round among the sides that run together.

use super::idleness::Idleness;
use super::session::Session;
use super::watch::Turn;
use super::{Trial, placement};
use crate::driver::{Extent, Tally, Threads, Timeline};
use crate::experiment::{Placement, Schedule};
use crate::stats::Quotient;
use crate::store::{Plan, SliceRecord};
use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::time::{Duration, Instant};

/// With many clients, aligning is done less often, and takes one part in this many of the time.
const TIME_PER_ALIGNMENT: u32 = 10;

/// What one session did in its turns.
#[derive(Clone, Default)]
pub struct Turns {
    pub tally: Tally,
    pub slices: Vec<SliceRecord>,
    pub timeline: Option<Timeline>,
    pub while_idle: Option<Quotient>,
}

impl Turns {
    /// Operations over seconds, in the first and the last third.
    pub fn ends(&self) -> Option<[Quotient; 2]> {
        let slices = self.slices.iter().map(|slice| Quotient::new(slice.2 as f64, slice.1 as f64 / 1e9));
        self.timeline.as_ref().map_or_else(|| Quotient::outer_thirds(&Vec::from_iter(slices)), Timeline::ends)
    }
}

pub struct Dealer<'a, 'b> {
    pub trial: &'b Trial<'a>,
    pub plan: &'b Plan,
    pub threads: Threads,
    pub began: Instant,
    pub random: &'b mut StdRng,
}

impl Dealer<'_, '_> {
    /// Gives each session one slice in a new random order, over and over, for about `each` apiece.
    pub fn take_turns(
        &mut self,
        sessions: &mut [Session],
        each: Duration,
        turn: &Turn,
    ) -> Result<Vec<Turns>> {
        let is_whole = self.plan.schedule == Schedule::Whole;
        let slice = if is_whole { each } else { self.plan.slice.min(each) };
        let mut order: Vec<usize> = (0..sessions.len()).collect();
        let timeline = is_whole.then(|| Timeline::over(each));
        let mut turns = vec![Turns { timeline, ..Turns::default() }; sessions.len()];
        // Another turn is begun only if at least half of it fits.
        let last_turn = Instant::now() + (each - slice / 2) * sessions.len() as u32;
        let (mut next_alignment, mut next_look_at_the_idle) = (Instant::now(), Instant::now());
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
            let looks_at_the_idle = order.len() > 1 && Instant::now() >= next_look_at_the_idle;
            for &index in &order {
                let idleness = looks_at_the_idle.then(|| Idleness::before_slice_of(index, sessions));
                let (start, session, own) = (self.began.elapsed(), &mut sessions[index], &mut turns[index]);
                let counts = self.plan.operations_per_slice.as_ref();
                let extent = counts
                    .map_or(Extent::Time(slice), |counts| Extent::Operations(counts[session.site.side]));
                let tally = turn.of(index, || match &mut own.timeline {
                    Some(timeline) => session.run_and_trace(&self.threads, extent, timeline),
                    None => session.run(&self.threads, extent),
                })?;
                let length = tally.time(self.trial.load.clients);
                own.tally += tally;
                own.slices.push(SliceRecord(
                    start.as_micros() as u64,
                    length.as_nanos() as u64,
                    tally.succeeded,
                ));
                for (turns, more) in turns.iter_mut().zip(idleness.into_iter().flat_map(Idleness::after_it)) {
                    turns.while_idle = more
                        .map(|more| Quotient::total(turns.while_idle.into_iter().chain([more])))
                        .or(turns.while_idle);
                }
            }
            if looks_at_the_idle {
                next_look_at_the_idle = Instant::now() + Idleness::INTERVAL;
            }
            if is_whole || Instant::now() >= last_turn {
                return Ok(turns);
            }
        }
    }
}
