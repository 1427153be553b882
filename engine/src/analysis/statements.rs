//! The sides' plans and results, statement by statement.

use super::Verdict;
use super::case::JudgedCase;
use super::culprit::{self, Culprit};
use crate::script::{Action, Names};
use crate::store::{Checksum, Choice, Examination, Execution, RowDifference, StatementRecord};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// One statement on the baseline and on a side.
pub struct ComparedStatement<'a> {
    /// "FILE:LINE".
    pub place: String,
    /// Its first line.
    pub text: String,
    /// Whole, as each has it.
    pub sql: [String; 2],
    /// Of the two, the one on which the case is surely slower.
    slower: Option<usize>,
    pub records: [&'a StatementRecord; 2],
    examinations: [&'a Examination; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plans {
    Same,
    /// With the same statistics on both sides, or after a fresh ANALYZE too.
    Differ,
    /// On an existing server, whose statistics we leave alone.
    DifferUnconfirmed,
    /// As measured, but not after a fresh ANALYZE.
    DifferByChance,
}

#[derive(Clone, Copy, Debug)]
pub enum Results {
    Same,
    /// It writes or is volatile, or one side did not repeat its own result.
    NotCompared,
    Differ([Checksum; 2]),
    /// They are the same once ties are broken.
    Tied,
    /// The statement lets the server choose among rows, or the order in which it adds floats.
    MayDiffer,
}

impl<'a> ComparedStatement<'a> {
    fn again(&self) -> Option<[&'a StatementRecord; 2]> {
        let [a, b] = [0, 1].map(|index| self.records[index].among(self.examinations[index].again.as_ref()?));
        Some([a?, b?])
    }

    pub fn is_rewritten(&self) -> bool {
        self.sql[0] != self.sql[1]
    }

    pub fn executions(&self) -> [Cow<'a, Execution>; 2] {
        self.records.map(|it| {
            it.execution.as_ref().map_or_else(|| Cow::Owned(Execution::of_shape(&it.plan)), Cow::Borrowed)
        })
    }

    /// In one run under EXPLAIN.
    pub fn change_in_ms(&self) -> f64 {
        let [a, b] = self.executions().map(|it| it.ms());
        a.zip(b).map_or(0.0, |(a, b)| b - a)
    }

    /// With the one of the two that it is on. One run tells little of a short statement whose plan is the same.
    pub fn culprit(&self) -> Option<(usize, Culprit)> {
        let (slower, plans) = (self.slower?, self.executions());
        let [more, less] =
            [slower, 1 - slower].map(|it| (plans[it].ms().unwrap_or(0.0), plans[it].buffers().unwrap_or(0)));
        let is_telling = self.records[0].plan != self.records[1].plan
            || more.0 > 1.5 * less.0 + 1.0
            || more.1 > 2 * less.1 + 10;
        culprit::find(&plans[slower], &plans[1 - slower])
            .filter(|_| is_telling)
            .map(|culprit| (slower, culprit))
    }

    /// A node that only the baseline has, and one that only the side has: those that matter, or else the topmost.
    pub fn differing_nodes(&self) -> [Option<String>; 2] {
        let plans = self.executions();
        let mut places =
            [0, 1].map(|own| culprit::matches(&plans[own], &plans[1 - own]).iter().position(Option::is_none));
        if let Some((slower, Culprit::Node { own, counterpart, is_on_both: false, .. })) = self.culprit() {
            (places[slower], places[1 - slower]) = (Some(own), counterpart);
        }
        [0, 1].map(|own| places[own].map(|place| plans[own].name_of(place)))
    }

    pub fn difference(&self) -> Option<&'a RowDifference> {
        self.again()?[1].difference.as_ref()
    }

    pub fn shares_data(&self) -> bool {
        self.examinations[0].data == self.examinations[1].data
    }

    /// Whether the tables that it reads were found to hold the same rows on both sides.
    pub fn has_equal_inputs(&self) -> bool {
        self.again().is_some_and(|[a, b]| {
            let mut pairs =
                a.inputs.iter().filter_map(|(name, rows)| Some((rows, b.inputs.get(name)?))).peekable();
            pairs.peek().is_some() && pairs.all(|(a, b)| a.matches(b))
        })
    }

    pub fn plans(&self) -> Plans {
        let is_fresh = self.examinations.iter().all(|examination| examination.analysed);
        match self.again().filter(|_| is_fresh) {
            _ if self.records[0].plan == self.records[1].plan => Plans::Same,
            _ if self.shares_data() || self.is_rewritten() => Plans::Differ,
            Some([a, b]) if a.plan == b.plan => Plans::DifferByChance,
            Some(_) => Plans::Differ,
            None => Plans::DifferUnconfirmed,
        }
    }

    pub fn results(&self) -> Results {
        let [baseline, side] = self.records;
        let Some((a, b)) =
            baseline.paired_results(side).max_by_key(|(a, b)| (a.rows != b.rows, !a.matches(b)))
        else {
            return Results::NotCompared;
        };
        let choice = baseline.choice.max(side.choice);
        let repeats = |is_alike: fn(&Checksum, &Checksum) -> bool| {
            let repeats = |(first, second): (&StatementRecord, &StatementRecord)| {
                let mut pairs = first.paired_results(second).peekable();
                pairs.peek().is_some() && pairs.all(|(a, b)| is_alike(&a, &b))
            };
            self.again().is_some_and(|again| self.records.into_iter().zip(again).all(repeats))
        };
        let without_ties = Vec::from_iter(baseline.disputed(side).map(|values| self.without_ties(values)));
        let wrong = without_ties.iter().flatten().find(|it| matches!(it, Results::Differ(_)));
        let has_other_reals = baseline.paired_results(side).any(|(a, b)| a.has_other_reals(&b))
            && !baseline.plan.may_add_in_another_order(&side.plan);
        match wrong.filter(|_| repeats(Checksum::matches)) {
            Some(wrong) => *wrong,
            _ if a.matches(&b) && has_other_reals => Results::MayDiffer,
            _ if a.matches(&b) => Results::Same,
            _ if choice == Choice::OfRows && a.rows != b.rows && repeats(|a, b| a.rows == b.rows) => {
                Results::Differ([a, b])
            }
            _ if !repeats(Checksum::matches) => Results::NotCompared,
            _ if self.differ_by_rounding(&a, &b) => Results::MayDiffer,
            _ if choice == Choice::None => Results::Differ([a, b]),
            _ if without_ties.iter().any(Option::is_some) => Results::Tied,
            _ => Results::MayDiffer,
        }
    }

    fn differ_by_rounding(&self, a: &Checksum, b: &Checksum) -> bool {
        a.matches_but_for_floats(b) && self.records[0].plan.may_add_in_another_order(&self.records[1].plan)
    }

    /// For values whose results differ. None if the ties could not be broken.
    fn without_ties(&self, values: u64) -> Option<Results> {
        let [a, b] = self.again()?.map(|record| record.without_ties.get(&values));
        let (a, b, own) = (a?, b?, self.records.map(|record| record.results[&values]));
        let are_alike = |a: &Checksum, b: &Checksum| a.matches(b) && a.has_the_order_of(b);
        let has_no_ties = are_alike(&a[0], &a[1]) && are_alike(&b[0], &b[1]);
        let still_differ = a.iter().zip(b).all(|(a, b)| !are_alike(a, b) && !self.differ_by_rounding(a, b));
        let is_wrong = still_differ || (has_no_ties && !self.differ_by_rounding(&own[0], &own[1]));
        Some(if is_wrong { Results::Differ(own) } else { Results::Tied })
    }
}

impl<'a> JudgedCase<'a> {
    /// Those that were examined on both. For the baseline itself, each is paired with itself.
    pub fn statements(&self, side: usize) -> Vec<ComparedStatement<'a>> {
        let (Some(baseline), Some(other)) =
            (self.record.examinations.first(), self.record.examinations.get(side))
        else {
            return Vec::new();
        };
        let (labels, texts) = (self.command_labels(), [0, side].map(|side| self.sql_on(side)));
        let slower = self.comparison(side).and_then(|comparison| match comparison.verdict {
            Verdict::Slower => Some(1),
            Verdict::Faster => Some(0),
            _ => None,
        });
        let pair = |record: &'a StatementRecord| {
            let (place, text) = labels.get(record.command)?.clone();
            Some(ComparedStatement {
                place,
                sql: texts.each_ref().map(|texts| texts.get(&record.command).unwrap_or(&text).clone()),
                slower,
                text,
                records: [record, record.among(&other.statements)?],
                examinations: [baseline, other],
            })
        };
        baseline.statements.iter().filter_map(pair).collect()
    }

    /// By the command of the workload that each stands for.
    fn sql_on(&self, side: usize) -> BTreeMap<usize, String> {
        let (workload, side) = (self.case.workload, &self.chosen_sides[side]);
        let own = workload.on(side);
        let commands = own
            .scripts
            .iter()
            .flat_map(|source| source.parse(&mut Names::new()))
            .flat_map(|script| script.commands);
        let text = |(original, command): (Option<usize>, crate::script::Command)| match command.action {
            Action::Sql(sql) => Some((original?, sql.text().to_owned())),
            _ => None,
        };
        workload.originals_on(side).into_iter().zip(commands).filter_map(text).collect()
    }

    /// Of all its statements, under EXPLAIN.
    pub fn buffers_of_one_run(&self, side: usize) -> Option<u64> {
        let statements =
            &self.record.examinations.get(side).filter(|it| !it.statements.is_empty())?.statements;
        statements.iter().map(|statement| statement.execution.as_ref()?.buffers()).sum()
    }

    pub fn plan_changes(&self, side: usize) -> Vec<ComparedStatement<'a>> {
        self.statements(side).into_iter().filter(|statement| statement.plans() != Plans::Same).collect()
    }
}
