//! A difference between two sides, for measures that may be zero on one and so have no ratio.

use super::spread::squared_deviations;
use super::{Confidence, Estimate, Quotient};
use statrs::distribution::{ContinuousCDF, StudentsT};

#[derive(Clone, Copy, Debug)]
pub struct LevelChange {
    pub from: f64,
    pub to: f64,
    /// How easily equal sides would differ by this much.
    pub chance: f64,
}

impl LevelChange {
    /// Totals over totals, with a paired jackknife. None if either side has no value.
    pub fn of_totals(rounds: &[(Quotient, Quotient)]) -> Option<Self> {
        let (from, to) = (
            Quotient::total(rounds.iter().map(|round| round.0)),
            Quotient::total(rounds.iter().map(|round| round.1)),
        );
        let (left_out, n) =
            (rounds.iter().map(|round| to.without(round.1) - from.without(round.0)), rounds.len() as f64);
        let error = (squared_deviations(left_out) * (n - 1.0) / n).sqrt();
        let (from, to) = (from.value()?, to.value()?);
        let of_difference = StudentsT::new(0.0, 1.0, n - 1.0).ok().filter(|_| error.is_finite());
        let of_difference = of_difference.map(|t| 2.0 * t.sf((to - from).abs() / error.max(1e-15)));
        // When the machine slows down, so do both sides, which widens a difference and keeps a ratio.
        let of_ratio = Estimate::of_totals(rounds).and_then(|ratio| ratio.p_value(Confidence::Plain));
        Some(LevelChange { from, to, chance: of_difference.into_iter().chain(of_ratio).fold(1.0, f64::min) })
    }

    /// A dozen measures are looked at, so each must be surer than a verdict.
    pub fn is_beyond_noise(self) -> bool {
        self.chance < 0.01
    }

    pub fn change(self) -> f64 {
        self.to - self.from
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(values: &[(f64, f64)]) -> bool {
        let rounds =
            Vec::from_iter(values.iter().map(|(a, b)| (Quotient::new(*a, 1.0), Quotient::new(*b, 1.0))));
        LevelChange::of_totals(&rounds).unwrap().is_beyond_noise()
    }

    #[test]
    fn a_steady_difference_counts_even_from_zero_and_one_wild_round_does_not() {
        assert!(moved(&[(0.0, 5.0), (0.0, 5.2), (0.0, 4.9)]));
        assert!(moved(&[(10.0, 11.0), (50.0, 51.0), (90.0, 91.1)]));
        assert!(moved(&[(10.0, 20.0), (50.0, 101.0), (90.0, 179.0)]));
        assert!(!moved(&[(0.0, 0.0), (0.0, 900.0), (0.0, 0.0), (0.0, 0.0)]));
        assert!(!moved(&[(4.0, 4.0), (4.0, 4.0)]));
        assert!(!moved(&[(0.0, 5.0)]));
    }
}
