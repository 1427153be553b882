//! Successes over the time of one slice, without interrupting it.

use super::{Operation, Outcome, Witness};
use crate::script::Random;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Fine enough for a chart, and a few kilobytes in the store.
const MOST_STEPS: u32 = 300;
const SHORTEST_STEP: Duration = Duration::from_millis(100);

/// It is part of the store's format. The default counts nothing, and allocates nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    pub step: Duration,
    /// Those that ended in each step. What ends after the last is left out.
    pub successes: Vec<u64>,
}

impl Timeline {
    pub fn over(length: Duration) -> Self {
        let steps = (length.div_duration_f64(SHORTEST_STEP) as u32).clamp(1, MOST_STEPS);
        Timeline { step: length / steps, successes: vec![0; steps as usize] }
    }

    pub(super) fn blank(&self) -> Self {
        Timeline { step: self.step, successes: vec![0; self.successes.len()] }
    }

    pub(super) fn add(&mut self, other: &Timeline) {
        self.successes.iter_mut().zip(&other.successes).for_each(|(sum, more)| *sum += more);
    }
}

impl Witness for Timeline {
    fn operation(&mut self, operation: &Operation, _: &mut Random) {
        if !self.successes.is_empty()
            && operation.outcome == Outcome::Succeeded
            && let Some(count) = self.successes.get_mut(operation.ended.div_duration_f64(self.step) as usize)
        {
            *count += 1;
        }
    }
}
