//! When operations are due at a fixed rate: a Poisson process that never waits for the server.

use crate::host::clock::SideTime;
use crate::script::Random;
use std::time::Duration;

/// One thread's clients share one, and each takes the next slot when it is free.
pub struct Arrivals {
    mean_gap_seconds: f64,
    random: Random,
    latest: SideTime,
}

impl Arrivals {
    pub fn new(rate: f64, random: Random) -> Self {
        Arrivals { mean_gap_seconds: 1.0 / rate, random, latest: SideTime::default() }
    }

    pub fn restart(&mut self, now: SideTime) {
        self.latest = now;
    }

    pub fn next_slot(&mut self) -> SideTime {
        self.latest += Duration::from_secs_f64(-(1.0 - self.random.unit()).ln() * self.mean_gap_seconds);
        self.latest
    }

    /// Passes over the slots up to `end`, and returns about how many there were.
    pub fn give_up_until(&mut self, end: SideTime) -> u64 {
        let passed = end - self.latest;
        self.latest += passed;
        (passed.as_secs_f64() / self.mean_gap_seconds).round() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_exponential_around_the_rate() {
        let mut arrivals = Arrivals::new(1000.0, Random::seeded(1));
        let slots: Vec<SideTime> = (0..=100_000).map(|_| arrivals.next_slot()).collect();
        let short = slots.windows(2).filter(|pair| pair[1] - pair[0] < Duration::from_millis(1)).count();
        assert!(((slots[100_000] - slots[0]).as_secs_f64() - 100.0).abs() < 1.0);
        // 1 - 1/e of them are below the mean.
        assert!((62_700..63_700).contains(&short), "{short}");
        assert_eq!(arrivals.give_up_until(slots[100_000] + Duration::from_secs(2)), 2000);
    }
}
