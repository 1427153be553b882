//! Throughput drifted within the measurements, or a job's later runs on the same data did not repeat its first.

use super::sides::{Found, all_sides, names};
use crate::analysis::case::JudgedCase;
use crate::stats::{Confidence, Estimate, Quotient};
use crate::store::{Header, Timeline};
use crate::words;
use std::time::Duration;

const TIMES: f64 = 2.0;
/// A new server's first statement takes a little longer, whatever it does.
const SLACK_SECONDS: f64 = 0.005;

const FEWEST_ROUNDS: usize = 4;
const FEWEST_OPERATIONS: f64 = 100.0;
/// Between the first and the last third, the interval must lie beyond this.
const DRIFT: f64 = 0.1;
/// Over this much time, a machine's wandering evens out.
const LONG: Duration = Duration::from_secs(60);

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    if case.case.workload.job().is_some() { of_a_job(header, case) } else { of_scripts(header, case) }
}

fn of_scripts(header: &Header, case: &JudgedCase) -> Found {
    let drift = |side: usize| {
        let ends = Vec::from_iter(
            case.record
                .totals(side)
                .filter_map(|totals| totals.evidence.ends)
                .map(|[first, last]| (first, last)),
        );
        let estimate = Estimate::of_totals(&ends).filter(|_| case.driving.rate.is_none())?;
        let is_sure = estimate
            .interval(Confidence::AfterEarlyStop)
            .filter(|_| ends.len() >= FEWEST_ROUNDS)
            .is_some_and(|interval| !interval.touches(DRIFT));
        // With fewer rounds there is no useful interval, and the machine does not wander this far.
        let is_plain = ends.iter().all(|(first, last)| {
            let ratio = last.value().zip(first.value()).map_or(1.0, |(last, first)| last / first);
            first.amount.max(last.amount) >= FEWEST_OPERATIONS
                && ratio.ln() * estimate.ratio().ln().signum() > TIMES.ln()
        });
        let mut timelines = case.record.totals(side).map(|totals| totals.timeline.as_ref());
        let is_long_and_steady = ends.len() < FEWEST_ROUNDS
            && estimate.ratio().ln().abs() > DRIFT
            && timelines
                .all(|timeline| timeline.is_some_and(|it| moves_throughout(it, estimate.ratio() > 1.0)));
        (is_sure || is_plain || is_long_and_steady).then_some(estimate.ratio())
    };
    let describe = |rises: bool| {
        let drifts = all_sides(header)
            .filter_map(|side| Some((side, drift(side).filter(|ratio| (*ratio > 1.0) == rises)?)));
        let (sides, each): (Vec<usize>, Vec<String>) = drifts
            .map(|(side, ratio)| {
                (
                    side,
                    format!(
                        "{} on {}",
                        match words::is_a_factor(ratio) {
                            true => format!("a factor of {}", words::figure(ratio.max(ratio.recip()))),
                            false => words::change_size(ratio),
                        },
                        names(header, &[side])
                    ),
                )
            })
            .unzip();
        let (verb, meaning) = match rises {
            true => (
                "rose",
                "It may still have been warming up, so a longer measurement gives a higher rate, and may give another ratio.",
            ),
            false => (
                "fell",
                "Something may be building up, such as dead rows or a growing table, so the ratio holds only for this length.",
            ),
        };
        let message = format!(
            "From the first to the last third of a measurement, throughput {verb} by {}. {meaning} To see more, {}.",
            words::list(&each, "and"),
            case.how_to_lengthen()
        );
        (!sides.is_empty()).then_some((sides, message))
    };
    [true, false].into_iter().filter_map(describe).collect()
}

/// Whether, in a long measurement, each quarter of the last third lies beyond each of the first.
fn moves_throughout(timeline: &Timeline, rises: bool) -> bool {
    let (rates, size) = (timeline.rates(), timeline.successes.len() / 12);
    if size == 0 || timeline.step * (rates.len() as u32) < LONG {
        return false;
    }
    let mean = |part: &[Quotient]| Quotient::total(part.iter().copied()).value();
    let (first, last) = (rates.chunks(size).take(4), rates.rchunks(size).take(4));
    first
        .map(mean)
        .all(|early| last.clone().map(mean).all(|late| if rises { late > early } else { late < early }))
}

fn of_a_job(header: &Header, case: &JudgedCase) -> Found {
    let is_at_risk = case.record.plan.as_ref().is_some_and(|plan| plan.writes);
    // The first run and the mean of the others, each as the median over the rounds.
    let times = |side| {
        let runs = case.record.totals(side).filter_map(|totals| totals.run_seconds.split_first());
        let pairs = runs
            .filter(|(_, later)| !later.is_empty())
            .map(|(first, later)| (*first, later.iter().sum::<f64>() / later.len() as f64));
        let (first, later): (Vec<f64>, Vec<f64>) = pairs.unzip();
        median(first)
            .zip(median(later))
            .filter(|(first, later)| first.max(*later) > TIMES * first.min(*later) + SLACK_SECONDS)
    };
    let sides = Vec::from_iter(all_sides(header).filter(|side| is_at_risk && times(*side).is_some()));
    let Some((first, later)) = sides.first().and_then(|side| times(*side)) else {
        return Vec::new();
    };
    let message = format!(
        "On {}, the job's first run took {} and later runs on the same data {}, so they did not do the same work. \
         The figures are for all runs. --fresh restores the data for each.",
        names(header, &sides[..1]),
        words::micros(first * 1e6),
        words::micros(later * 1e6)
    );
    vec![(sides, message)]
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
