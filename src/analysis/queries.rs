//! A run's queries, sorted by what the user must do about them.

use super::{Analysis, JudgedCase, Results, Verdict};

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lot {
    Broken,
    OtherRows,
    Slower,
    Faster,
    Undecided,
    Same,
}

/// One query on one side.
pub struct Sorted<'a> {
    pub case: &'a JudgedCase<'a>,
    /// Among the analysis's cases.
    pub position: usize,
    pub side: usize,
    pub lot: Lot,
}

impl Analysis<'_> {
    /// Their own tables then say it all.
    pub fn has_only_queries(&self) -> bool {
        self.run.header.experiment.inquiry.is_none()
            && !self.cases.is_empty()
            && self.cases.iter().all(|case| case.case.workload.is_a_query())
    }

    /// Every query on every side but the baseline, unless that is alone. Within a lot, the largest change comes first.
    pub fn queries(&self) -> Vec<Sorted<'_>> {
        let (sides, mut all) = (self.run.header.sides.len(), Vec::new());
        for (position, case) in
            self.cases.iter().enumerate().filter(|(_, case)| case.case.workload.is_a_query())
        {
            for side in usize::from(sides > 1)..sides {
                let lot = match case.comparison(side).map(|comparison| comparison.verdict) {
                    _ if case.cause_of_invalidity().is_some() => Lot::Broken,
                    Some(Verdict::Invalid) => Lot::Broken,
                    _ if case.returns_other_rows(side) => Lot::OtherRows,
                    Some(Verdict::Slower) => Lot::Slower,
                    Some(Verdict::Faster) => Lot::Faster,
                    Some(Verdict::Undecided) => Lot::Undecided,
                    Some(Verdict::Same) | None => Lot::Same,
                };
                all.push(Sorted { case, position, side, lot });
            }
        }
        let size = |it: &Sorted| {
            it.case.comparison(it.side).and_then(|it| it.ratio).map_or(0.0, |ratio| ratio.ln().abs())
        };
        all.sort_by(|a, b| a.lot.cmp(&b.lot).then(size(b).total_cmp(&size(a))));
        all
    }
}

impl JudgedCase<'_> {
    /// Whatever the excuse.
    pub fn may_return_other_rows(&self, side: usize) -> bool {
        self.statements(side).iter().any(|it| matches!(it.results(), Results::Differ(_) | Results::MayDiffer))
    }

    pub fn returns_other_rows(&self, side: usize) -> bool {
        self.sides_with_other_rows.contains(&side)
    }
}
