//! From an interval to one word.

use crate::stats::Interval;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Faster,
    Slower,
    Same,
    Undecided,
    Invalid,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Faster => "faster",
            Verdict::Slower => "slower",
            Verdict::Same => "same",
            Verdict::Undecided => "undecided",
            Verdict::Invalid => "invalid",
        }
    }
}

pub struct VerdictBasis {
    pub interval: Option<Interval>,
    /// The difference stands even allowing for the number of comparisons in the run.
    pub declared: bool,
    pub invalid: bool,
    /// Something other than the servers' speed could make them look alike.
    pub hides_differences: bool,
    /// At a fixed rate, the one that dropped more of its operations, and so had less to do.
    pub shirker: Option<Shirker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shirker {
    Baseline,
    Side,
}

/// For a side or baseline that timed out alone. `bound` is the ratio if its statement had ended just
/// then. It rests on one measurement, so it must be well beyond noise.
pub fn of_timeout(bound: f64, baseline_timed_out: bool) -> Verdict {
    const CLEARLY: f64 = 1.1;
    match baseline_timed_out {
        true if bound > CLEARLY => Verdict::Faster,
        false if bound < 1.0 / CLEARLY => Verdict::Slower,
        _ => Verdict::Undecided,
    }
}

impl VerdictBasis {
    /// For one figure over several cases, which is no comparison among many.
    pub fn of_a_sum(interval: Option<Interval>) -> Self {
        VerdictBasis { interval, declared: true, invalid: false, hides_differences: false, shirker: None }
    }

    pub fn verdict(&self, margin: f64) -> Verdict {
        match self.interval {
            _ if self.invalid => Verdict::Invalid,
            Some(interval)
                if interval.is_within(margin) && (self.hides_differences || self.shirker.is_some()) =>
            {
                Verdict::Undecided
            }
            Some(interval)
                if self.shirker
                    == Some(if interval.low > 1.0 { Shirker::Side } else { Shirker::Baseline }) =>
            {
                Verdict::Undecided
            }
            Some(interval) if interval.is_within(margin) => Verdict::Same,
            Some(interval) if self.declared && interval.low > 1.0 => Verdict::Faster,
            Some(interval) if self.declared && interval.high < 1.0 => Verdict::Slower,
            _ => Verdict::Undecided,
        }
    }

    /// The time in which the interval would shrink enough to leave out 1 or to fit the margin, if
    /// the ratio stayed where it is. None where more time would not help.
    pub fn time_to_decide(&self, margin: f64, seconds_so_far: f64) -> Option<Duration> {
        /// At exactly the width needed, the ratio would drift the wrong way half of the time.
        const SAFETY: f64 = 2.0;
        let interval =
            self.interval.filter(|interval| !interval.is_within(margin) && self.shirker.is_none())?;
        let half_width = (interval.high / interval.low).ln() / 2.0;
        let effect = (interval.high * interval.low).ln().abs() / 2.0;
        let shrink = (half_width / effect.max(margin - effect)).max(1.0);
        Duration::try_from_secs_f64(seconds_so_far * shrink.powi(2) * SAFETY).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evidence(low: f64, high: f64) -> VerdictBasis {
        VerdictBasis {
            interval: Some(Interval { low, high }),
            declared: low > 1.0 || high < 1.0,
            invalid: false,
            hides_differences: false,
            shirker: None,
        }
    }

    #[test]
    fn the_margin_comes_first_and_then_the_side_of_one() {
        let verdict = |low, high| evidence(low, high).verdict(0.02);
        assert_eq!(verdict(1.005, 1.019), Verdict::Same);
        assert_eq!(verdict(1.005, 1.021), Verdict::Faster);
        assert_eq!(verdict(0.90, 0.999), Verdict::Slower);
        assert_eq!(verdict(0.99, 1.03), Verdict::Undecided);
    }

    #[test]
    fn a_difference_that_many_comparisons_could_explain_is_undecided() {
        assert_eq!(VerdictBasis { declared: false, ..evidence(1.01, 1.2) }.verdict(0.02), Verdict::Undecided);
    }

    #[test]
    fn a_client_bound_case_is_never_the_same() {
        assert_eq!(
            VerdictBasis { hides_differences: true, ..evidence(0.999, 1.001) }.verdict(0.02),
            Verdict::Undecided
        );
    }

    #[test]
    fn dropping_more_operations_can_lose_but_never_win_or_draw() {
        let verdict =
            |shirker, low, high| VerdictBasis { shirker: Some(shirker), ..evidence(low, high) }.verdict(0.02);
        assert_eq!(verdict(Shirker::Side, 1.5, 2.0), Verdict::Undecided);
        assert_eq!(verdict(Shirker::Side, 0.99, 1.01), Verdict::Undecided);
        assert_eq!(verdict(Shirker::Side, 0.5, 0.6), Verdict::Slower);
        assert_eq!(verdict(Shirker::Baseline, 0.5, 0.6), Verdict::Undecided);
        assert_eq!(verdict(Shirker::Baseline, 1.5, 2.0), Verdict::Faster);
    }

    #[test]
    fn halving_the_interval_takes_four_times_as_long_and_a_reserve() {
        let time = evidence((-0.04f64).exp(), 0.04f64.exp()).time_to_decide(0.02, 60.0).unwrap();
        assert_eq!(time.as_secs_f64().round(), 480.0);
    }
}
