//! What the store holds of a statement's plan and results.

use super::execution::{Execution, RowDifference};
use super::statement_shape::Shape;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Comparable only within one run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checksum {
    pub rows: u64,
    pub hash: u64,
    pub fractions: f64,
    /// Rounding errors are independent, so their squares add up.
    pub squared_tolerance: f64,
    pub has_floats: bool,
    /// How many amounts there are, and their exact hash.
    pub amounts: (u64, u64),
    /// A hash of the `real` values as they are printed, since their tolerance is wide.
    pub reals: u64,
    /// A hash of the rows in their order, if the query asks for one.
    pub order: Option<u64>,
}

impl Checksum {
    pub fn matches(&self, other: &Checksum) -> bool {
        let tolerance = self.squared_tolerance.max(other.squared_tolerance).sqrt();
        (self.rows, self.hash) == (other.rows, other.hash)
            && (self.fractions - other.fractions).abs() <= tolerance
            && (self.amounts.0 != other.amounts.0 || self.amounts.1 == other.amounts.1)
    }

    pub fn has_other_reals(&self, other: &Checksum) -> bool {
        self.reals != other.reals && self.reals != 0 && other.reals != 0
    }

    pub fn has_the_order_of(&self, other: &Checksum) -> bool {
        self.order == other.order
    }

    /// Whether all is equal but for fractions, of which some are floats.
    pub fn matches_but_for_floats(&self, other: &Checksum) -> bool {
        (self.rows, self.hash) == (other.rows, other.hash) && (self.has_floats || other.has_floats)
    }
}

/// How far two right answers to a statement may differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Choice {
    #[default]
    None,
    /// As with a LIMIT among equal rows.
    OfRows,
    /// What was chosen goes on into a condition or a join.
    OfRowsAndTheirNumber,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StatementRecord {
    /// Its place among the commands of all the workload's scripts.
    pub command: usize,
    pub plan: Shape,
    /// With the first values that were drawn, which are the same on every side.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution: Option<Execution>,
    /// From the baseline's result, in a second look.
    #[serde(skip_serializing_if = "RowDifference::is_private")]
    pub difference: Option<RowDifference>,
    /// For a statement that only reads and calls nothing volatile: what it returned, by a hash of the
    /// values that it was given.
    pub results: BTreeMap<u64, Checksum>,
    /// For values that gave other results on another side: the results with ties broken one way and the other.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub without_ties: BTreeMap<u64, [Checksum; 2]>,
    /// All that it returned or changed. None if they were not counted.
    pub rows: Option<u64>,
    /// How many different values they were counted for.
    pub draws: usize,
    pub choice: Choice,
    /// The tables in its plan, by name. They are read only to tell whether a random setup explains other results.
    pub inputs: BTreeMap<String, Checksum>,
}

impl StatementRecord {
    pub fn among<'a>(&self, others: &'a [StatementRecord]) -> Option<&'a StatementRecord> {
        others.iter().find(|other| other.command == self.command)
    }

    /// The values for which `other` has other rows, or has them in another order.
    pub fn disputed<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = u64> + 'a {
        let differs = |values: &u64, own: &Checksum| {
            other.results.get(values).is_some_and(|it| !it.matches(own) || !it.has_the_order_of(own))
        };
        self.results.iter().filter(move |(values, own)| differs(values, own)).map(|(values, _)| *values)
    }

    /// Each result beside `other`'s for the same values.
    pub fn paired_results<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (Checksum, Checksum)> + 'a {
        self.results.iter().filter_map(|(values, own)| Some((*own, *other.results.get(values)?)))
    }
}
