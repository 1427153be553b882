//! The sides' plans and results, statement by statement.

use super::case::JudgedCase;
use crate::store::{Checksum, Choice, Examination, StatementRecord};

/// One statement on the baseline and on a side.
pub struct ComparedStatement<'a> {
    /// "FILE:LINE".
    pub place: String,
    /// Its first line.
    pub text: String,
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
            _ if self.shares_data() => Plans::Differ,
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
        let labels = self.command_labels();
        let pair = |record: &'a StatementRecord| {
            let (place, text) = labels.get(record.command)?.clone();
            Some(ComparedStatement {
                place,
                text,
                records: [record, record.among(&other.statements)?],
                examinations: [baseline, other],
            })
        };
        baseline.statements.iter().filter_map(pair).collect()
    }

    pub fn plan_changes(&self, side: usize) -> Vec<ComparedStatement<'a>> {
        self.statements(side).into_iter().filter(|statement| statement.plans() != Plans::Same).collect()
    }
}
