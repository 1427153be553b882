//! Queries share their rounds: the servers start once, and each query that is still open gets its slices on them.
//!
//! They pool their budgets too, so the time that the clear ones leave goes to the others.

mod heat;
mod priming;

use super::Trial;
use super::mishap::Mishap;
use crate::experiment::Schedule;
use crate::progress::{self, Status};
use crate::stats::Confidence;
use crate::store::{CaseRecord, Ending};
use crate::words;
use anyhow::Result;
use heat::Outcome;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::time::{Duration, Instant};

/// Hands each query's record to `save`, with its number, after every round. Returns the trials as they turned out:
/// some may have been caught writing.
pub fn measure<'a>(
    trials: &[Trial<'a>],
    records: &mut [CaseRecord],
    random: &mut StdRng,
    mut save: impl FnMut(usize, &CaseRecord) -> Result<()>,
) -> Result<Vec<Trial<'a>>> {
    let mut trials = trials.to_vec();
    for (trial, record) in trials.iter_mut().zip(&*records) {
        trial.known_writing_share += f64::from(record.plan.as_ref().is_some_and(|plan| plan.writes));
    }
    let (schedule, mut status, mut is_announced) = (schedule(&trials[0], records)?, Status::start(), false);
    for number in records.iter().map(|record| record.rounds.len()).max().unwrap_or(0).. {
        // The first round is a pilot, also for one that has just been caught writing.
        let is_pilot = records.iter().any(|record| record.ending.is_none() && record.plan.is_none());
        let is_due = |record: &CaseRecord| trials[0].is_open(record) && record.plan.is_none() == is_pilot;
        let mut due = Vec::from_iter((0..records.len()).filter(|query| is_due(&records[*query])));
        if due.is_empty() {
            break;
        }
        let (budget, spent, began) = (pooled_budget(records), seconds(records), Instant::now());
        if !is_pilot && !std::mem::replace(&mut is_announced, true) {
            status.clear();
            let limit = trials[0].experiment.method.rounds.map(|rounds| words::count(rounds, "round"));
            let limit = limit.unwrap_or(format!("at most {}", words::span(budget.saturating_sub(spent))));
            progress::note(&format!("Measuring {}: {limit}", words::count(due.len(), "query")));
        }
        due.shuffle(random);
        // Readers never meet the dead rows of writers.
        let (readers, writers): (Vec<usize>, Vec<usize>) =
            due.iter().partition(|query| trials[**query].only_reads());
        for members in [readers, writers].iter().filter(|members| !members.is_empty()) {
            let entrants = Vec::from_iter(
                members
                    .iter()
                    .map(|query| (trials[*query].in_round(number, &records[*query]), &records[*query])),
            );
            let mut show = |name: &str| {
                let stage = if is_pilot {
                    "pilot".to_owned()
                } else {
                    format!("{} still open", words::count(due.len(), "query"))
                };
                status.show((spent + began.elapsed()).div_duration_f64(budget), &format!("{stage}: {name}"));
            };
            let outcomes = heat::run(&entrants, schedule, random, &mut show)?;
            for (&query, (outcome, time)) in members.iter().zip(outcomes) {
                records[query].seconds += time.as_secs_f64();
                take(outcome, &mut trials[query], &mut records[query], &mut status)?;
                save(query, &records[query])?;
            }
        }
        let (is_spent, comparisons) =
            (seconds(records) + began.elapsed() > pooled_budget(records), records.len());
        for query in due {
            if records[query].ending.is_none() && !records[query].rounds.is_empty() {
                records[query].ending = ending(&trials[query], &records[query], is_spent, comparisons);
                save(query, &records[query])?;
            }
        }
    }
    Ok(trials)
}

/// The same for all, since they share their servers.
fn schedule(trial: &Trial, records: &[CaseRecord]) -> Result<Schedule> {
    let earlier = records.iter().find_map(|record| Some(record.plan.as_ref()?.schedule));
    let fits = trial.can_take_turns(&Vec::from_iter(0..trial.contenders.len()))?;
    Ok(earlier.or(trial.experiment.method.schedule).unwrap_or(if fits {
        Schedule::Sliced
    } else {
        Schedule::Whole
    }))
}

fn pooled_budget(records: &[CaseRecord]) -> Duration {
    records.iter().filter_map(|record| Some(record.plan.as_ref()?.budget)).sum()
}

/// Of those that have a budget, and are not charged for a timeout.
fn seconds(records: &[CaseRecord]) -> Duration {
    let counted = records.iter().filter(|record| record.plan.is_some() && record.dropouts.is_empty());
    Duration::from_secs_f64(counted.map(|record| record.seconds).sum())
}

fn take(outcome: Outcome, trial: &mut Trial, record: &mut CaseRecord, status: &mut Status) -> Result<()> {
    let is_caught_writing = |mishap: &Mishap| {
        mishap.would_write && trial.only_reads() && trial.contenders[mishap.side].own().is_some()
    };
    match outcome {
        Outcome::Missed => {}
        Outcome::Planned(plan) => record.plan = Some(plan),
        Outcome::Measured(round) => record.rounds.push(round),
        Outcome::Troubled(trouble) if trouble.downcast_ref().is_some_and(is_caught_writing) => {
            trial.known_writing_share = 1.0;
            record.plan.iter_mut().for_each(|plan| plan.writes = true);
        }
        Outcome::Troubled(trouble) => trial.settle(trouble, record, status)?,
    }
    Ok(())
}

fn ending(trial: &Trial, record: &CaseRecord, is_spent: bool, queries: usize) -> Option<Ending> {
    let (method, done) = (&trial.experiment.method, record.rounds.len());
    if let Some(rounds) = method.rounds {
        return (done >= rounds).then_some(Ending::RoundsDone);
    }
    let is_decided = |side: usize| {
        let Some(estimate) = record.speed_between(0, side).filter(|_| side > 0) else { return true };
        let comparisons = (queries * (trial.contenders.len() - 1)) as f64;
        estimate
            .interval(Confidence::AfterEarlyStop)
            .is_some_and(|interval| interval.is_within(method.margin))
            || estimate.p_value(Confidence::AfterEarlyStop).is_some_and(|chance| chance * comparisons < 0.05)
    };
    if trial.is_precise(record, Duration::MAX, Duration::ZERO) && trial.judged_sides(record).all(is_decided) {
        return Some(Ending::Precise);
    }
    (is_spent && done >= trial.rounds_beyond_any_budget()).then_some(Ending::BudgetSpent)
}
