//! Workloads back to back on one server and its data, so that each meets what the last left behind.
//!
//! That aftermath is the point, so there is no pilot and no warm-up, and nothing happens between steps.

use super::round::{self, Underway};
use super::session::Session;
use super::site::Site;
use super::{Trial, insert_benchmark, job, plan};
use crate::experiment::insert_benchmark::{Benchmark, Kind};
use crate::host::interrupt;
use crate::observe::vacuum::Leftover;
use crate::progress::{self, Status};
use crate::stats::MIN_ROUNDS;
use crate::store::{CaseRecord, Ending, Plan, Round};
use crate::words;
use anyhow::{Context, Result};
use rand::rngs::StdRng;
use std::time::Duration;

/// Goes on with the steps' records, and hands them to `save` after every round. Trouble in any step
/// makes them all invalid.
pub fn measure(
    steps: &[Trial],
    records: &mut [CaseRecord],
    random: &mut StdRng,
    mut save: impl FnMut(&[CaseRecord]) -> Result<()>,
) -> Result<()> {
    let plans = steps
        .iter()
        .zip(&mut *records)
        .map(|(step, record)| record.plan.get_or_insert(plan_for(step)).clone());
    let plans = Vec::from_iter(plans);
    if records.iter().any(|record| record.ending.is_none()) {
        records.iter_mut().for_each(|record| record.ending = None);
    }
    let Outlook { budget, expected, sharers } = match steps[0].workload.step {
        Some(step) => Outlook::of_the_benchmark(&steps[0], step.benchmark, &plans),
        None => Outlook::of_workloads(steps, &plans),
    };

    let (start, mut status) = (super::began(records[0].seconds * sharers as f64), Status::start());
    while steps.iter().zip(&*records).any(|(step, record)| step.is_open(record)) {
        let number = records[0].rounds.len() + 1;
        let mut show = |what: &str| {
            status.show(start.elapsed().div_duration_f64(expected), &format!("round {number}: {what}"));
        };
        let in_round = Vec::from_iter(steps.iter().map(|step| step.in_round(number - 1, &records[0])));
        let ending = match run_round(&in_round, &plans, number == 1, random, &mut show) {
            Ok(rounds) => {
                records.iter_mut().zip(rounds).for_each(|(record, round)| record.rounds.push(round));
                records[0].ending.clone().or_else(|| ending(steps, records, start.elapsed(), budget))
            }
            Err(trouble) => {
                interrupt::check()?;
                Some(Ending::Invalid { cause: super::cause_of(&trouble) })
            }
        };
        for record in records.iter_mut() {
            (record.ending, record.seconds) =
                (ending.clone(), start.elapsed().as_secs_f64() / sharers as f64);
        }
        save(records)?;
    }
    Ok(())
}

/// How long it will go on, which is announced when this is made.
struct Outlook {
    budget: Duration,
    expected: Duration,
    /// The number of cases among which the time is shared out.
    sharers: usize,
}

impl Outlook {
    fn of_workloads(steps: &[Trial], plans: &[Plan]) -> Self {
        let budget = match steps[0].experiment.method.rounds {
            Some(rounds) => {
                plans.iter().map(|plan| plan.measuring).sum::<Duration>()
                    * (steps[0].contenders.len() * rounds) as u32
            }
            None => plans.iter().map(|plan| plan.budget).sum(),
        };
        let titles = Vec::from_iter(steps.iter().map(|step| step.title.as_str()));
        progress::note(&format!("Measuring {}: about {}", titles.join(", then "), words::span(budget)));
        Outlook { budget, expected: budget, sharers: steps.len() }
    }

    /// Its steps are one workload to the user, and so have one budget. Without any, it ends after the fewest rounds.
    fn of_the_benchmark(first: &Trial, benchmark: Benchmark, plans: &[Plan]) -> Self {
        let (method, round) =
            (&first.experiment.method, benchmark.usual_time() * first.contenders.len() as u32);
        let rounds = method.rounds.unwrap_or(MIN_ROUNDS);
        let budget =
            plans.iter().map(|plan| plan.budget).max().filter(|_| method.is_sharpening).or(method.budget);
        let (expected, length) = match budget.filter(|_| method.rounds.is_none()) {
            Some(budget) if budget >= round => (budget, format!("at most {}", words::span(budget))),
            Some(_) => (
                round,
                format!("the budget is too small even for one round, of about {}", words::span(round)),
            ),
            None => {
                let time = round * rounds as u32;
                let hint = if method.rounds.is_none() { "; --rounds or --budget sets a limit" } else { "" };
                (time, format!("{} or more for {}{hint}", words::span(time), words::count(rounds, "round")))
            }
        };
        let params = first.title.strip_prefix(&first.workload.name).unwrap_or_default();
        progress::note(&format!("Measuring the Insert Benchmark{params}: {length}"));
        Outlook { budget: budget.unwrap_or_default(), expected, sharers: 1 }
    }
}

fn plan_for(step: &Trial) -> Plan {
    let (method, scripts) = (&step.experiment.method, &step.workload.scripts);
    if let Some(own) = step.workload.step {
        // Beside queries, the writers are idle most of the time.
        let is_alone =
            own.leading_kind() == Kind::Query || (own.leading_kind() == Kind::Insert && !own.has_deletes());
        return plan::for_benchmark_step(
            method,
            is_alone && step.load.clients == 1 && step.can_pin_backends(),
        );
    }
    if step.workload.job.is_some() {
        return plan::for_one_run(method);
    }
    // The built-in scripts are known to need no parallel workers.
    let one_busy_process =
        step.load.clients == 1 && step.can_pin_backends() && scripts.iter().all(|script| script.builtin);
    plan::for_step(method, step.contenders.len(), one_busy_process, step.known_writing_share > 0.0)
}

fn run_round(
    steps: &[Trial],
    plans: &[Plan],
    is_first: bool,
    random: &mut StdRng,
    show: &mut impl FnMut(&str),
) -> Result<Vec<Round>> {
    let order = round::shuffled(&Vec::from_iter(0..steps[0].contenders.len()), random);
    let mut rounds = Vec::new();
    for (step, plan) in steps.iter().zip(plans) {
        rounds.push(Underway::begin(step, &order, plan, plan.measuring, is_first, random)?);
    }
    for side in order {
        let (mut sites, mut leftovers) = (Site::start_warm(&steps[0], &[side])?, Vec::new());
        for (step, round) in steps.iter().zip(&mut rounds) {
            show(&format!("{} on {}", step.workload.name, step.contenders[side].name));
            let serving = sites.into_iter().map(|site| site.serving(step));
            sites = run_step(round, serving.collect(), &mut leftovers)
                .with_context(|| format!("in {}", step.workload.name))?;
        }
        rounds.last_mut().context("the sequence has no steps")?.dismiss(sites)?;
    }
    Ok(rounds.iter().map(Underway::so_far).collect())
}

fn run_step<'a>(
    round: &mut Underway,
    mut sites: Vec<Site<'a>>,
    leftovers: &mut Vec<Leftover>,
) -> Result<Vec<Site<'a>>> {
    if let Some(step) = round.trial.workload.step {
        return insert_benchmark::measure(round, step, &mut sites[0], leftovers).map(|()| sites);
    }
    if let Some(job) = &round.trial.workload.job {
        return job::measure(round, job, &mut sites).map(|_| sites);
    }
    let mut sessions =
        sites.into_iter().map(|site| Session::open(site, round.seed())).collect::<Result<Vec<_>>>()?;
    round.measure_scripts(&mut sessions)?;
    Ok(sessions.into_iter().map(Session::close).collect())
}

fn ending(steps: &[Trial], records: &[CaseRecord], elapsed: Duration, budget: Duration) -> Option<Ending> {
    let (method, done) = (&steps[0].experiment.method, records[0].rounds.len());
    if let Some(rounds) = method.rounds {
        return (done >= rounds).then_some(Ending::RoundsDone);
    }
    if elapsed + elapsed / done as u32 > budget && done >= steps[0].rounds_beyond_any_budget() {
        return Some(Ending::BudgetSpent);
    }
    steps
        .iter()
        .zip(records)
        .all(|(step, record)| step.is_precise(record, elapsed, budget))
        .then_some(Ending::Precise)
}
