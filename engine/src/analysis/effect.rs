//! Any two sides of a run against each other, over all its cases.

use super::guards::Guards;
use super::overall::{Overall, overall};
use super::{Analysis, Verdict, verdict};
use crate::stats::{Confidence, Interval};
use std::cmp::Ordering;

/// One side's speed over another's.
#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub ratio: f64,
    /// None after one round, or a timeout.
    pub interval: Option<Interval>,
    /// After a timeout, how the true ratio compares with this one.
    pub truth: Ordering,
    pub is_sure: bool,
    pub is_same: bool,
    /// Something other than the servers set the pace, or one of them dropped operations.
    pub is_masked: bool,
}

impl Effect {
    /// The cases must have shared their rounds.
    pub(super) fn between(analysis: &Analysis, from: usize, to: usize) -> Option<Self> {
        Self::in_some(analysis, from, to, |_| true)
    }

    /// Over the workloads whose names are picked.
    pub(super) fn in_some(
        analysis: &Analysis,
        from: usize,
        to: usize,
        is_picked: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let header = &analysis.run.header;
        let valid = Vec::from_iter(
            analysis
                .cases
                .iter()
                .filter(|case| case.cause_of_invalidity().is_none() && is_picked(&case.case.workload.name)),
        );
        let guards =
            Vec::from_iter(valid.iter().map(|it| Guards::of(header, it.case, it.record, [from, to])));
        let records = Vec::from_iter(valid.iter().map(|it| (it.case.workload, it.record)));
        let (ratio, interval, truth, verdicts) = match overall(&records, from, to).filter(|_| from != to)? {
            Overall::Bounded { ratio, is_a_floor } => {
                let truth = if is_a_floor { Ordering::Greater } else { Ordering::Less };
                (ratio, None, truth, vec![verdict::of_timeout(ratio, is_a_floor)])
            }
            Overall::Measured(estimate) => {
                let is_early = valid.iter().any(|it| it.record.confidence() == Confidence::AfterEarlyStop);
                let interval =
                    estimate.interval(if is_early { Confidence::AfterEarlyStop } else { Confidence::Plain });
                let margin = header.experiment.method.margin_over(valid.len());
                let verdicts = guards.iter().map(|guards| guards.on(interval, true).verdict(margin));
                (estimate.ratio(), interval, Ordering::Equal, verdicts.collect())
            }
        };
        Some(Effect {
            ratio,
            interval,
            truth,
            is_sure: verdicts.iter().all(|verdict| matches!(verdict, Verdict::Faster | Verdict::Slower)),
            is_same: verdicts.iter().all(|verdict| *verdict == Verdict::Same),
            is_masked: guards.iter().all(|guards| guards.could_hide_a_difference()),
        })
    }
}
