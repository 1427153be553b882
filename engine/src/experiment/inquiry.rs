//! What a search found, and which of the sides that confirm it are which.

use super::tuning::Tuning;
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub enum Inquiry {
    Attribution(Attribution),
    Bisection(Bisection),
    Tuning(Box<Tuning>),
    Replanning(Replanning),
}

/// Settings as the changed side has them. None is one that it leaves unset.
pub type Changes = BTreeMap<String, Option<String>>;

/// The first two sides are the base and the changed one.
#[derive(Clone, Debug, Default)]
pub struct Attribution {
    /// The number of settings that differ.
    pub differing: usize,
    /// The changed side's build and options, with the base's settings.
    pub ground: usize,
    /// The same with all of `groups`.
    pub kept: usize,
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub changes: Changes,
    /// The side that has every other group.
    pub without: usize,
    /// The server does not start with only some of them.
    pub is_inseparable: bool,
    /// Set if it was found by these, and not by timing.
    pub workings: Vec<ChangedWorking>,
}

/// A case that is carried out in another way.
#[derive(Clone, Debug, Default)]
pub struct ChangedWorking {
    pub workload: String,
    pub has_another_plan: bool,
    /// In one run, without and with the change.
    pub buffers: [Option<u64>; 2],
}

/// The first two sides are the old and the new build, and the others the new one with a planner setting.
#[derive(Clone, Debug, Default)]
pub struct Replanning {
    /// The number of settings.
    pub tried: usize,
    /// Those that the new build carries out in another way.
    pub cases: Vec<Replanned>,
}

#[derive(Clone, Debug, Default)]
pub struct Replanned {
    pub workload: String,
    /// It is not, if its new plan was clearly the quicker.
    pub was_searched: bool,
    /// The one that has `setting`, if any helped.
    pub side: Option<usize>,
    pub setting: String,
    pub has_old_plan: bool,
}

/// The first two sides are the pair that the search ended on, or the ends if it found none.
#[derive(Clone, Debug, Default)]
pub struct Bisection {
    /// With the ends.
    pub candidates: usize,
    /// The sides that are the ends.
    pub first: usize,
    pub last: usize,
    /// The ends differed clearly enough to search between them.
    pub has_searched: bool,
    /// On its way, it left most of the change behind in the halves that it did not follow.
    pub saw_several_steps: bool,
    /// The names of those between the pair, none of which could be built or measured.
    pub skipped: Vec<String>,
    /// Of the second side's commit.
    pub subject: Option<String>,
}
