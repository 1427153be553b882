//! Throughput over the time of an unsliced measurement, averaged over the rounds.

use crate::store::CaseRecord;

/// With fewer in a step, the line would show chance more than throughput.
const FEWEST_OPERATIONS: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    /// From the measurement's start to the middle of the step.
    pub seconds: f64,
    pub rate: f64,
}

/// Empty for sliced measurements and for jobs.
pub fn of(record: &CaseRecord, side: usize) -> Vec<Moment> {
    let timelines = Vec::from_iter(record.totals(side).filter_map(|totals| totals.timeline.as_ref()));
    let Some(first) = timelines.first() else { return Vec::new() };
    let operations = timelines.iter().flat_map(|timeline| &timeline.successes).sum::<u64>().max(1) as f64;
    let merged = (FEWEST_OPERATIONS * first.successes.len() as f64 / operations)
        .ceil()
        .min(first.successes.len() as f64);
    let step = first.step.as_secs_f64() * merged;

    // Rounds may differ in length, so each of their steps goes where its middle falls.
    let mut sums: Vec<(f64, f64)> = Vec::new();
    for timeline in timelines {
        let own_step = timeline.step.as_secs_f64();
        for (index, successes) in timeline.successes.iter().enumerate() {
            let place = ((index as f64 + 0.5) * own_step / step) as usize;
            sums.resize(sums.len().max(place + 1), (0.0, 0.0));
            sums[place] = (sums[place].0 + *successes as f64, sums[place].1 + own_step);
        }
    }
    let filled = sums.into_iter().enumerate().filter(|(_, (_, seconds))| *seconds > 0.0);
    filled
        .map(|(place, (successes, seconds))| Moment {
            seconds: (place as f64 + 0.5) * step,
            rate: successes / seconds,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::Timeline;
    use crate::store::{Measurement, Round, Totals};
    use std::time::Duration;

    fn rates(rounds: &[&[u64]]) -> Vec<(f64, f64)> {
        let round = |successes: &&[u64]| {
            let timeline = Some(Timeline { step: Duration::from_millis(500), successes: successes.to_vec() });
            let measurement =
                Measurement { totals: Totals { timeline, ..Totals::default() }, ..Measurement::default() };
            Round { conditions: Default::default(), sides: vec![measurement] }
        };
        let record = CaseRecord { rounds: rounds.iter().map(round).collect(), ..CaseRecord::default() };
        of(&record, 0).iter().map(|moment| (moment.seconds, moment.rate)).collect()
    }

    #[test]
    fn rounds_are_averaged_where_they_overlap_and_sparse_steps_are_merged() {
        assert_eq!(rates(&[&[100, 500], &[300]]), [(0.25, 400.0), (0.75, 1000.0)]);
        assert_eq!(rates(&[&[10, 10, 20, 20]]), [(0.5, 20.0), (1.5, 40.0)]);
    }
}
