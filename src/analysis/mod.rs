//! Turns a stored run into verdicts and findings. Nothing here reads a clock, a socket or a process,
//! so an old run can be judged again at any time.

mod findings;
mod metrics;
mod verdict;

pub use findings::{Code, Finding};
pub use metrics::{Metric, Metrics};
pub use verdict::Verdict;

use crate::experiment::Case;
use crate::stats::{self, Estimate, Interval};
use crate::store::{CaseRecord, Ending, Run, Totals};
use anyhow::Result;
use std::time::Duration;

pub struct Analysis<'a> {
    pub run: &'a Run,
    pub cases: Vec<JudgedCase<'a>>,
    pub findings: Vec<Finding>,
}

pub struct JudgedCase<'a> {
    pub case: Case<'a>,
    pub title: String,
    pub record: &'a CaseRecord,
    pub metrics: Metrics<'a>,
    /// One for each side but the baseline.
    pub comparisons: Vec<Comparison>,
}

pub struct Comparison {
    pub side: usize,
    /// Speed over the baseline's.
    pub ratio: Option<f64>,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
    /// For an undecided one, the budget that would probably decide it.
    pub time_to_decide: Option<Duration>,
}

impl<'a> Analysis<'a> {
    pub fn of(run: &'a Run) -> Result<Self> {
        let experiment = &run.header.experiment;
        let rivals = experiment.sides.len() - 1;
        let estimates: Vec<(Option<Estimate>, &CaseRecord)> = (run.cases.iter())
            .flat_map(|record| (1..=rivals).map(move |side| (speed_ratio(record, side), record)))
            .collect();
        let p_values: Vec<_> =
            estimates.iter().map(|(estimate, record)| (*estimate)?.p_value(record.confidence())).collect();
        let mut judged = estimates.iter().map(|(estimate, _)| *estimate).zip(stats::holm(&p_values));

        let mut cases = Vec::new();
        for (case, record) in experiment.cases().zip(&run.cases) {
            let comparisons = (1..=rivals).zip(judged.by_ref()).map(|(side, (estimate, declared))| {
                let evidence = verdict::Evidence {
                    interval: estimate.and_then(|estimate| estimate.interval(record.confidence())),
                    declared,
                    invalid: cause_of_invalidity(record).is_some(),
                    client_bound: [0, side]
                        .iter()
                        .any(|side| findings::is_client_bound(&run.header, case, record, *side)),
                };
                let verdict = evidence.verdict(experiment.method.margin);
                Comparison {
                    side,
                    ratio: estimate.map(Estimate::ratio),
                    interval: evidence.interval,
                    verdict,
                    time_to_decide: (verdict == Verdict::Undecided)
                        .then(|| evidence.time_to_decide(experiment.method.margin, record.seconds))
                        .flatten(),
                }
            });
            cases.push(JudgedCase {
                case,
                title: experiment.title(case),
                record,
                metrics: Metrics::of(record, &run.header.sides)?,
                comparisons: comparisons.collect(),
            });
        }
        let findings = findings::find_all(&run.header, &cases);
        Ok(Analysis { run, cases, findings })
    }

    pub fn has_invalid_case(&self) -> bool {
        self.cases.iter().any(|case| case.cause_of_invalidity().is_some())
    }

    /// Whether a finding with this code concerns the case at `position` and the given side.
    pub fn has_finding(&self, code: Code, position: usize, side: usize) -> bool {
        let concerns = |finding: &Finding| {
            finding.case == Some(position) && finding.sides.iter().any(|named| [0, side].contains(named))
        };
        self.findings.iter().any(|finding| finding.code == code && concerns(finding))
    }
}

impl JudgedCase<'_> {
    pub fn rate(&self, side: usize) -> Option<f64> {
        self.record.value(side, Totals::rate)
    }

    pub fn failed(&self, side: usize) -> u64 {
        self.record.totals(side).map(|totals| totals.failed).sum()
    }

    pub fn cause_of_invalidity(&self) -> Option<&str> {
        cause_of_invalidity(self.record)
    }
}

/// What an invalid case measured before its trouble is no ground for a ratio.
fn speed_ratio(record: &CaseRecord, side: usize) -> Option<Estimate> {
    record.estimate(side, Totals::rate).filter(|_| cause_of_invalidity(record).is_none())
}

fn cause_of_invalidity(record: &CaseRecord) -> Option<&str> {
    let sides = record.rounds.first().map_or(0, |round| round.sides.len());
    let never_succeeded = |side| record.totals(side).all(|totals| totals.succeeded == 0);
    match &record.ending {
        Some(Ending::Invalid { cause }) => Some(cause),
        _ if (0..sides).any(never_succeeded) => {
            Some("on one side, every transaction ended in a serialization failure or a deadlock")
        }
        _ => None,
    }
}
