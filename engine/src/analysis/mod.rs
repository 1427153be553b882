//! Turns a stored run into verdicts and findings. Nothing here reads a clock, a socket or a process,
//! so an old run can be judged again at any time.

mod breakdown;
mod case;
mod catalog;
mod comparison;
mod course;
pub mod culprit;
pub mod cure;
pub mod diagnosis;
mod doubts;
pub mod effect;
mod explanation;
mod findings;
mod fixed_rate;
mod gate;
mod guards;
pub mod inquiry;
mod insert_benchmark;
mod metric;
mod metrics;
mod overall;
mod pace;
mod profile;
mod published;
mod queries;
pub mod safety;
mod script_figures;
mod soak;
mod statements;
mod suite;
mod sweep;
pub mod tuning;
mod validity;
mod verdict;
mod waits;
mod workload;

pub use breakdown::TimePart;
pub use case::JudgedCase;
pub use catalog::{Cost, DensitySource, Footprint, Projection, Waste};
pub use comparison::Comparison;
pub use course::{Moment, UsageStep};
pub use doubts::Doubt;
pub use explanation::Explanation;
pub use findings::{Code, Finding, bears_on_speed, code_flags, compiler};
pub use gate::{Decision, Objection, Ruling};
pub use insert_benchmark::{ChangeMark, KIND_PERCENTILES, KindFigures};
pub use metric::Metric;
pub use metrics::{Metrics, PERCENTILES};
pub use overall::{Overall, overall};
pub use profile::Scaled;
pub use published::Pairing;
pub use queries::{Lot, SortedQuery};
pub use script_figures::{SCRIPT_PERCENTILES, ScriptFigures};
pub use soak::{Aspect, Growth, Soaked, Swelling, Whereabouts};
pub use statements::{ComparedStatement, Plans, Results};
pub use suite::{GroupMean, StepGroup};
pub use sweep::PointComparison;
pub use verdict::{Shirker, Verdict};
pub use workload::{PlannedQuery, WorkloadPart, WorkloadTotal};

use crate::stats::{self, Estimate};
use crate::store::{CaseRecord, Run};
use anyhow::Result;
use comparison::speed_ratio;
use validity::cause_of_invalidity;

pub struct Analysis<'a> {
    pub run: &'a Run,
    /// Those that were begun.
    pub cases: Vec<JudgedCase<'a>>,
    /// For the cases that count DDL, which are not among the others.
    pub footprints: Vec<Footprint<'a>>,
    /// Between the points of a sweep.
    pub points: Vec<PointComparison>,
    pub findings: Vec<Finding>,
}

impl<'a> Analysis<'a> {
    pub fn of(run: &'a Run) -> Result<Self> {
        let experiment = &run.header.experiment;
        let rivals = experiment.sides.len() - 1;
        let begun = || {
            experiment
                .cases()
                .zip(&run.cases)
                .filter(|(case, record)| record.is_begun() && case.workload.ddl().is_none())
        };
        let estimates: Vec<(Option<Estimate>, &CaseRecord)> = begun()
            .flat_map(|(_, record)| {
                (1..=rivals).map(move |side| (speed_ratio(&run.header, record, side), record))
            })
            .collect();
        let p_values: Vec<_> =
            estimates.iter().map(|(estimate, record)| (*estimate)?.p_value(record.confidence())).collect();
        let mut judged = estimates.iter().map(|(estimate, _)| *estimate).zip(stats::holm(&p_values));

        let mut cases = Vec::new();
        for (case, record) in begun() {
            let comparisons = (1..=rivals).zip(judged.by_ref()).map(|(side, (estimate, declared))| {
                Comparison::of_dropouts(&run.header, record, side).unwrap_or_else(|| {
                    Comparison::of_rounds(&run.header, case, record, side, estimate, declared)
                })
            });
            cases.push(JudgedCase {
                case,
                title: experiment.title(case),
                params: experiment.params(case),
                driving: experiment.needs(case).driving,
                record,
                sides: &run.header.sides,
                chosen_sides: &experiment.sides,
                metrics: Metrics::of(record, &run.header.sides)?,
                kinds: (0..=rivals)
                    .map(|side| insert_benchmark::kinds(record, side))
                    .collect::<Result<_>>()?,
                scripts: (0..=rivals)
                    .map(|side| script_figures::of(record.totals(side)))
                    .collect::<Result<_>>()?,
                comparisons: comparisons.collect(),
                sides_with_other_rows: Vec::new(),
                cause_of_invalidity: cause_of_invalidity(&run.header, record),
            });
        }
        let findings = findings::find_all(run, &cases);
        for finding in findings.iter().filter(|finding| finding.code == Code::ResultsDiffer) {
            finding
                .case
                .into_iter()
                .for_each(|case| cases[case].sides_with_other_rows.extend(finding.sides.last()));
        }
        let points = sweep::compare(&run.header, &cases);
        Ok(Analysis { run, cases, points, footprints: catalog::footprints(run), findings })
    }

    pub fn has_invalid_case(&self) -> bool {
        let mut comparisons = self.cases.iter().flat_map(|case| &case.comparisons);
        self.cases.iter().any(|case| case.cause_of_invalidity().is_some())
            || self
                .planned_only()
                .iter()
                .any(|it| (1..self.run.header.sides.len()).any(|side| it.breaks_on(side)))
            || comparisons.any(|comparison| comparison.verdict == Verdict::Invalid)
    }

    /// Whether a finding with this code concerns the case at `position` and the given side.
    pub fn has_finding(&self, code: Code, position: usize, side: usize) -> bool {
        let concerns = |finding: &Finding| {
            finding.case == Some(position) && finding.sides.iter().any(|named| [0, side].contains(named))
        };
        self.findings.iter().any(|finding| finding.code == code && concerns(finding))
    }
}
