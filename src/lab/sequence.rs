//! Workloads back to back on one server and its data, so that each meets what the last left behind.
//!
//! That aftermath is the point, so there is no pilot and no warm-up, and nothing happens between steps.

use super::round::{self, Underway};
use super::session::Session;
use super::site::Site;
use super::{Trial, job, plan};
use crate::host::interrupt;
use crate::progress::{self, Status};
use crate::stats::MIN_ROUNDS;
use crate::store::{CaseRecord, Ending, Plan, Round};
use crate::words;
use anyhow::{Context, Result};
use rand::rngs::StdRng;
use std::time::{Duration, Instant};

/// Hands each step's record to `save`, with the step's number, after every round. Trouble in any step
/// makes them all invalid.
pub fn measure(
    steps: &[Trial],
    random: &mut StdRng,
    mut save: impl FnMut(usize, &CaseRecord) -> Result<()>,
) -> Result<Vec<CaseRecord>> {
    let (start, method, sides) = (Instant::now(), &steps[0].experiment.method, steps[0].contenders.len());
    let plans = Vec::from_iter(steps.iter().map(plan_for));
    let record =
        |(step, plan): (&Trial, &Plan)| CaseRecord { plan: Some(plan.clone()), ..step.blank_record() };
    let mut records = Vec::from_iter(steps.iter().zip(&plans).map(record));
    let budget = match method.rounds {
        Some(rounds) => plans.iter().map(|plan| plan.measuring).sum::<Duration>() * (sides * rounds) as u32,
        None => plans.iter().map(|plan| plan.budget).sum(),
    };
    let titles = Vec::from_iter(steps.iter().map(|step| step.title.as_str()));
    progress::note(&format!("Measuring {}: about {}", titles.join(", then "), words::span(budget)));

    let mut status = Status::start();
    while records[0].ending.is_none() {
        status.show(
            start.elapsed().div_duration_f64(budget),
            &format!("round {}", records[0].rounds.len() + 1),
        );
        let ending = match run_round(steps, &plans, records[0].rounds.is_empty(), random) {
            Ok(rounds) => {
                records.iter_mut().zip(rounds).for_each(|(record, round)| record.rounds.push(round));
                ending(steps, &records, start.elapsed(), budget)
            }
            Err(trouble) => {
                interrupt::check()?;
                Some(Ending::Invalid { cause: super::cause_of(&trouble) })
            }
        };
        for (step, record) in records.iter_mut().enumerate() {
            (record.ending, record.seconds) =
                (ending.clone(), start.elapsed().as_secs_f64() / steps.len() as f64);
            save(step, record)?;
        }
    }
    Ok(records)
}

fn plan_for(step: &Trial) -> Plan {
    let (method, scripts) = (&step.experiment.method, &step.workload.scripts);
    if step.workload.job.is_some() {
        return plan::for_one_run(method);
    }
    // The built-in scripts are known to need no parallel workers.
    let one_busy_process =
        step.load.clients == 1 && step.can_pin_backends() && scripts.iter().all(|script| script.builtin);
    plan::for_step(method, step.contenders.len(), one_busy_process, step.known_writing_share > 0.0)
}

fn run_round(steps: &[Trial], plans: &[Plan], is_first: bool, random: &mut StdRng) -> Result<Vec<Round>> {
    let order = round::shuffled(&Vec::from_iter(0..steps[0].contenders.len()), random);
    let mut rounds = Vec::new();
    for (step, plan) in steps.iter().zip(plans) {
        rounds.push(Underway::begin(step, &order, plan, plan.measuring, is_first, random)?);
    }
    for side in order {
        let mut sites = Site::start_warm(&steps[0], &[side])?;
        for (step, round) in steps.iter().zip(&mut rounds) {
            let serving = sites.into_iter().map(|site| site.serving(step));
            sites =
                run_step(round, serving.collect()).with_context(|| format!("in {}", step.workload.name))?;
        }
        rounds.last_mut().context("the sequence has no steps")?.dismiss(sites)?;
    }
    Ok(rounds.into_iter().map(Underway::finish).collect())
}

fn run_step<'a>(round: &mut Underway, mut sites: Vec<Site<'a>>) -> Result<Vec<Site<'a>>> {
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
    if elapsed + elapsed / done as u32 > budget && (done >= MIN_ROUNDS || method.budget.is_some()) {
        return Some(Ending::BudgetSpent);
    }
    steps
        .iter()
        .zip(records)
        .all(|(step, record)| step.is_precise(record, elapsed, budget))
        .then_some(Ending::Precise)
}
