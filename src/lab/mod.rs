//! Measures one case: a pilot, then rounds until the result is precise or the budget is spent.

mod contender;
mod pilot;
mod placement;
mod plan;
mod round;
mod session;
mod warmth;

pub use contender::Contender;

use crate::driver::Program;
use crate::experiment::{Load, Method};
use crate::host::interrupt;
use crate::progress::{self, Status};
use crate::stats::{self, Confidence, MIN_ROUNDS};
use crate::store::{CaseRecord, Ending, Plan, Totals};
use crate::words;
use anyhow::Result;
use rand::rngs::StdRng;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A few quiet rounds prove little about a stall that comes every ten seconds.
const EARLIEST_STOP: Duration = Duration::from_secs(15);

/// One case, ready to be measured.
pub struct Trial<'a> {
    pub title: String,
    pub contenders: &'a [Contender<'a>],
    /// One for each contender, since their protocols may differ.
    pub programs: &'a [Arc<Program>],
    pub load: Load,
    pub method: &'a Method,
    /// The data was left as setup made it, so even reading it may change it.
    pub unsettled: bool,
    /// The share of operations known to write, which a short pilot of a slow mix could miss.
    pub known_writing_share: f64,
}

impl Trial<'_> {
    /// Hands the record to `save` after every round, and at the end. Trouble with a server or a
    /// client ends the case as invalid; an error means that the whole run cannot go on.
    pub fn measure(
        &self,
        random: &mut StdRng,
        mut save: impl FnMut(&CaseRecord) -> Result<()>,
    ) -> Result<()> {
        let start = Instant::now();
        let mut record = CaseRecord::default();
        let mut status = Status::start();
        while record.ending.is_none() {
            if let Err(trouble) = self.advance(&mut record, start, random, &mut status) {
                interrupt::check()?;
                record.ending = Some(Ending::Invalid { cause: format!("{trouble:#}") });
            }
            record.seconds = start.elapsed().as_secs_f64();
            save(&record)?;
        }
        Ok(())
    }

    /// Runs the pilot, or else one round.
    fn advance(
        &self,
        record: &mut CaseRecord,
        start: Instant,
        random: &mut StdRng,
        status: &mut Status,
    ) -> Result<()> {
        let Some(plan) = &record.plan else {
            let pilot = pilot::observe_all(self, random, status)?;
            let plan = plan::choose(self.method, self.load, &pilot, start.elapsed());
            status.clear();
            let shortest_round: Duration =
                pilot.sides.iter().map(|side| plan.warm_up + plan.measuring.max(side.latency)).sum();
            self.announce(&plan, start.elapsed() + shortest_round);
            record.plan = Some(plan);
            return Ok(());
        };
        status.show(start.elapsed().div_duration_f64(plan.budget), &self.standing(record));
        let measuring = self.next_measuring(plan, record, start.elapsed());
        record.rounds.push(round::run(self, plan, measuring, random)?);
        record.ending = self.ending(plan, record, start.elapsed());
        Ok(())
    }

    fn announce(&self, plan: &Plan, first_round_ends: Duration) {
        let time = words::span(plan.budget);
        let length = match self.method.rounds {
            Some(rounds) => format!("about {time} for {}", words::count(rounds, "round")),
            None if self.method.budget.is_none() && plan.budget > Method::DEFAULT_BUDGET => {
                format!("{MIN_ROUNDS} rounds of this workload take about {time}; --budget sets a limit")
            }
            None if first_round_ends > plan.budget => {
                format!(
                    "the budget is too small even for one round, which will end after about {}",
                    words::span(first_round_ends)
                )
            }
            None => format!("at most {time}"),
        };
        progress::note(&format!("Measuring {}: {length}", self.title));
    }

    /// Shortens the round if the ones that must still come would not fit the user's budget.
    fn next_measuring(&self, plan: &Plan, record: &CaseRecord, elapsed: Duration) -> Duration {
        let missing = self.method.rounds.unwrap_or(MIN_ROUNDS).saturating_sub(record.rounds.len());
        match (self.method.budget, self.method.time, self.overhead(record)) {
            (Some(budget), None, Some(overhead)) if missing > 0 => {
                let round = budget.saturating_sub(elapsed).div_f64(missing as f64 + 0.1);
                let each = round.saturating_sub(overhead) / self.contenders.len() as u32;
                each.clamp(plan.measuring / 2, plan.measuring)
            }
            _ => plan.measuring,
        }
    }

    /// What a round has cost beyond the measuring that was asked of it, at worst but for a fluke.
    fn overhead(&self, record: &CaseRecord) -> Option<Duration> {
        let mut overheads: Vec<f64> =
            record.rounds.iter().map(|round| round.conditions.overhead_seconds).collect();
        overheads.sort_by(f64::total_cmp);
        overheads.get(overheads.len() * 3 / 4).map(|seconds| Duration::from_secs_f64(*seconds))
    }

    fn ending(&self, plan: &Plan, record: &CaseRecord, elapsed: Duration) -> Option<Ending> {
        let done = record.rounds.len();
        if let Some(rounds) = self.method.rounds {
            return (done >= rounds).then_some(Ending::RoundsDone);
        }
        let measuring = self.next_measuring(plan, record, elapsed) * self.contenders.len() as u32;
        let next_would_end = elapsed + self.overhead(record).unwrap_or_default() + measuring;
        if next_would_end > plan.budget && (done >= MIN_ROUNDS || self.method.budget.is_some()) {
            return Some(Ending::BudgetSpent);
        }
        let precise = |side| {
            let estimate = record.estimate(side, Totals::rate);
            let estimate = estimate.map(|estimate| if side == 0 { estimate.centred() } else { estimate });
            estimate.is_some_and(|estimate| stats::precise_enough(estimate, self.method.precision))
        };
        (elapsed >= EARLIEST_STOP.min(plan.budget / 3) && self.judged_sides().all(precise))
            .then_some(Ending::Precise)
    }

    /// All but the baseline, unless it is alone.
    fn judged_sides(&self) -> std::ops::Range<usize> {
        usize::from(self.contenders.len() > 1)..self.contenders.len()
    }

    /// "round 7: 18 -2.4 % ±0.9".
    fn standing(&self, record: &CaseRecord) -> String {
        let sides = self.judged_sides().filter_map(|side| {
            let estimate = record.estimate(side, Totals::rate)?;
            let error = estimate.half_width(Confidence::Plain)? * 100.0;
            let value = match side {
                0 => format!("{}/s", words::figure(estimate.ratio())),
                _ => format!("{} %", words::change(estimate.ratio())),
            };
            Some(format!(" | {}: {value} ±{error:.1} %", self.contenders[side].name))
        });
        format!("round {}{}", record.rounds.len() + 1, String::from_iter(sides))
    }
}
