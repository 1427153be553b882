//! One round: every side is started afresh, in a random order, and the cases that share it are measured.

use super::case::PreparedCase;
use super::round_builder::{News, RoundBuilder};
use super::runner::CaseRun;
use super::sharing::{self, Outcome};
use crate::experiment::ScheduleReason;
use crate::store::{Plan, Round};
use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use std::collections::BTreeSet;
use std::time::Duration;

/// It gets a case's place among those of the round.
pub type Listen<'a> = dyn FnMut(usize, News) -> Result<()> + 'a;

/// Those that any of them still has.
pub fn sides_of(members: &[&CaseRun]) -> Vec<usize> {
    BTreeSet::from_iter(members.iter().flat_map(|run| run.sides_left())).into_iter().collect()
}

pub fn run(members: &[&CaseRun], random: &mut StdRng, listen: &mut Listen) -> Result<Vec<Outcome>> {
    let plans = members.iter().map(|run| run.record.plan.as_ref().context("the case has no plan"));
    Ok(run_by(members, &plans.collect::<Result<Vec<_>>>()?, random, listen)?.0)
}

/// For a pilot. Also returns the time of its runs with what comes before each.
pub fn run_alone(run: &CaseRun, plan: &Plan, random: &mut StdRng) -> Result<(Round, Duration)> {
    let (mut outcomes, running) = run_by(&[run], &[plan], random, &mut |_, _| Ok(()))?;
    let Outcome { round, trouble, .. } = outcomes.remove(0);
    trouble.map_or_else(|| Ok((round.context("the round did not end")?, running)), Err)
}

fn run_by(
    members: &[&CaseRun],
    plans: &[&Plan],
    random: &mut StdRng,
    listen: &mut Listen,
) -> Result<(Vec<Outcome>, Duration)> {
    let mut order = sides_of(members);
    members[0].case.shuffle(&mut order, |side| *side, random);
    let number = members.iter().map(|run| run.record.rounds.len()).max().unwrap_or(0);
    let layout = members[0].case.experiment.method.layouts.map(|layouts| number % layouts);
    let together = plans[0].schedule.running_together(order.len());
    let stops_clocks = together > 1 && members[0].case.can_stop_clocks();
    ensure!(
        stops_clocks || together == 1 || !plans[0].schedule.suspends(),
        "{}",
        ScheduleReason::NoClock.clause()
    );
    let cases =
        Vec::from_iter(members.iter().map(|run| PreparedCase { layout, stops_clocks, ..run.case.clone() }));
    let (mut builders, mut outcomes) = (Vec::new(), Vec::new());
    for (run, plan) in members.iter().zip(plans) {
        let own = Vec::from_iter(order.iter().copied().filter(|side| run.record.dropout(*side).is_none()));
        builders.push(RoundBuilder::begin(run, plan, &own, layout, random)?);
        outcomes.push(Outcome::on(own));
    }
    sharing::for_each_case(&cases, &mut outcomes, &order, together, |member, sides| {
        listen(member, News::Status(None))?;
        builders[member].measure(sides, &mut |news| listen(member, news))?;
        // Nothing may be measured after that.
        if member + 1 == members.len() { builders[member].add_leftovers(sides) } else { Ok(()) }
    });
    for (outcome, builder) in outcomes.iter_mut().zip(&builders) {
        outcome.round = Some(builder.so_far()).filter(|round| outcome.is_whole() || round.is_a_soak());
    }
    Ok((outcomes, builders[0].running))
}
