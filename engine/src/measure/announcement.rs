//! What the user reads while a group is measured.

use super::budget::{self, Budget};
use super::needs::Grouping;
use super::runner::CaseRun;
use crate::stats::{Confidence, MIN_ROUNDS};
use crate::words;
use std::time::Duration;

pub fn before_rounds(runs: &[CaseRun], budget: &Budget, is_resumed: bool) -> String {
    if let Some(own) = runs[0].runner.announcement(runs, budget) {
        return own;
    }
    let titles = Vec::from_iter(runs.iter().map(|run| run.case.title.as_str())).join(", then ");
    if is_resumed {
        let (round, left) = (runs[0].record.rounds.len() + 1, words::span(budget.left()));
        return format!("Measuring {titles} from round {round}: about {left} more");
    }
    let (method, time) = (&runs[0].case.experiment.method, words::span(budget.limit));
    let plans =
        runs.iter().filter(|run| run.record.rounds.is_empty()).filter_map(|run| run.record.plan.as_ref());
    let first_round: Duration = plans.map(|plan| plan.warm_up + plan.measuring.max(plan.slice)).sum();
    let first_round_ends = budget.spent + first_round * runs[0].sides_left().len() as u32;
    let length = match method.rounds {
        Some(rounds) => format!("about {time} for {}", words::count(rounds, "round")),
        None if method.budget.is_none() && budget.limit > method.usual_budget() * runs.len() as u32 => {
            format!("{MIN_ROUNDS} rounds of this workload take about {time}; --budget sets a limit")
        }
        None if first_round_ends > budget.limit => format!(
            "the budget is too small even for one round, which will end after about {}",
            words::span(first_round_ends)
        ),
        None => budget::at_most(&runs[0].case, budget.limit),
    };
    format!("Measuring {titles}: {length}")
}

/// "round 7 | 18: -2.4 % ±0.9 %", with the case's name if it is one of several.
pub fn status(CaseRun { case, record, .. }: &CaseRun, is_pilot: bool, detail: Option<String>) -> String {
    let name = if case.needs.grouping == Grouping::Alone {
        String::new()
    } else {
        format!("{}: ", case.workload.name)
    };
    if is_pilot {
        return format!("{name}pilot");
    }
    let mut pairs = case.judged_pairs(record);
    pairs.dedup_by_key(|[_, side]| *side);
    let sides = pairs.into_iter().filter_map(|pair @ [_, side]| {
        let estimate = record.judged_speed(pair)?;
        let error = estimate.half_width(Confidence::Plain)? * 100.0;
        let value = match side {
            0 if case.needs.driving.rate.is_some() || !case.needs.has_clients => {
                words::micros(1e6 / estimate.ratio())
            }
            0 => format!("{}/s", words::figure(estimate.ratio())),
            _ => words::speed_change(estimate.ratio()),
        };
        Some(format!(" | {}: {value} ±{error:.1} %", case.experiment.sides[side].name))
    });
    let purpose = if record.ending.is_some() { ", to confirm" } else { "" };
    detail.unwrap_or_else(|| {
        format!("{name}round {}{purpose}{}", record.rounds.len() + 1, String::from_iter(sides))
    })
}
