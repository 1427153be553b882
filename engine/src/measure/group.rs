//! Measures a group of cases: a pilot, then rounds until the rule for stopping is met.

use super::budget::Budget;
use super::needs::{Grouping, Needs};
use super::round_builder::News;
use super::runner::CaseRun;
use super::sharing::Outcome;
use super::stop::StopRule;
use super::{announcement, dropout, pilot, round};
use crate::host::interrupt;
use crate::progress::{self, Status};
use crate::store::CaseRecord;
use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use std::time::{Duration, Instant};

/// It gets records with their places in the group, to be stored together.
pub type Save<'a> = dyn FnMut(&[(usize, &CaseRecord)]) -> Result<()> + 'a;

/// Goes on with each of `runs`, which are one case or those that are measured in the same rounds, and saves them after
/// every round. Trouble with a server or a client ends a case as invalid; an error means that the whole run cannot go on.
pub fn measure(runs: &mut [CaseRun], stop: &StopRule, random: &mut StdRng, save: &mut Save) -> Result<()> {
    let (grouping, is_resumed) = (runs[0].case.needs.grouping, runs[0].record.plan.is_some());
    let is_unfinished = runs.iter().any(|run| run.record.ending.is_none());
    runs.iter_mut().for_each(|run| take_up(run, grouping == Grouping::Sequence && is_unfinished));
    let (mut status, mut is_announced) = (Status::start(), runs[0].case.experiment.is_searching());
    let (mut unbilled, mut budget) = (Instant::now(), budget_of(runs, Duration::ZERO));
    loop {
        let is_pilot = runs.iter().any(|run| run.is_open() && run.record.plan.is_none());
        let (sets, mut began) = (sets_due(runs, is_pilot, random), Instant::now());
        if sets.is_empty() {
            return Ok(());
        }
        if !is_pilot && !std::mem::replace(&mut is_announced, true) {
            status.clear();
            progress::note(&announcement::before_rounds(runs, &budget, is_resumed));
        }
        for places in &sets {
            let members = Vec::from_iter(places.iter().map(|place| &runs[*place]));
            let mut listen = |member: usize, news: News| match news {
                News::Status(text) => {
                    let share = (budget.spent + began.elapsed()).div_duration_f64(budget.limit);
                    status.show(share, &announcement::status(members[member], is_pilot, text));
                    Ok(())
                }
                News::Unfinished(round) => {
                    let mut record = members[member].record.clone();
                    record.rounds.push(round);
                    record.seconds += unbilled.elapsed().as_secs_f64();
                    save(&[(places[member], &record)])
                }
            };
            let stops = interrupt::stops();
            let outcomes = match is_pilot {
                true => pilot::run(&members, random, &mut listen)?,
                false => round::run(&members, random, &mut listen)?,
            };
            // The pause would be billed to whichever side had its turn.
            if interrupt::stops() != stops && runs[0].case.needs.is_compared {
                status.clear();
                progress::note("pgversus was stopped for a while, so that round is measured again");
                (unbilled, began) = (Instant::now(), Instant::now());
                continue;
            }
            let shares = bill(&runs[0].case.needs, &outcomes, unbilled.elapsed());
            for ((&place, outcome), share) in places.iter().zip(outcomes).zip(shares) {
                let (run, began) = (&mut runs[place], Instant::now());
                let settled = take(run, outcome, &mut status);
                run.record.seconds += (share + began.elapsed()).as_secs_f64();
                if settled.is_err() {
                    return save(&[(place, &run.record)]).and(settled);
                }
            }
            unbilled = Instant::now();
        }
        budget = budget_of(runs, began.elapsed());
        let places = sets.concat();
        end_some(runs, &places, stop, &budget);
        save(&Vec::from_iter(places.iter().map(|place| (*place, &runs[*place].record))))?;
    }
}

/// For a run that may be resumed.
fn take_up(run: &mut CaseRun, reopens: bool) {
    let CaseRun { case, record, .. } = run;
    record.ending.take_if(|_| reopens);
    if record.ending.is_none() {
        record.rounds.pop_if(|round| round.is_unfinished());
    }
    if case.is_read_only() && record.plan.as_ref().is_some_and(|plan| plan.writes) {
        case.known_writing_share = 1.0;
    }
}

fn budget_of(runs: &[CaseRun], last_round: Duration) -> Budget {
    Budget::of(&runs[0].case, &Vec::from_iter(runs.iter().map(|run| &run.record)), last_round)
}

/// The places of those that are next. Each set gets one start of the servers.
fn sets_due(runs: &[CaseRun], is_pilot: bool, random: &mut StdRng) -> Vec<Vec<usize>> {
    let is_due = |place: &usize| runs[*place].is_open() && runs[*place].record.plan.is_none() == is_pilot;
    let mut due = Vec::from_iter((0..runs.len()).filter(is_due));
    match runs[0].case.needs.grouping {
        _ if due.is_empty() => Vec::new(),
        Grouping::Alone | Grouping::Sequence => vec![(0..runs.len()).collect()],
        Grouping::SharedRounds => {
            due.shuffle(random);
            // Readers never meet the dead rows of writers.
            let (readers, writers) = due.iter().partition(|place| runs[**place].case.only_reads());
            [readers, writers].into_iter().filter(|set: &Vec<usize>| !set.is_empty()).collect()
        }
    }
}

/// Each one's part of the `time` that they took together.
fn bill(needs: &Needs, outcomes: &[Outcome], time: Duration) -> Vec<Duration> {
    let count = outcomes.len() as u32;
    let restart = time.saturating_sub(outcomes.iter().map(|outcome| outcome.time).sum()) / count;
    let share = |outcome: &Outcome| match needs.grouping {
        _ if needs.is_one_sequence => time,
        Grouping::Sequence => time / count,
        Grouping::Alone | Grouping::SharedRounds => outcome.time + restart,
    };
    outcomes.iter().map(share).collect()
}

fn take(run: &mut CaseRun, outcome: Outcome, status: &mut Status) -> Result<()> {
    run.record.plan = run.record.plan.take().or(outcome.plan);
    run.record.rounds.extend(outcome.round);
    outcome.trouble.map_or(Ok(()), |trouble| dropout::settle(run, trouble, status))
}

fn end_some(runs: &mut [CaseRun], places: &[usize], stop: &StopRule, budget: &Budget) {
    let group = Vec::from_iter(runs.iter().map(|run| &run.record));
    let ending = |place: &usize| {
        let CaseRun { case, record, .. } = &runs[*place];
        record.ending.clone().or_else(|| stop.ending(case, record, budget, &group))
    };
    let endings = Vec::from_iter(places.iter().map(ending));
    // The steps of a sequence cannot be parted.
    if runs[0].case.needs.grouping != Grouping::Sequence || endings.iter().all(Option::is_some) {
        places.iter().zip(endings).for_each(|(place, ending)| runs[*place].record.ending = ending);
    }
}
