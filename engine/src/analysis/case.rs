//! One case with its comparisons and figures.

use super::comparison::Comparison;
use super::insert_benchmark::{KindFigures, WriteRate};
use super::metrics::Metrics;
use super::script_figures::ScriptFigures;
use super::soak::{Aspect, Soaked};
use super::validity;
use crate::experiment::{Case, Driving, Param};
use crate::script::{Names, Script};
use crate::stats::Quotient;
use crate::store::{CaseRecord, CommandTally, SideRecord, StepSizes, Totals};
use crate::workload::insert::InsertTable;

pub struct JudgedCase<'a> {
    pub case: Case<'a>,
    pub title: String,
    pub params: Vec<Param>,
    pub driving: Driving,
    pub record: &'a CaseRecord,
    pub(super) sides: &'a [SideRecord],
    pub(super) chosen_sides: &'a [crate::experiment::Side],
    pub metrics: Metrics<'a>,
    /// For each side, in a step of the Insert Benchmark.
    pub kinds: Vec<Vec<KindFigures>>,
    /// For each side, in a mix of a few scripts.
    pub scripts: Vec<Vec<ScriptFigures>>,
    /// One for each side but the baseline.
    pub comparisons: Vec<Comparison>,
    /// Those for which `results-differ` is raised.
    pub(super) sides_with_other_rows: Vec<usize>,
    pub(super) cause_of_invalidity: Option<String>,
}

impl JudgedCase<'_> {
    /// None for the baseline.
    pub fn comparison(&self, side: usize) -> Option<&Comparison> {
        self.comparisons.get(side.checked_sub(1)?)
    }

    /// Whether its speed is best told as the time of one operation.
    pub fn is_judged_by_time(&self) -> bool {
        self.driving.rate.is_some() || self.case.workload.job().is_some() || self.case.workload.is_a_query()
    }

    /// The cure for a measurement that is too short.
    pub(super) fn how_to_lengthen(&self) -> &'static str {
        match self.case.workload.step() {
            Some(_) => "raise --rows, --write-rows and --step-time, or take --preset cached",
            None if self.case.workload.soak().is_some() => "raise -T",
            None if self.case.workload.job().is_some() => "give the job more data",
            None if self.case.workload.is_a_query() => {
                "run the queries as a load, as in --mix -T 600 --rounds 6"
            }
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
        if let Some(step) = self.case.workload.step() {
            let specimens = InsertTable::of_client(0, None).specimens(step, 1..2).into_iter();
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

impl<'a> JudgedCase<'a> {
    /// None for other cases, and for a side whose turn never came.
    pub fn soaked(&self, side: usize) -> Option<Soaked<'a>> {
        self.worst_soak(side, Aspect::Memory)
    }

    pub fn worst_soak(&self, side: usize, aspect: Aspect) -> Option<Soaked<'a>> {
        Soaked::of(self.record, side, aspect)
    }
}

impl JudgedCase<'_> {
    pub fn writes(&self, side: usize) -> Option<WriteRate> {
        WriteRate::of(self.record, side)
    }

    /// The mean over the rounds.
    pub fn size_after(&self, side: usize, pick: fn(StepSizes) -> Option<u64>) -> Option<f64> {
        let in_round = |totals: &crate::store::Totals| {
            Some(Quotient::new(pick(totals.step.as_ref()?.sizes)? as f64, 1.0))
        };
        Quotient::total(self.record.totals(side).filter_map(in_round)).value()
    }
}
