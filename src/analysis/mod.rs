//! Turns a stored run into verdicts and findings. Nothing here reads a clock, a socket or a process,
//! so an old run can be judged again at any time.

mod breakdown;
mod catalog;
mod course;
pub mod diagnosis;
mod doubts;
mod explanation;
mod findings;
mod gate;
mod guards;
pub mod inquiry;
mod insert_benchmark;
mod metric;
mod metrics;
mod profile;
mod published;
mod queries;
mod soak;
mod statements;
mod validity;
mod verdict;
mod waits;

pub use breakdown::Part;
pub use catalog::{Cost, Footprint, Projection, Source, Waste};
pub use course::{Moment, Usage};
pub use doubts::Doubt;
pub use explanation::Explanation;
pub use findings::{Code, Finding, bears_on_speed, code_flags, compiler};
pub use gate::{Decision, Objection, Ruling};
pub use insert_benchmark::{KIND_PERCENTILES, KindFigures, Mark};
pub use metric::Metric;
pub use metrics::{Metrics, PERCENTILES};
pub use profile::Scaled;
pub use published::Pairing;
pub use queries::{Lot, Sorted};
pub use soak::{Aspect, Growth, Soaked, Swelling, Whereabouts};
pub use statements::{Plans, Results, Statement};
pub use verdict::{Shirker, Verdict};

use crate::driver::CommandTally;
use crate::driver::insert_benchmark::Table;
use crate::experiment::{Case, Driving, Param};
use crate::script::{Names, Script};
use crate::stats::{self, Estimate, Interval};
use crate::store::{CaseRecord, Header, Run, SideRecord, Totals};
use anyhow::Result;
use guards::Guards;
use std::time::Duration;
use validity::cause_of_invalidity;

pub struct Analysis<'a> {
    pub run: &'a Run,
    /// Those that were begun.
    pub cases: Vec<JudgedCase<'a>>,
    /// For the cases that count DDL, which are not among the others.
    pub footprints: Vec<Footprint<'a>>,
    pub findings: Vec<Finding>,
}

pub struct JudgedCase<'a> {
    pub case: Case<'a>,
    pub title: String,
    pub params: Vec<Param>,
    pub driving: Driving,
    pub record: &'a CaseRecord,
    sides: &'a [SideRecord],
    pub metrics: Metrics<'a>,
    /// For each side, in a step of the Insert Benchmark.
    pub kinds: Vec<Vec<KindFigures>>,
    /// One for each side but the baseline.
    pub comparisons: Vec<Comparison>,
    /// Those for which `results-differ` is raised.
    sides_with_other_rows: Vec<usize>,
    cause_of_invalidity: Option<String>,
}

pub struct Comparison {
    pub side: usize,
    /// Speed over the baseline's.
    pub ratio: Option<f64>,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
    /// For an undecided one, the budget that would probably decide it.
    pub time_to_decide: Option<Duration>,
    /// The one of the two that timed out or failed, or the side if both did. Any ratio is then only a bound.
    pub dropped_out: Option<usize>,
    /// At a fixed rate, the one that failed or skipped more of its operations.
    pub shirker: Option<Shirker>,
}

impl Comparison {
    fn of_rounds(
        header: &Header,
        case: Case,
        record: &CaseRecord,
        side: usize,
        estimate: Option<Estimate>,
        declared: bool,
    ) -> Self {
        let guards = Guards::of(header, case, record, [0, side]);
        let interval = estimate.and_then(|estimate| estimate.interval(record.confidence()));
        let evidence = verdict::Evidence {
            invalid: cause_of_invalidity(header, record).is_some(),
            ..guards.on(interval, declared)
        };
        let margin = header.experiment.method.margin;
        let verdict = evidence.verdict(margin);
        Comparison {
            side,
            ratio: estimate.map(Estimate::ratio),
            interval: evidence.interval,
            verdict,
            time_to_decide: evidence
                .time_to_decide(margin, record.seconds)
                .filter(|_| verdict == Verdict::Undecided && !guards.missed_the_rate.contains(&true)),
            dropped_out: None,
            shirker: evidence.shirker,
        }
    }

    /// None unless the side or the baseline dropped out of a valid case.
    fn of_dropouts(header: &Header, record: &CaseRecord, side: usize) -> Option<Self> {
        let timeout = record.dropouts.iter().find(|timeout| [0, side].contains(&timeout.side))?;
        let both = record.dropout(0).is_some() && record.dropout(side).is_some();
        let ratio = record.bound_between(0, side);
        cause_of_invalidity(header, record).is_none().then(|| Comparison {
            side,
            ratio,
            interval: None,
            verdict: ratio.map_or(Verdict::Invalid, |bound| verdict::of_timeout(bound, timeout.side == 0)),
            time_to_decide: None,
            dropped_out: Some(if both { side } else { timeout.side }),
            shirker: None,
        })
    }
}

impl<'a> Analysis<'a> {
    pub fn of(run: &'a Run) -> Result<Self> {
        let experiment = &run.header.experiment;
        let rivals = experiment.sides.len() - 1;
        let begun = || {
            experiment
                .cases()
                .zip(&run.cases)
                .filter(|(case, record)| record.is_begun() && case.workload.ddl.is_none())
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
                driving: experiment.driving_of(case.workload),
                record,
                sides: &run.header.sides,
                metrics: Metrics::of(record, &run.header.sides)?,
                kinds: (0..=rivals)
                    .map(|side| insert_benchmark::kinds(record, side))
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
        Ok(Analysis { run, cases, footprints: catalog::footprints(run), findings })
    }

    pub fn has_invalid_case(&self) -> bool {
        let mut comparisons = self.cases.iter().flat_map(|case| &case.comparisons);
        self.cases.iter().any(|case| case.cause_of_invalidity().is_some())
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

impl JudgedCase<'_> {
    /// None for the baseline.
    pub fn comparison(&self, side: usize) -> Option<&Comparison> {
        self.comparisons.get(side.checked_sub(1)?)
    }

    /// Whether its speed is best told as the time of one operation.
    pub fn is_judged_by_time(&self) -> bool {
        self.driving.rate.is_some() || self.case.workload.job.is_some() || self.case.workload.is_a_query()
    }

    pub fn course(&self, side: usize) -> Vec<Moment> {
        course::of(self.record, side)
    }

    /// The rows inserted beside the Insert Benchmark's queries.
    pub fn course_of_writes(&self, side: usize) -> Vec<Moment> {
        let steps = self.record.totals(side).filter_map(|totals| totals.step.as_ref());
        course::mean(steps.filter_map(|step| step.rows_inserted.as_ref()).collect())
    }

    /// The cure for a measurement that is too short.
    fn how_to_lengthen(&self) -> &'static str {
        match self.case.workload.step {
            Some(_) => "raise --rows, --write-rows and --step-time, or take --preset cached",
            None if self.case.workload.soak.is_some() => "raise -T",
            None => "raise -T, as in -T 600 --rounds 6",
        }
    }

    /// None for a side whose successes stopped.
    pub fn rate(&self, side: usize) -> Option<f64> {
        self.record
            .value(side, Totals::rate)
            .filter(|rate| *rate == 0.0 || validity::stops(self.record, side).is_empty())
    }

    /// Each command's figures over all rounds; none unless they were timed.
    pub fn commands(&self, side: usize) -> Vec<CommandTally> {
        let mut all = Vec::new();
        self.record.totals(side).for_each(|totals| CommandTally::add_each(&mut all, &totals.commands));
        all
    }

    /// The place and first line of each command, in the order of [`Self::commands`].
    pub fn command_labels(&self) -> Vec<(String, String)> {
        if let Some(step) = self.case.workload.step {
            let specimens = Table::of_client(0, None).specimens(step, 1..2).into_iter();
            return specimens.map(|specimen| (specimen.name, specimen.text)).collect();
        }
        let scripts = self.case.workload.scripts.iter();
        let scripts = scripts.flat_map(|source| source.parse(&mut Names::new()));
        let labels = |script: Script| {
            script
                .commands
                .into_iter()
                .map(move |command| (format!("{}:{}", script.name, command.line), command.first_line))
        };
        scripts.flat_map(labels).collect()
    }

    pub fn cause_of_invalidity(&self) -> Option<&str> {
        self.cause_of_invalidity.as_deref()
    }
}

/// What an invalid case measured before its trouble is no ground for a ratio.
fn speed_ratio(header: &Header, record: &CaseRecord, side: usize) -> Option<Estimate> {
    let is_sound =
        cause_of_invalidity(header, record).is_none() && record.dropout(0).or(record.dropout(side)).is_none();
    record.estimate(side, Totals::speed).filter(|_| is_sound)
}
