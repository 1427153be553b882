//! When measuring may end before its budget does.
//!
//! The rule looks at the interval's width and never at whether it leaves out 1. Stopping on
//! significance would end up finding a difference between identical sides.

use super::{Confidence, Estimate};

/// With fewer rounds, too many intervals are narrow by luck.
pub const MIN_ROUNDS: usize = 6;

/// A large effect is known well enough when its error is this share of it.
const SHARE_OF_EFFECT: f64 = 0.1;

/// `precision` is the wanted half-width as a fraction; zero never stops.
pub fn precise_enough(estimate: Estimate, precision: f64) -> bool {
    let wanted = precision.max(SHARE_OF_EFFECT * estimate.ratio().ln().abs());
    precision > 0.0
        && estimate.rounds() >= MIN_ROUNDS
        && estimate.half_width(Confidence::AfterEarlyStop).is_some_and(|half_width| half_width <= wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wobbling(ratio: f64, by: f64, rounds: usize) -> Estimate {
        let ratios: Vec<f64> = (0..rounds).map(|n| ratio * (1.0 + by * (n % 2) as f64)).collect();
        Estimate::around(ratio, &ratios).unwrap()
    }

    #[test]
    fn a_narrow_interval_stops_from_the_sixth_round() {
        assert!(!precise_enough(wobbling(1.0, 0.001, 5), 0.01));
        assert!(precise_enough(wobbling(1.0, 0.001, 6), 0.01));
    }

    #[test]
    fn a_significant_but_imprecise_difference_does_not_stop() {
        assert!(!precise_enough(wobbling(1.1, 0.04, 6), 0.01));
    }

    #[test]
    fn a_large_effect_needs_less_precision() {
        assert!(precise_enough(wobbling(2.0, 0.04, 6), 0.01));
    }

    #[test]
    fn precision_zero_never_stops() {
        assert!(!precise_enough(wobbling(2.0, 0.0, 100), 0.0));
    }
}
