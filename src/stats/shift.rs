//! A difference between two sides, for measures that may be zero on one and so have no ratio.

use super::Quotient;
use super::estimate::squared_deviations;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// A dozen measures are looked at, so each must be surer than a verdict.
const CHANCE: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Shift {
    pub from: f64,
    pub to: f64,
    /// Equal sides would rarely differ by this much.
    pub is_beyond_noise: bool,
}

impl Shift {
    /// Totals over totals, with a paired jackknife. None if either side has no value.
    pub fn of_totals(rounds: &[(Quotient, Quotient)]) -> Option<Self> {
        let (from, to) = (Quotient::total(rounds.iter().map(|round| round.0)), Quotient::total(rounds.iter().map(|round| round.1)));
        let (left_out, n) = (rounds.iter().map(|round| to.without(round.1) - from.without(round.0)), rounds.len() as f64);
        let error = (squared_deviations(left_out) * (n - 1.0) / n).sqrt();
        let (from, to) = (from.value()?, to.value()?);
        let reach = StudentsT::new(0.0, 1.0, n - 1.0).map(|t| t.inverse_cdf(1.0 - CHANCE / 2.0) * error);
        Some(Shift { from, to, is_beyond_noise: reach.is_ok_and(|reach| (to - from).abs() > reach) })
    }

    pub fn change(self) -> f64 {
        self.to - self.from
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(values: &[(f64, f64)]) -> bool {
        let rounds = Vec::from_iter(values.iter().map(|(a, b)| (Quotient::new(*a, 1.0), Quotient::new(*b, 1.0))));
        Shift::of_totals(&rounds).unwrap().is_beyond_noise
    }

    #[test]
    fn a_steady_difference_counts_even_from_zero_and_one_wild_round_does_not() {
        assert!(moved(&[(0.0, 5.0), (0.0, 5.2), (0.0, 4.9)]));
        assert!(moved(&[(10.0, 11.0), (50.0, 51.0), (90.0, 91.1)]));
        assert!(!moved(&[(0.0, 0.0), (0.0, 900.0), (0.0, 0.0), (0.0, 0.0)]));
        assert!(!moved(&[(4.0, 4.0), (4.0, 4.0)]));
        assert!(!moved(&[(0.0, 5.0)]));
    }
}
