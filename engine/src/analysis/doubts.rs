//! Why a case cannot simply pass, however its speed turned out.

use super::case::JudgedCase;
use super::findings::chance_in_the_data;
use super::{ComparedStatement, Results};
use crate::store::Header;
use std::collections::BTreeSet;

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// It returns other rows, and whether both answers are right could not be told.
    MaybeOtherRows,
    BypassesRowSecurity,
    NoRows,
    /// A query's rows and plans were not read, though they were to be.
    NotCompared,
}

impl Doubt {
    pub const ALL: [Doubt; 4] =
        [Doubt::MaybeOtherRows, Doubt::BypassesRowSecurity, Doubt::NoRows, Doubt::NotCompared];
}

impl JudgedCase<'_> {
    /// About the side or the baseline.
    pub fn doubts(&self, header: &Header, side: usize) -> Vec<Doubt> {
        let (statements, is_a_query) = (self.statements(side), self.case.workload.is_a_query());
        let is_unexplained = |statement: &ComparedStatement| match statement.results() {
            // A script is there for its speed, and a setup with random() is usual for one.
            _ if !is_a_query && chance_in_the_data(header, self, statement, side).is_some() => false,
            results => matches!(results, Results::Differ(_) | Results::MayDiffer),
        };
        let is_missing = |side: usize| self.record.examinations.get(side).is_none_or(|it| it.gap.is_some());
        let has_failed = [0, side].iter().any(|side| self.record.dropout(*side).is_some_and(|it| it.failed));
        let is_to_be_compared = is_a_query && side > 0 && header.experiment.method.plans && !has_failed;
        let doubts = [
            (Doubt::MaybeOtherRows, !self.returns_other_rows(side) && statements.iter().any(is_unexplained)),
            (Doubt::BypassesRowSecurity, [0, side].iter().any(|side| self.bypassed(*side).is_some())),
            (Doubt::NoRows, statements.iter().flat_map(|it| it.records).any(|record| record.rows == Some(0))),
            (Doubt::NotCompared, is_to_be_compared && (is_missing(0) || is_missing(side))),
        ];
        let is_valid = self.cause_of_invalidity().is_none();
        doubts.into_iter().filter_map(|(doubt, holds)| (holds && is_valid).then_some(doubt)).collect()
    }

    /// The tables whose row security did not apply, if there are any.
    pub(super) fn bypassed(&self, side: usize) -> Option<&BTreeSet<String>> {
        Some(&self.record.examinations.get(side)?.bypassed).filter(|tables| !tables.is_empty())
    }
}
