//! Whether a case's rounds are any ground for a figure.

use crate::store::{CaseRecord, Ending, Header, Round, Totals};
use crate::words;
use std::time::Duration;

/// That the failures at a measurement's end came in a row by luck.
const MOST_CHANCE: f64 = 1e-6;
/// Clients may all lose to one rival for a moment. This long in one round, or this share of all rounds, is no moment.
const LONG: Duration = Duration::from_secs(1);
const LARGE_SHARE: f64 = 0.1;

pub fn cause_of_invalidity(header: &Header, record: &CaseRecord) -> Option<String> {
    let sides = record.rounds.first().map_or(0, |round| round.sides.len());
    let never_succeeded = |side: usize| {
        let on = |rounds: &Vec<&Round>| rounds.iter().all(|round| round.sides[side].totals.succeeded == 0);
        record.dropout(side).is_none() && record.by_machine().values().any(on)
    };
    let stopped = || {
        (0..sides).find_map(|side| {
            let stops = stops(record, side);
            let first = stops.first()?;
            Some(format!(
                "on {}, successes stopped in {} of {}, first after {} of {}; \
                 from then on every try met a serialization failure or a deadlock",
                words::quoted(&header.experiment.sides[side].name),
                stops.len(),
                words::count(record.rounds.len(), "round"),
                words::micros((first.seconds - first.losing_streak.time.as_secs_f64()).max(0.0) * 1e6),
                words::micros(first.seconds * 1e6),
            ))
        })
    };
    match &record.ending {
        Some(Ending::Invalid { cause }) => Some(cause.clone()),
        // One long statement may fill it, and a side's turn may be yet to come.
        _ if record.is_a_soak() => stopped(),
        _ if sides > 0
            && (0..sides).all(|side| {
                record.sum(side, |totals| totals.succeeded + totals.failed + totals.skipped()) == 0
            }) =>
        {
            Some("at this rate, no operation fell due while measuring".into())
        }
        _ if (0..sides).any(never_succeeded) => Some(
            "on one side no operation succeeded: each met a serialization failure or a deadlock, or was skipped".into(),
        ),
        _ => stopped(),
    }
}

/// The measurements in which a side's successes came to an end. An average would then only tell how long we measured.
pub fn stops(record: &CaseRecord, side: usize) -> Vec<&Totals> {
    let all = || record.rounds.iter().map(|round| &round.sides[side].totals);
    let lost: u64 = all().map(|it| (it.failed + it.retries).saturating_sub(it.losing_streak.tries)).sum();
    let won: u64 = all().map(|totals| totals.succeeded).sum();
    let chance_to_lose = (lost + 1) as f64 / (lost + won + 2) as f64;
    let stops =
        Vec::from_iter(all().filter(|it| chance_to_lose.powf(it.losing_streak.tries as f64) < MOST_CHANCE));
    let times = || stops.iter().map(|totals| totals.losing_streak.time);
    let share = times().sum::<Duration>().as_secs_f64() / all().map(|totals| totals.seconds).sum::<f64>();
    if times().any(|time| time >= LONG) || share >= LARGE_SHARE { stops } else { Vec::new() }
}
