//! What the store holds of one case.

use super::round::Round;
use super::side::Sizes;
use crate::experiment::{Placement, Schedule, ScheduleReason};
use crate::store::Examination;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Default)]
pub struct CaseRecord {
    pub plan: Option<Plan>,
    pub ending: Option<Ending>,
    /// Wall time, with the pilot and the restarts.
    pub seconds: f64,
    pub rounds: Vec<Round>,
    /// A side that is here takes no part in later rounds, and has empty measurements in them.
    pub dropouts: Vec<Dropout>,
    /// For each side. Early stores have only the header's.
    pub sizes: Vec<Sizes>,
    /// For each side, once the case has ended.
    pub examinations: Vec<Examination>,
    /// What made it invalid before it was resumed.
    pub setbacks: Vec<String>,
}

/// A side on which a statement was cancelled for taking too long, or a query failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dropout {
    pub side: usize,
    /// It did not time out, so its speed means nothing.
    #[serde(default)]
    pub failed: bool,
    pub cause: String,
    /// Its speed since it started, had the statement ended just then. The truth is lower.
    pub speed: f64,
    /// Each side's speed over the same draws. None for those that dropped out too.
    pub rivals: Vec<Option<f64>>,
}

/// What the pilot decided.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub schedule: Schedule,
    #[serde(default)]
    pub schedule_reason: Option<ScheduleReason>,
    pub placement: Placement,
    pub writes: bool,
    /// For each side, after each start.
    pub warm_up: Duration,
    /// The servers had not settled when the time for warming up ran out.
    pub warm_up_cut_short: bool,
    /// One row of each of their pages is updated before the warm-up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub primed_tables: Vec<String>,
    /// Of suspended sides, the shortest turn.
    pub slice: Duration,
    /// For each side as the pilot saw it, if slices end after a count of operations. `slice` is then their usual length.
    pub operations_per_slice: Option<Vec<u64>>,
    /// Of a job, for each side in each round.
    #[serde(default)]
    pub runs: Option<u64>,
    /// For each side, in each round.
    pub measuring: Duration,
    pub budget: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Precise,
    BudgetSpent,
    RoundsDone,
    /// No two sides were left to compare.
    #[serde(rename = "timed-out")]
    DroppedOut,
    Invalid {
        cause: String,
    },
}

impl Plan {
    pub fn runs(&self) -> u64 {
        self.runs.unwrap_or(1)
    }
}

impl CaseRecord {
    pub fn is_begun(&self) -> bool {
        self.plan.is_some() || self.ending.is_some() || !self.dropouts.is_empty()
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self.ending, Some(Ending::Invalid { .. }))
    }

    /// For a case that is tried again. The trouble may have been a full disk or a kill, and stays on record in case it was not.
    pub fn reopen_if_invalid(&mut self) {
        if let Some(Ending::Invalid { cause }) =
            self.ending.take_if(|it| matches!(it, Ending::Invalid { .. }))
        {
            self.dropouts.retain(|dropout| dropout.rivals.iter().any(Option::is_some));
            self.setbacks.push(cause);
        }
    }

    pub fn is_a_soak(&self) -> bool {
        self.rounds.iter().any(Round::is_a_soak)
    }

    pub fn dropout(&self, side: usize) -> Option<&Dropout> {
        self.dropouts.iter().find(|dropout| dropout.side == side)
    }
}
