//! A suite's steps, summed up by their groups.

use super::case::JudgedCase;
use super::verdict::VerdictBasis;
use super::{Analysis, Verdict};
use crate::stats::{Confidence, Estimate, Interval};
use crate::store::Totals;

/// The steps of one group, at one point of any sweep.
pub struct StepGroup<'a> {
    pub name: &'a str,
    /// Their places among the cases.
    pub cases: Vec<usize>,
}

/// The geometric mean of the steps' ratios.
pub struct GroupMean {
    pub ratio: f64,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
}

impl Analysis<'_> {
    pub fn step_groups(&self) -> Vec<StepGroup<'_>> {
        let mut groups = Vec::<StepGroup>::new();
        for (position, case) in self.cases.iter().enumerate() {
            let Some(part) = case.case.workload.suite.as_ref().filter(|part| !part.group.is_empty()) else {
                continue;
            };
            let is_its = |group: &&mut StepGroup| {
                group.name == part.group && self.cases[group.cases[0]].case.point == case.case.point
            };
            match groups.iter_mut().find(is_its) {
                Some(group) => group.cases.push(position),
                None => groups.push(StepGroup { name: &part.group, cases: vec![position] }),
            }
        }
        groups
    }

    /// None if any of them lacks a ratio, since the mean of the rest would flatter a side that failed.
    pub fn mean_of(&self, positions: &[usize], side: usize) -> Option<GroupMean> {
        let cases = || positions.iter().map(|position| &self.cases[*position]);
        let rounds = |case: &JudgedCase| {
            case.comparison(side).filter(|it| it.ratio.is_some() && it.dropped_out.is_none())?;
            Some(case.record.pairs(0, side, Totals::speed))
        };
        let estimate = Estimate::geometric_mean(&cases().map(rounds).collect::<Option<Vec<_>>>()?)?;
        let has_stopped_early = cases().any(|case| case.record.confidence() == Confidence::AfterEarlyStop);
        let interval =
            estimate.interval(if has_stopped_early { Confidence::AfterEarlyStop } else { Confidence::Plain });
        let basis = VerdictBasis::of_a_sum(interval);
        Some(GroupMean {
            ratio: estimate.ratio(),
            interval,
            verdict: basis.verdict(self.run.header.experiment.method.margin),
        })
    }
}
