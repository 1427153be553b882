//! Successes over the time of one slice, without interrupting it.

use crate::stats::Quotient;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Fine enough for a chart, and a few kilobytes in the store.
const MOST_STEPS: u32 = 300;
const SHORTEST_STEP: Duration = Duration::from_millis(100);

/// The default counts nothing, and allocates nothing.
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

    /// For a length that is not known. Its steps are doubled as often as that takes.
    pub fn open_ended(step: Duration) -> Self {
        Timeline { step, successes: Vec::with_capacity(MOST_STEPS as usize) }
    }

    pub fn count(&mut self, at: Duration, successes: u64) {
        while at >= self.step * MOST_STEPS {
            self.coarsen();
        }
        let place = (at.as_nanos() / self.step.as_nanos()) as usize;
        self.successes.resize(self.successes.len().max(place + 1), 0);
        self.successes[place] += successes;
    }

    fn coarsen(&mut self) {
        self.successes = self.successes.chunks(2).map(|pair| pair.iter().sum()).collect();
        self.step *= 2;
    }

    /// For two that began with the same step.
    pub fn merged(mut self, mut other: Timeline) -> Self {
        while self.step != other.step {
            if self.step < other.step { self.coarsen() } else { other.coarsen() }
        }
        self.successes.resize(self.successes.len().max(other.successes.len()), 0);
        self.successes.iter_mut().zip(other.successes).for_each(|(sum, more)| *sum += more);
        self
    }

    /// Keeps whole steps alone.
    pub fn end_at(&mut self, length: Duration) {
        self.successes.resize((length.div_duration_f64(self.step) as usize).min(MOST_STEPS as usize), 0);
    }

    /// Successes over seconds, step by step.
    pub fn rates(&self) -> Vec<Quotient> {
        self.successes.iter().map(|count| Quotient::new(*count as f64, self.step.as_secs_f64())).collect()
    }

    pub fn ends(&self) -> Option<[Quotient; 2]> {
        Quotient::outer_thirds(&self.rates())
    }
}
