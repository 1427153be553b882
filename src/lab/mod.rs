//! Measures one case: a pilot, then rounds until the result is precise or the budget is spent.

mod contender;
mod ddl;
mod dealer;
mod examination;
mod idleness;
mod insert_benchmark;
mod inspector;
mod job;
mod meter;
mod mishap;
mod pgbench;
mod pilot;
mod placement;
mod plan;
mod profile;
mod queries;
mod round;
mod sequence;
mod session;
mod site;
mod soak;
mod tenure;
mod warmth;
mod watch;

pub use contender::{Contender, Own, Venue};
pub use examination::add as add_examinations;
pub use pgbench::Pgbench;
pub use profile::add as add_profiles;
pub use queries::measure as measure_queries;
pub use sequence::measure as measure_sequence;

use crate::driver::Program;
use crate::experiment::{Experiment, Load, Method, Workload};
use crate::host::{interrupt, machine};
use crate::progress::{self, Status};
use crate::server::Sizes;
use crate::stats::{self, Confidence, Gate, MIN_ROUNDS, Standing};
use crate::store::{CaseRecord, Ending, Plan, Totals};
use crate::words;
use anyhow::{Context, Result};
use mishap::Mishap;
use rand::RngExt;
use rand::rngs::StdRng;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A few quiet rounds prove little about a stall that comes every ten seconds.
const EARLIEST_STOP: Duration = Duration::from_secs(15);

/// One case, ready to be measured.
#[derive(Clone)]
pub struct Trial<'a> {
    pub title: String,
    pub contenders: &'a [Contender<'a>],
    pub sizes: &'a [Sizes],
    /// One for each contender, since their protocols may differ. A job's command has none.
    pub programs: &'a [Arc<Program>],
    /// Likewise, for what runs before each run of a job.
    pub preparations: &'a [Arc<Program>],
    pub workload: &'a Workload,
    pub load: Load,
    pub needs_whole_schedule: bool,
    /// At the case's point.
    pub experiment: &'a Experiment,
    /// Makes the load while it is measured, in place of our driver.
    pub pgbench: Option<&'a Pgbench<'a>>,
    /// The share of operations known to write, which a short pilot of a slow mix could miss.
    pub known_writing_share: f64,
    /// For the round that is next.
    pub layout: Option<usize>,
    /// Likewise: whether it is one of those that confirm a slowdown for the gate.
    pub confirms: bool,
    /// For a step of a search, what ends it in place of precision.
    pub is_settled: Option<&'a (dyn Fn(&CaseRecord) -> bool + Sync)>,
}

/// It may quote a statement, and is stored.
fn cause_of(trouble: &impl std::fmt::Display) -> String {
    crate::password::hide(&format!("{trouble:#}"))
}

/// As if the `seconds` that a case has had so far had just gone by.
fn began(seconds: f64) -> Instant {
    Instant::now().checked_sub(Duration::from_secs_f64(seconds)).unwrap_or_else(Instant::now)
}

impl Trial<'_> {
    /// Goes on with `record`, and hands it to `save` after every round. Trouble with a server or a
    /// client ends the case as invalid; an error means that the whole run cannot go on.
    pub fn measure(
        &self,
        mut record: CaseRecord,
        random: &mut StdRng,
        mut save: impl FnMut(&CaseRecord) -> Result<()>,
    ) -> Result<CaseRecord> {
        if let Some(soak) = self.workload.soak {
            return soak::measure(self, soak, record, random, save);
        }
        if self.workload.ddl.is_some() {
            let record = ddl::measure(self, random.random())?;
            return save(&record).map(|()| record);
        }
        let (start, mut status) = (began(record.seconds), Status::start());
        if let Some(plan) = record.plan.as_ref().filter(|_| self.is_open(&record)) {
            let left = words::span(plan.budget.saturating_sub(start.elapsed()));
            progress::note(&format!(
                "Measuring {} from round {}: about {left} more",
                self.title,
                record.rounds.len() + 1
            ));
        }
        while self.is_open(&record) {
            let advanced = self.advance(&mut record, start, random, &mut status);
            advanced.or_else(|trouble| self.settle(trouble, &mut record, &mut status))?;
            record.seconds = start.elapsed().as_secs_f64();
            save(&record)?;
        }
        Ok(record)
    }

    fn is_open(&self, record: &CaseRecord) -> bool {
        record.is_open(self.experiment.method.gate())
    }

    /// For round `number` of `record`.
    fn in_round(&self, number: usize, record: &CaseRecord) -> Self {
        let layout = self.experiment.method.layouts.map(|layouts| number % layouts);
        Trial { layout, confirms: record.ending.is_some(), ..self.clone() }
    }

    /// Whether it needs no copy of the data.
    pub fn only_reads(&self) -> bool {
        self.known_writing_share == 0.0 && self.experiment.seems_to_read(self.workload)
    }

    /// Whether nothing but what the workload does stands against the sliced schedule.
    fn can_take_turns(&self, sides: &[usize]) -> Result<bool> {
        let ours = sides.iter().filter_map(|side| self.contenders[*side].own());
        let wanted: u64 = ours.map(|own| own.memory_wanted(self.load.clients)).sum();
        Ok(!self.needs_whole_schedule && wanted < machine::available_memory()? / 5 * 4)
    }

    fn prepare_data(&self, sides: &[usize]) -> Result<()> {
        sides.iter().try_for_each(|side| {
            self.contenders[*side].prepare_data(self).with_context(|| self.experiment.on(*side))
        })
    }

    fn can_pin_backends(&self) -> bool {
        let all_are_ours = self.contenders.iter().all(|contender| contender.own().is_some());
        all_are_ours && !self.experiment.driving.reconnect && self.pgbench.is_none()
    }

    /// Those that have not dropped out.
    fn sides_left(&self, record: &CaseRecord) -> Vec<usize> {
        (0..self.contenders.len()).filter(|side| record.dropout(*side).is_none()).collect()
    }

    /// Takes the sides that drop out from the case. Any other trouble makes it invalid.
    fn settle(&self, trouble: anyhow::Error, record: &mut CaseRecord, status: &mut Status) -> Result<()> {
        interrupt::check()?;
        if let Err(trouble) = self.settle_mishap(trouble, record, status) {
            interrupt::check()?;
            record.ending = Some(Ending::Invalid { cause: cause_of(&trouble) });
        }
        Ok(())
    }

    fn settle_mishap(
        &self,
        trouble: anyhow::Error,
        record: &mut CaseRecord,
        status: &mut Status,
    ) -> Result<()> {
        let cause = cause_of(&trouble);
        let mishap = trouble.downcast::<Mishap>()?;
        let what = if mishap.failed { "failed" } else { "timed out" };
        status.clear();
        progress::note(&format!(
            "{} {what} {}",
            self.workload.name,
            cause.lines().next().unwrap_or_default()
        ));
        record.dropouts.extend(mishap.try_on_others(self, &self.sides_left(record))?);
        record.ending = match self.sides_left(record)[..] {
            [] if self.contenders.len() == 1 => Some(Ending::Invalid { cause }),
            [] => Some(Ending::Invalid { cause: format!("every side {what}, first {cause}") }),
            [0, _, ..] => None,
            _ => Some(Ending::DroppedOut),
        };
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
        let sides = self.sides_left(record);
        let Some(plan) = &record.plan else {
            return self.run_pilot(record, start, random, status);
        };
        status.show(start.elapsed().div_duration_f64(plan.budget), &self.standing(record));
        let (is_first, measuring) =
            (record.rounds.is_empty(), self.next_measuring(plan, record, start.elapsed()));
        let trial = &self.in_round(record.rounds.len(), record);
        record.rounds.push(match &self.workload.job {
            Some(job) => job::run_round(trial, job, &sides, plan, is_first, random)?,
            None => round::run(trial, &sides, plan, measuring, is_first, random)?,
        });
        record.ending = record.ending.clone().or_else(|| self.ending(plan, record, start.elapsed()));
        Ok(())
    }

    fn run_pilot(
        &self,
        record: &mut CaseRecord,
        start: Instant,
        random: &mut StdRng,
        status: &mut Status,
    ) -> Result<()> {
        let sides = self.sides_left(record);
        let (plan, shortest_round) = match &self.workload.job {
            Some(job) => {
                status.show(0.0, &format!("first run of {}", self.title));
                let (plan, first_round) = job::pilot(&self.in_round(0, record), job, &sides, random)?;
                record.rounds.extend(first_round);
                (plan, Duration::ZERO)
            }
            None => {
                let pilot = pilot::observe_all(self, &sides, random, status)?;
                let plan = plan::choose(&self.experiment.method, self.load, &pilot, start.elapsed());
                let shortest =
                    pilot.sides.iter().map(|side| plan.warm_up + plan.measuring.max(side.latency)).sum();
                (plan, shortest)
            }
        };
        status.clear();
        if self.is_settled.is_none() {
            self.announce(&plan, start.elapsed() + shortest_round);
        }
        record.ending = record.rounds.first().and_then(|_| self.ending(&plan, record, start.elapsed()));
        record.plan = Some(plan);
        Ok(())
    }

    fn announce(&self, plan: &Plan, first_round_ends: Duration) {
        let time = words::span(plan.budget);
        let length = match self.experiment.method.rounds {
            Some(rounds) => format!("about {time} for {}", words::count(rounds, "round")),
            None if self.experiment.method.budget.is_none() && plan.budget > Method::DEFAULT_BUDGET => {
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
        let missing = self.experiment.method.rounds.unwrap_or(MIN_ROUNDS).saturating_sub(record.rounds.len());
        match (self.experiment.method.budget, self.experiment.method.time, self.overhead(record)) {
            (Some(budget), None, Some(overhead)) if missing > 0 && self.workload.job.is_none() => {
                let round = budget.saturating_sub(elapsed).div_f64(missing as f64 + 0.1);
                let each = round.saturating_sub(overhead) / self.sides_left(record).len() as u32;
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
        if let Some(rounds) = self.experiment.method.rounds {
            return (done >= rounds).then_some(Ending::RoundsDone);
        }
        let measuring = self.next_measuring(plan, record, elapsed) * self.sides_left(record).len() as u32;
        let next_would_end = elapsed + self.overhead(record).unwrap_or_default() + measuring;
        if next_would_end > plan.budget && done >= self.rounds_beyond_any_budget() {
            return Some(Ending::BudgetSpent);
        }
        self.is_precise(record, elapsed, plan.budget).then_some(Ending::Precise)
    }

    fn rounds_beyond_any_budget(&self) -> usize {
        match self.experiment.method {
            Method { hasty: true, .. } => Method::FEWEST_HASTY_ROUNDS,
            Method { budget: None, .. } => MIN_ROUNDS,
            // With fewer, the whole search would have been for nothing.
            _ if self.experiment.inquiry.is_some() => MIN_ROUNDS,
            _ => 0,
        }
    }

    fn is_precise(&self, record: &CaseRecord, elapsed: Duration, budget: Duration) -> bool {
        if let Some(is_settled) = self.is_settled {
            return is_settled(record);
        }
        let method = &self.experiment.method;
        let precise = |side| {
            let Some(estimate) = record.estimate(side, Totals::speed) else { return false };
            let is_unclear =
                |gate: Gate| gate.standing(estimate, Confidence::AfterEarlyStop) == Standing::Unclear;
            // Centred, its size does not excuse a wider interval.
            let judged = if side == 0 || method.is_sharpening { estimate.centred() } else { estimate };
            stats::precise_enough(judged, method.precision) && !method.gate().is_some_and(is_unclear)
        };
        elapsed >= EARLIEST_STOP.min(budget / 3) && self.judged_sides(record).all(precise)
    }

    /// All but the baseline, unless it is alone.
    fn judged_sides(&self, record: &CaseRecord) -> impl Iterator<Item = usize> {
        self.sides_left(record).into_iter().skip(usize::from(self.contenders.len() > 1))
    }

    /// "round 7: 18 -2.4 % ±0.9".
    fn standing(&self, record: &CaseRecord) -> String {
        let sides = self.judged_sides(record).filter_map(|side| {
            let estimate = record.estimate(side, Totals::speed)?;
            let error = estimate.half_width(Confidence::Plain)? * 100.0;
            let value = match side {
                0 if self.experiment.driving.rate.is_some() || self.workload.job.is_some() => {
                    words::micros(1e6 / estimate.ratio())
                }
                0 => format!("{}/s", words::figure(estimate.ratio())),
                _ => format!("{} %", words::change(estimate.ratio())),
            };
            Some(format!(" | {}: {value} ±{error:.1} %", self.contenders[side].name))
        });
        let purpose = if record.ending.is_some() { ", to confirm" } else { "" };
        format!("round {}{purpose}{}", record.rounds.len() + 1, String::from_iter(sides))
    }
}
