//! Whether a ratio lies above or below the least that is acceptable.

use super::{Confidence, Estimate, MIN_ROUNDS};

const FALSE_ALARMS: f64 = 0.05;
const MOST_FRESH_ROUNDS: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Gate {
    /// The slowdown that is let pass, as a fraction.
    pub threshold: f64,
    /// The rounds are one shard's part of a case, and may be too few for an interval. A ratio alone is then suspect.
    pub sees_a_part: bool,
}

/// Of one comparison's own interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Within,
    Unclear,
    Beyond,
}

impl Gate {
    pub fn floor(self) -> f64 {
        1.0 - self.threshold
    }

    pub fn standing(self, estimate: Estimate, confidence: Confidence) -> Standing {
        match estimate.interval(confidence) {
            Some(interval) if interval.low >= self.floor() => Standing::Within,
            Some(interval) if interval.high < self.floor() => Standing::Beyond,
            _ => Standing::Unclear,
        }
    }

    pub fn suspects(self, estimate: Estimate, confidence: Confidence) -> bool {
        self.standing(estimate, confidence) == Standing::Beyond
            || (self.sees_a_part && estimate.ratio() < self.floor())
    }

    /// For a case that is suspect after `rounds`.
    pub fn fresh_rounds_after(self, rounds: usize) -> usize {
        rounds.clamp(if self.sees_a_part { 2 } else { MIN_ROUNDS }, MOST_FRESH_ROUNDS)
    }

    /// All rounds must show it even among so many `comparisons`, and the fresh ones must show it by themselves.
    /// Both tails count, which leaves room for a case's having stopped as soon as it was clear of the threshold.
    pub fn trips(self, all: Estimate, fresh: Estimate, comparisons: usize) -> bool {
        let chance = |estimate: Estimate| {
            let two_tails = estimate.over(self.floor()).p_value(Confidence::Plain);
            two_tails.filter(|_| estimate.ratio() < self.floor()).unwrap_or(1.0)
        };
        chance(all) * (comparisons as f64) < FALSE_ALARMS && chance(fresh) < FALSE_ALARMS
    }
}
