//! Readings over any length of time, in a bounded number of points.

use serde::{Deserialize, Serialize};

/// What one point keeps of two readings that fall together.
pub trait Reading: Copy {
    const MOST_POINTS: usize;

    fn followed_by(self, later: Self) -> Self;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series<T> {
    /// Readings within one such span of seconds share a point. It doubles as often as that takes.
    pub step: f64,
    /// Each with the seconds of its last reading. The first reading keeps a point to itself.
    pub points: Vec<(f64, T)>,
}

impl<T> Default for Series<T> {
    fn default() -> Self {
        Series { step: 0.05, points: Vec::new() }
    }
}

impl<T: Reading> Series<T> {
    pub fn push(&mut self, seconds: f64, reading: T) {
        self.add((seconds * 1e3).round() / 1e3, reading);
        while self.points.len() > T::MOST_POINTS {
            self.step *= 2.0;
            std::mem::take(&mut self.points)
                .into_iter()
                .for_each(|(seconds, reading)| self.add(seconds, reading));
        }
    }

    fn add(&mut self, seconds: f64, reading: T) {
        match &mut self.points[..] {
            [_, .., last] if (last.0 / self.step).floor() == (seconds / self.step).floor() => {
                *last = (seconds, last.1.followed_by(reading));
            }
            _ => self.points.push((seconds, reading)),
        }
    }

    pub fn ends(&self) -> Option<[T; 2]> {
        Some([self.points.first()?.1, self.points.last()?.1])
    }

    /// The moments by which `count` had gone up.
    pub fn rises(&self, count: impl Fn(&T) -> u64) -> Vec<f64> {
        self.points
            .windows(2)
            .filter(|pair| count(&pair[1].1) > count(&pair[0].1))
            .map(|pair| pair[1].0)
            .collect()
    }
}

/// A running total.
impl Reading for u64 {
    const MOST_POINTS: usize = 400;

    fn followed_by(self, later: Self) -> Self {
        later
    }
}
