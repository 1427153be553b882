//! Throughput and resources over the time of an unsliced measurement, averaged over the rounds.

use super::case::JudgedCase;
use crate::store::{CaseRecord, Resources, Timeline, Totals};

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
    mean(record.totals(side).filter_map(|totals| totals.timeline.as_ref()).collect())
}

pub fn mean(timelines: Vec<&Timeline>) -> Vec<Moment> {
    let usable = timelines.iter().filter(|timeline| !timeline.successes.is_empty());
    let Some(first) = usable.max_by_key(|timeline| timeline.step) else { return Vec::new() };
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

/// What the server used in one step of time.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct UsageStep {
    /// From the measurement's start to the step's end.
    pub seconds: f64,
    pub user_cores: f64,
    pub system_cores: f64,
    pub context_switches_per_second: Option<f64>,
    pub read_bytes_per_second: Option<f64>,
    pub write_bytes_per_second: Option<f64>,
    pub memory_bytes: f64,
}

/// Its start and its end in seconds, each with what had been used until then.
type Stretch = [(f64, Resources); 2];

impl UsageStep {
    /// Their mean.
    fn over(stretches: &[Stretch]) -> Option<Self> {
        let mean = |value: &dyn Fn(&Stretch) -> Option<f64>| {
            stretches
                .iter()
                .map(value)
                .sum::<Option<f64>>()
                .filter(|_| !stretches.is_empty())
                .map(|sum| sum / stretches.len() as f64)
        };
        let rate = |total: fn(&Resources) -> Option<f64>| {
            mean(&|[(began, before), (ended, now)]| {
                let before = if *began > 0.0 { total(before)? } else { 0.0 };
                Some((total(now)? - before).max(0.0) / (ended - began)).filter(|rate| rate.is_finite())
            })
        };
        Some(UsageStep {
            seconds: mean(&|[_, (ended, _)]| Some(*ended))?,
            user_cores: rate(|used| Some(used.cpu_seconds - used.system_seconds()))?,
            system_cores: rate(|used| Some(used.system_seconds()))?,
            context_switches_per_second: rate(|used| Some(used.context_switches? as f64)),
            read_bytes_per_second: rate(|used| Some(used.read_bytes? as f64)),
            write_bytes_per_second: rate(|used| Some(used.write_bytes? as f64)),
            memory_bytes: mean(&|[_, (_, used)]| Some(used.memory_bytes as f64))?,
        })
    }
}

impl JudgedCase<'_> {
    /// Empty for sliced measurements, and for those too short for a reading.
    pub fn usage_over_time(&self, side: usize) -> Vec<UsageStep> {
        let at = |step: usize| {
            let stretch = |course: &[(f64, Resources)]| {
                Some([course.get(step.wrapping_sub(1)).copied().unwrap_or_default(), *course.get(step)?])
            };
            UsageStep::over(&Vec::from_iter(
                self.record.totals(side).filter_map(|totals| stretch(&totals.evidence.course)),
            ))
        };
        (0..).map_while(at).collect()
    }

    /// Each with its round's number, from 0.
    pub fn usage_by_round(&self, side: usize) -> Vec<(usize, UsageStep)> {
        let usage = |totals: &Totals| {
            UsageStep::over(&[[Default::default(), (totals.seconds, totals.evidence.resources?)]])
        };
        self.record
            .totals(side)
            .enumerate()
            .filter_map(|(round, totals)| Some((round, usage(totals)?)))
            .collect()
    }
}

impl JudgedCase<'_> {
    pub fn course(&self, side: usize) -> Vec<Moment> {
        of(self.record, side)
    }

    /// The rows inserted beside the Insert Benchmark's queries.
    pub fn course_of_writes(&self, side: usize) -> Vec<Moment> {
        let steps = self.record.totals(side).filter_map(|totals| totals.step.as_ref());
        mean(steps.filter_map(|step| step.rows_inserted.as_ref()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Timeline;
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
