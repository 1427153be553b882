//! A writing workload was measured too briefly to meet the upkeep that it causes.

use super::sides::{Found, all_sides, names};
use crate::analysis::case::JudgedCase;
use crate::stats::Quotient;
use crate::store::{Header, UpkeepRecord};
use crate::words;
use std::time::Duration;

/// The default time between checkpoints.
const LONG_ENOUGH_UNWATCHED: Duration = Duration::from_secs(300);

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let Some(plan) = case.record.plan.as_ref().filter(|plan| {
        plan.writes && plan.runs.is_none() && !case.record.rounds.is_empty() && !case.record.is_a_soak()
    }) else {
        return Vec::new();
    };
    // A step of the Insert Benchmark takes as long as its rows do.
    let seconds = case.record.value(0, |totals| Quotient::new(totals.seconds, 1.0)).unwrap_or_default();
    let length = case.case.workload.step().map_or(plan.measuring, |_| Duration::from_secs_f64(seconds));
    [on_existing_servers(header, case, length), on_our_servers(header, case, length)].concat()
}

fn on_existing_servers(header: &Header, case: &JudgedCase, length: Duration) -> Found {
    let sides = Vec::from_iter(all_sides(header).filter(|side| header.sides[*side].existing.is_some()));
    let message = format!(
        "The workload writes, and measurements of {} are unlikely to have met their share of checkpoints \
         and autovacuum on {}. To include that work, {}.",
        words::span(length),
        names(header, &sides),
        case.how_to_lengthen()
    );
    Vec::from_iter((!sides.is_empty() && length < LONG_ENOUGH_UNWATCHED).then_some((sides, message)))
}

fn on_our_servers(header: &Header, case: &JudgedCase, length: Duration) -> Found {
    let upkeep = |side| case.record.totals(side).filter_map(|totals| totals.upkeep.as_ref());
    let never_met = |count: fn(&UpkeepRecord) -> u64| {
        all_sides(header).filter(move |side| upkeep(*side).map(count).max() == Some(0))
    };
    let vacuums = |side: &usize| {
        header.sides[*side].settings.get("autovacuum").is_none_or(|setting| setting.value == "on")
    };
    let no_checkpoint: Vec<usize> = never_met(|round| round.checkpoints).collect();
    let no_autovacuum: Vec<usize> = never_met(|round| round.autovacuums).filter(vacuums).collect();

    let sides: Vec<usize> = all_sides(header)
        .filter(|side| no_checkpoint.contains(side) || no_autovacuum.contains(side))
        .collect();
    let on = |sides: &[usize]| match sides.len() == header.sides.len() {
        true => String::new(),
        false => format!(" on {}", names(header, sides)),
    };
    let missed = match (&no_checkpoint[..], &no_autovacuum[..]) {
        ([], []) => return Vec::new(),
        (a, b) if a == b => format!("no checkpoint or autovacuum{}", on(a)),
        (a, []) => format!("no checkpoint{}", on(a)),
        ([], b) => format!("no autovacuum{}", on(b)),
        (a, b) => format!("no checkpoint{} and no autovacuum{}", on(a), on(b)),
    };
    let most = |left: fn(&UpkeepRecord) -> Option<u64>| {
        sides.iter().flat_map(|side| upkeep(*side)).filter_map(left).max().filter(|most| *most > 0)
    };
    let wal = most(|round| round.wal_bytes_left).map(|bytes| format!("{} of WAL", words::bytes(bytes)));
    let dead = most(|round| Some(round.dead_rows_left))
        .map(|rows| format!("{} dead rows", words::figure(rows as f64)));
    let left: Vec<String> = wal.into_iter().chain(dead).collect();
    let left = match left.is_empty() {
        true => String::new(),
        false => format!(", and left up to {} for later", words::list(&left, "and")),
    };
    let message = format!(
        "The workload writes, but measurements of {} met {missed}{left}. To include that work, {}.",
        words::span(length),
        case.how_to_lengthen()
    );
    vec![(sides, message)]
}
