//! A run's queries, sorted by what the user must do about them.

use super::case::JudgedCase;
use super::{Analysis, Doubt, Results, Verdict};

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lot {
    Broken,
    OtherRows,
    Slower,
    Doubted(Doubt),
    Faster,
    Undecided,
    Same,
}

/// One query on one side.
pub struct SortedQuery<'a> {
    pub case: &'a JudgedCase<'a>,
    /// Among the analysis's cases.
    pub position: usize,
    pub side: usize,
    pub lot: Lot,
    pub doubts: Vec<Doubt>,
}

impl SortedQuery<'_> {
    /// It was examined, and has no result that could be compared.
    pub fn is_uncompared(&self) -> bool {
        self.side > 0
            && self.case.record.dropouts.is_empty()
            && !self.case.record.examinations.is_empty()
            && !self.case.has_results(self.side, |results| !matches!(results, Results::NotCompared))
    }
}

impl Analysis<'_> {
    /// The cases whose rows and plans were still to be read when the run ended.
    pub fn unexamined(&self) -> usize {
        super::findings::unexamined(self.run, &self.cases)
    }

    /// Their own tables then say it all.
    pub fn has_only_queries(&self) -> bool {
        self.run.header.experiment.inquiry.is_none()
            && !(self.cases.is_empty() && self.run.header.replays.is_empty())
            && self.cases.iter().all(|case| case.case.workload.is_a_query())
    }

    /// Every query on every side but the baseline, unless that is alone. Within a lot, what changes the total most comes
    /// first, or else the largest change.
    pub fn queries(&self) -> Vec<SortedQuery<'_>> {
        let (sides, mut all) = (self.run.header.sides.len(), Vec::new());
        for (position, case) in
            self.cases.iter().enumerate().filter(|(_, case)| case.case.workload.is_a_query())
        {
            for side in usize::from(sides > 1)..sides {
                let doubts = case.doubts(&self.run.header, side);
                let lot = match case.comparison(side).map(|comparison| comparison.verdict) {
                    _ if case.cause_of_invalidity().is_some() => Lot::Broken,
                    Some(Verdict::Invalid) => Lot::Broken,
                    _ if case.returns_other_rows(side) => Lot::OtherRows,
                    Some(Verdict::Slower) => Lot::Slower,
                    _ if !doubts.is_empty() => Lot::Doubted(doubts[0]),
                    Some(Verdict::Faster) => Lot::Faster,
                    Some(Verdict::Undecided) => Lot::Undecided,
                    Some(Verdict::Same) | None => Lot::Same,
                };
                all.push(SortedQuery { case, position, side, lot, doubts });
            }
        }
        let totals = self.workload_totals();
        let parts = totals
            .iter()
            .flat_map(|total| total.parts.iter().map(|it| ((it.case, total.side), it.added.abs())));
        let added = std::collections::BTreeMap::from_iter(parts);
        let added = |it: &SortedQuery| added.get(&(it.position, it.side)).copied().unwrap_or(0.0);
        let size = |it: &SortedQuery| {
            it.case.comparison(it.side).and_then(|it| it.ratio).map_or(0.0, |ratio| ratio.ln().abs())
        };
        all.sort_by(|a, b| {
            a.lot.cmp(&b.lot).then(added(b).total_cmp(&added(a))).then(size(b).total_cmp(&size(a)))
        });
        all
    }
}

impl JudgedCase<'_> {
    pub fn has_results(&self, side: usize, test: fn(Results) -> bool) -> bool {
        self.statements(side).iter().any(|statement| test(statement.results()))
    }

    pub fn returns_other_rows(&self, side: usize) -> bool {
        self.sides_with_other_rows.contains(&side)
    }
}
