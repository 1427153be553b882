//! A job's later runs on the same data did not repeat its first, as when there is nothing left to do.

use super::{Found, all_sides, names};
use crate::analysis::JudgedCase;
use crate::store::Header;
use crate::words;

const TIMES: f64 = 2.0;
/// A new server's first statement takes a little longer, whatever it does.
const SLACK_SECONDS: f64 = 0.005;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let is_at_risk =
        case.case.workload.job.is_some() && case.record.plan.as_ref().is_some_and(|plan| plan.writes);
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
