//! The total time of a workload whose queries have their calls, and those of them that were only planned.

use super::queries::Lot;
use super::verdict::VerdictBasis;
use super::{Analysis, Verdict};
use crate::experiment::ScriptSource;
use crate::stats::{Confidence, Estimate, Interval};
use crate::store::{ReplayRecord, Totals};

/// Of one side against the baseline, at one point of any sweep.
pub struct WorkloadTotal {
    pub side: usize,
    /// The place of one of its cases, for the point.
    pub case: usize,
    /// Of the speed, as everywhere.
    pub ratio: f64,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
    /// Of all calls, those of the queries in the total.
    pub coverage: f64,
    /// What changes the total most comes first.
    pub parts: Vec<WorkloadPart>,
    /// The cases that are not in it, since one of the two sides failed or timed out.
    pub lost: Vec<usize>,
}

pub struct WorkloadPart {
    pub case: usize,
    pub share_of_calls: f64,
    /// Both are shares of the baseline's total time.
    pub share_of_time: f64,
    pub added: f64,
}

pub struct PlannedQuery<'a> {
    pub source: &'a ScriptSource,
    pub record: &'a ReplayRecord,
    pub share_of_calls: Option<f64>,
}

fn calls(source: &ScriptSource) -> Option<f64> {
    source.query.as_ref()?.notes.calls
}

impl<'a> Analysis<'a> {
    fn sources(&self) -> impl Iterator<Item = &'a ScriptSource> {
        self.run.header.experiment.workloads.iter().flat_map(|workload| &workload.scripts)
    }

    fn share_of_calls(&self, source: &ScriptSource) -> Option<f64> {
        Some(calls(source)? / self.sources().filter_map(calls).sum::<f64>()).filter(|share| share.is_finite())
    }

    pub fn planned_only(&self) -> Vec<PlannedQuery<'a>> {
        let planned = |source: &'a ScriptSource| {
            let record = self.run.header.replays.get(&source.name).filter(|it| it.obstacle.is_some())?;
            Some(PlannedQuery { source, record, share_of_calls: self.share_of_calls(source) })
        };
        self.sources().filter_map(planned).collect()
    }

    pub fn workload_totals(&self) -> Vec<WorkloadTotal> {
        let counted = |position: &usize| {
            let workload = self.cases[*position].case.workload;
            workload.is_a_query() && calls(&workload.scripts[0]).is_some()
        };
        let mut points = Vec::<Vec<usize>>::new();
        for position in (0..self.cases.len()).filter(counted) {
            match points
                .iter_mut()
                .find(|own| self.cases[own[0]].case.point == self.cases[position].case.point)
            {
                Some(own) => own.push(position),
                None => points.push(vec![position]),
            }
        }
        let sides = 1..self.run.header.sides.len();
        points.iter().flat_map(|cases| sides.clone().filter_map(|side| self.total(cases, side))).collect()
    }

    fn total(&self, cases: &[usize], side: usize) -> Option<WorkloadTotal> {
        let (mut parts, mut terms, mut lost) = (Vec::new(), Vec::new(), Vec::new());
        let mut confidence = Confidence::Plain;
        for &position in cases {
            let case = &self.cases[position];
            let share = self.share_of_calls(&case.case.workload.scripts[0])?;
            let is_sound =
                case.cause_of_invalidity().is_none() && case.comparison(side)?.dropped_out.is_none();
            let times =
                [0, side].map(|side| case.record.value(side, Totals::speed).map(|speed| share / speed));
            match times {
                [Some(before), Some(after)] if is_sound && (before + after).is_finite() => {
                    parts.push(WorkloadPart {
                        case: position,
                        share_of_calls: share,
                        share_of_time: before,
                        added: after - before,
                    });
                    terms.push((share, case.record.pairs(0, side, Totals::speed)));
                    if case.record.confidence() == Confidence::AfterEarlyStop {
                        confidence = Confidence::AfterEarlyStop;
                    }
                }
                _ if is_sound => {}
                _ => lost.push(position),
            }
        }
        let (estimate, whole) =
            (Estimate::of_mix(&terms)?, parts.iter().map(|it| it.share_of_time).sum::<f64>());
        parts.iter_mut().for_each(|part| {
            (part.share_of_time, part.added) = (part.share_of_time / whole, part.added / whole)
        });
        parts.sort_by(|a, b| b.added.abs().total_cmp(&a.added.abs()));
        let interval = estimate.interval(confidence);
        let basis = VerdictBasis::of_a_sum(interval);
        let verdict = basis.verdict(self.run.header.experiment.method.margin);
        // A query that only one of the two can finish may outweigh all the others.
        let agrees = |position: &usize| {
            let case = &self.cases[*position];
            match [0, side].map(|side| case.record.dropout(side).is_some()) {
                [false, true] => verdict == Verdict::Slower,
                [true, false] => verdict == Verdict::Faster,
                _ => true,
            }
        };
        Some(WorkloadTotal {
            side,
            case: cases[0],
            ratio: estimate.ratio(),
            interval,
            verdict: if lost.iter().all(agrees) { verdict } else { Verdict::Undecided },
            coverage: parts.iter().map(|part| part.share_of_calls).sum(),
            parts,
            lost,
        })
    }

    /// How many of the side's queries are in the lot, with those that were only planned.
    pub fn count_of(&self, lot: Lot, side: usize) -> usize {
        let planned =
            self.planned_only().iter().filter(|it| lot == Lot::Broken && it.breaks_on(side)).count();
        planned + self.queries().iter().filter(|it| (it.side, it.lot) == (side, lot)).count()
    }
}

impl PlannedQuery<'_> {
    /// Whether the baseline can plan it, and this side cannot.
    pub fn breaks_on(&self, side: usize) -> bool {
        matches!([self.record.plans.first(), self.record.plans.get(side)], [Some(Ok(_)), Some(Err(_))])
    }
}
