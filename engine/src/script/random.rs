//! The generator and the distributions. A seed gives the same draws as it does in pgbench, so
//! the order of draws and of floating-point operations here is fixed.

use super::Value;
use super::error::EvalError;
use anyhow::Result;
use std::f64::consts::PI;

/// A xoroshiro128** generator.
#[derive(Clone, Debug)]
pub struct Random {
    a: u64,
    b: u64,
}

impl Random {
    pub fn seeded(mut seed: u64) -> Self {
        // Only one splitmix64 state yields zero, so the fatal all-zero state cannot arise.
        Self { a: splitmix64(&mut seed), b: splitmix64(&mut seed) }
    }

    pub fn next_u64(&mut self) -> u64 {
        let output = self.a.wrapping_mul(5).rotate_left(7).wrapping_mul(9);
        let mixed = self.a ^ self.b;
        self.a = self.a.rotate_left(24) ^ mixed ^ (mixed << 16);
        self.b = mixed.rotate_left(37);
        output
    }

    /// Uniform in [0, 1).
    pub fn unit(&mut self) -> f64 {
        (self.next_u64() >> 12) as f64 * f64::EPSILON
    }

    /// Uniform in `0..=max`. Draws nothing when `max` is 0.
    pub fn up_to(&mut self, max: u64) -> u64 {
        if max == 0 {
            return 0;
        }
        loop {
            let candidate = self.next_u64() >> max.leading_zeros();
            if candidate <= max {
                return candidate;
            }
        }
    }
}

fn splitmix64(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let z = (*state ^ (*state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// The integers that a random function chooses from: at least one.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    low: i64,
    count: i64,
}

impl Bounds {
    pub fn new(low: i64, high: i64) -> Result<Self, EvalError> {
        if low > high {
            return Err(EvalError::new(format_args!("the random range {low} to {high} is empty")));
        }
        high.checked_sub(low)
            .and_then(|width| width.checked_add(1))
            .map(|count| Self { low, count })
            .ok_or_else(|| EvalError::new(format_args!("the random range {low} to {high} is too large")))
    }

    pub fn uniform(self, random: &mut Random) -> i64 {
        self.low + random.up_to(self.count as u64 - 1) as i64
    }

    pub fn exponential(self, parameter: f64, random: &mut Random) -> Result<i64, EvalError> {
        require(parameter > 0.0, "random_exponential", "above 0", parameter)?;
        let cut = (-parameter).exp();
        let fraction = -(cut + (1.0 - cut) * (1.0 - random.unit())).ln() / parameter;
        Ok(self.at(self.count as f64 * fraction))
    }

    pub fn gaussian(self, parameter: f64, random: &mut Random) -> Result<i64, EvalError> {
        require(parameter >= 2.0, "random_gaussian", "at least 2", parameter)?;
        loop {
            let radius = (-2.0 * (1.0 - random.unit()).ln()).sqrt();
            let deviation = radius * (2.0 * PI * (1.0 - random.unit())).sin();
            if (-parameter..parameter).contains(&deviation) {
                let fraction = (deviation + parameter) / (2.0 * parameter);
                return Ok(self.at(self.count as f64 * fraction));
            }
        }
    }

    pub fn zipfian(self, parameter: f64, random: &mut Random) -> Result<i64, EvalError> {
        let is_in_range = (1.001..=1000.0).contains(&parameter);
        require(is_in_range, "random_zipfian", "from 1.001 to 1000", parameter)?;
        if self.count == 1 {
            return Ok(self.low);
        }
        let exponent = parameter - 1.0;
        let ceiling = 2.0_f64.powf(exponent);
        loop {
            let rank = random.unit().powf(-1.0 / exponent).floor();
            let case = random.unit();
            let ratio = (1.0 + 1.0 / rank).powf(exponent);
            if case * rank * (ratio - 1.0) / (ceiling - 1.0) <= ratio / ceiling && rank <= self.count as f64 {
                return Ok(self.low + (rank as i64 - 1).clamp(0, self.count - 1));
            }
        }
    }

    /// Clamped, because rounding can carry an offset just past the end.
    fn at(self, offset: f64) -> i64 {
        self.low + (offset as i64).clamp(0, self.count - 1)
    }
}

fn require(holds: bool, function: &str, rule: &str, parameter: f64) -> Result<(), EvalError> {
    if holds {
        return Ok(());
    }
    let parameter = Value::Double(parameter);
    Err(EvalError::new(format_args!("the parameter of {function} must be {rule}, not {parameter}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seed_5432_gives_the_streams_that_pgbench_has() {
        let mut base = Random::seeded(5432);
        assert_eq!(base.next_u64(), 6_700_983_354_324_037_338);
        assert_eq!(base.next_u64(), 7_590_783_070_443_337_668);
    }

    #[test]
    fn a_choice_of_one_draws_nothing() {
        let mut random = Random::seeded(1);
        assert_eq!(random.up_to(0), 0);
        assert_eq!(Bounds::new(7, 7).unwrap().zipfian(2.0, &mut random), Ok(7));
        assert_eq!(random.next_u64(), Random::seeded(1).next_u64());
    }

    #[test]
    fn draws_stay_within_extreme_bounds() {
        let mut random = Random::seeded(1);
        for (low, high) in [(i64::MIN, -2), (1, i64::MAX), (i64::MAX - 1, i64::MAX)] {
            let bounds = Bounds::new(low, high).unwrap();
            for _ in 0..200 {
                for drawn in [
                    bounds.uniform(&mut random),
                    bounds.exponential(1e-16, &mut random).unwrap(),
                    bounds.gaussian(f64::INFINITY, &mut random).unwrap(),
                    bounds.zipfian(1.001, &mut random).unwrap(),
                    bounds.zipfian(1000.0, &mut random).unwrap(),
                ] {
                    assert!((low..=high).contains(&drawn), "{drawn}");
                }
            }
        }
    }
}
