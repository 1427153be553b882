//! An experiment's suite, and a workload's place in it.

use super::scale::Scale;
use crate::suite::{self, Suite};

/// Its data. Two suites would have tables of the same name, so an experiment has at most one.
#[derive(Clone, Debug)]
pub struct SuiteData {
    pub name: String,
    pub scale: Scale,
}

#[derive(Clone, Debug, Default)]
pub struct SuitePart {
    pub suite: String,
    /// Empty unless the suite has several steps.
    pub group: String,
    pub follows_settling: bool,
}

impl SuiteData {
    /// None for one that a later release stored.
    pub fn definition(&self) -> Option<&'static Suite> {
        suite::find(&self.name)
    }
}

impl SuitePart {
    pub fn definition(&self) -> Option<&'static Suite> {
        suite::find(&self.suite)
    }
}
