//! A ratio between two sides with its uncertainty, from paired rounds.

use super::spread::squared_deviations;
use super::stalls::Stalls;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// What one side did in one round: operations over seconds, CPU over operations, and so on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quotient {
    pub amount: f64,
    pub per: f64,
}

impl Quotient {
    pub fn new(amount: f64, per: f64) -> Self {
        Quotient { amount, per }
    }

    pub fn total(parts: impl IntoIterator<Item = Quotient>) -> Self {
        parts.into_iter().fold(Quotient::default(), |sum, part| {
            Quotient::new(sum.amount + part.amount, sum.per + part.per)
        })
    }

    /// The totals of the first and of the last third.
    pub fn outer_thirds(parts: &[Quotient]) -> Option<[Quotient; 2]> {
        let third = parts.len() / 3;
        let ends = [&parts[..third], &parts[parts.len() - third..]];
        (third > 0).then(|| ends.map(|end| Quotient::total(end.iter().copied())))
    }

    pub fn value(self) -> Option<f64> {
        (self.per > 0.0).then(|| self.amount / self.per)
    }

    pub(super) fn without(self, part: Quotient) -> f64 {
        (self.amount - part.amount) / (self.per - part.per)
    }
}

/// How wide an interval must be in order to hold the truth 95 times in 100.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confidence {
    /// The number of rounds did not depend on what they showed.
    Plain,
    /// Measuring ended because the interval was narrow, which it may have been by luck.
    AfterEarlyStop,
}

impl Confidence {
    fn miss_rate(self) -> f64 {
        match self {
            Confidence::Plain => 0.05,
            Confidence::AfterEarlyStop => 0.02,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub fn contains(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// Whether all of it lies within `margin` of 1.
    pub fn is_within(self, margin: f64) -> bool {
        self.low >= 1.0 - margin && self.high <= 1.0 + margin
    }

    /// Whether any of it does.
    pub fn touches(self, margin: f64) -> bool {
        self.high >= 1.0 - margin && self.low <= 1.0 + margin
    }
}

/// A side's value over the baseline's. It is held as a logarithm, so that swapping the two only
/// changes the sign.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    log_ratio: f64,
    /// None with a single round, or when one round holds everything that a side did.
    standard_error: Option<f64>,
    rounds: usize,
    stalls: Option<Stalls>,
}

impl Estimate {
    /// Totals over totals, so that a rare stall keeps its weight, with a paired jackknife.
    /// Each pair is (baseline, side). None if either did nothing.
    pub fn of_totals(rounds: &[(Quotient, Quotient)]) -> Option<Self> {
        let ([baseline, side], left_out) =
            (totals(rounds), left_out(rounds, |[baseline, side]| side.ln() - baseline.ln()));
        let n = rounds.len() as f64;
        let variance = squared_deviations(left_out.iter().copied()) * (n - 1.0) / n;
        let estimate = Self::new(side.value()? / baseline.value()?, variance, rounds.len())?;
        Some(Estimate { stalls: Stalls::among(left_out), ..estimate })
    }

    /// The speed of a mix of operations, each with its weight and its own rounds of speeds.
    pub fn of_mix(parts: &[(f64, Vec<(Quotient, Quotient)>)]) -> Option<Self> {
        let time = |side: usize| {
            parts.iter().map(|(weight, rounds)| Some(weight / totals(rounds)[side].value()?)).sum()
        };
        let (Some(baseline), Some(side)): (Option<f64>, Option<f64>) = (time(0), time(1)) else {
            return None;
        };
        let part = |(weight, rounds): &(f64, Vec<_>)| {
            left_out(rounds, |[own, other]| weight * (1.0 / own / baseline - 1.0 / other / side))
        };
        Self::of_parts(baseline / side, parts.iter().filter(|(weight, _)| *weight > 0.0).map(part))
    }

    /// Of the parts' ratios.
    pub fn geometric_mean(parts: &[Vec<(Quotient, Quotient)>]) -> Option<Self> {
        let (logs, count) =
            (parts.iter().map(|rounds| Some(Self::of_totals(rounds)?.log_ratio)), parts.len() as f64);
        let part = |rounds: &Vec<_>| left_out(rounds, |[baseline, side]| (side / baseline).ln() / count);
        Self::of_parts((logs.sum::<Option<f64>>()? / count).exp(), parts.iter().map(part))
    }

    /// Each part has what it adds to the ratio's logarithm with each of its rounds left out. Rounds of one number share
    /// their luck, so the jackknife leaves them out together. The part that errs most has most say in the rounds' count.
    fn of_parts(ratio: f64, parts: impl Iterator<Item = Vec<f64>>) -> Option<Self> {
        let (mut deviations, mut variances, mut per_round) = (Vec::<f64>::new(), 0.0, 0.0);
        for values in parts {
            let n = values.len() as f64;
            let mean = values.iter().sum::<f64>() / n;
            deviations.resize(deviations.len().max(values.len()), 0.0);
            for (sum, value) in deviations.iter_mut().zip(&values) {
                *sum += (value - mean) * ((n - 1.0) / n).sqrt();
            }
            let variance = squared_deviations(values.into_iter()).max(f64::MIN_POSITIVE);
            (variances, per_round) = (variances + variance, per_round + variance / n);
        }
        let variance = deviations.iter().map(|deviation| deviation.powi(2)).sum();
        Self::new(ratio, variance, (variances / per_round).round() as usize)
    }

    /// For quantiles, where the jackknife fails: `ratio` is taken as given, and its error from
    /// the spread of the same ratio within each round.
    pub fn around(ratio: f64, round_ratios: &[f64]) -> Option<Self> {
        let n = round_ratios.len() as f64;
        let squares = squared_deviations(round_ratios.iter().map(|ratio| ratio.ln()));
        Self::new(ratio, squares / (n - 1.0) / n, round_ratios.len())
    }

    fn new(ratio: f64, variance: f64, rounds: usize) -> Option<Self> {
        ratio.ln().is_finite().then(|| Estimate {
            log_ratio: ratio.ln(),
            standard_error: (rounds > 1 && variance.is_finite()).then(|| variance.sqrt()),
            rounds,
            stalls: None,
        })
    }

    pub fn ratio(self) -> f64 {
        self.log_ratio.exp()
    }

    /// The mean of independent ratios, each of the same weight however many operations are behind it.
    pub fn across(ratios: &[f64]) -> Option<Self> {
        Self::around((ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp(), ratios)
    }

    pub fn over(self, ratio: f64) -> Self {
        Estimate { log_ratio: self.log_ratio - ratio.ln(), ..self }
    }

    /// The same uncertainty around a ratio of 1.
    pub fn centred(self) -> Self {
        Estimate { log_ratio: 0.0, ..self }
    }

    /// On the log scale.
    pub fn standard_error(self) -> Option<f64> {
        self.standard_error
    }

    pub fn rounds(self) -> usize {
        self.rounds
    }

    /// The interval's longer half on the log scale, which is close to a relative error.
    pub fn half_width(self, confidence: Confidence) -> Option<f64> {
        Some(self.error_towards(-1.0)?.max(self.error_towards(1.0)?) * self.quantile(confidence)?)
    }

    pub fn interval(self, confidence: Confidence) -> Option<Interval> {
        let end = |sign: f64| {
            Some((self.log_ratio + sign * self.error_towards(sign)? * self.quantile(confidence)?).exp())
        };
        Some(Interval { low: end(-1.0)?, high: end(1.0)? })
    }

    /// How easily equal sides would give a ratio this far from 1. It is below 0.05 exactly when
    /// the interval leaves out 1.
    pub fn p_value(self, confidence: Confidence) -> Option<f64> {
        let t = self.log_ratio.abs() / self.error_towards(-self.log_ratio.signum())?.max(1e-15);
        let two_tails = 2.0 * self.distribution()?.sf(t);
        Some(two_tails * Confidence::Plain.miss_rate() / confidence.miss_rate())
    }

    /// The standard error, or more on the side where the truth would lie if stalls were more frequent than they seemed.
    fn error_towards(self, sign: f64) -> Option<f64> {
        let reach = self.stalls.map_or(0.0, |stalls| stalls.reach * sign);
        Some(self.standard_error?.max(if reach > 0.0 {
            reach / self.quantile(Confidence::Plain)?
        } else {
            0.0
        }))
    }

    fn quantile(self, confidence: Confidence) -> Option<f64> {
        Some(self.distribution()?.inverse_cdf(1.0 - confidence.miss_rate() / 2.0))
    }

    fn distribution(self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.rounds as f64 - 1.0).ok()
    }
}

/// The baseline's, and the side's.
fn totals(rounds: &[(Quotient, Quotient)]) -> [Quotient; 2] {
    [Quotient::total(rounds.iter().map(|round| round.0)), Quotient::total(rounds.iter().map(|round| round.1))]
}

/// What `figure` makes of the baseline's value and the side's, without each round in turn.
fn left_out(rounds: &[(Quotient, Quotient)], figure: impl Fn([f64; 2]) -> f64) -> Vec<f64> {
    let [baseline, side] = totals(rounds);
    rounds.iter().map(|round| figure([baseline.without(round.0), side.without(round.1)])).collect()
}

/// Holm's procedure: which differences may be declared, so that a run declares any false one at
/// most 5 times in 100. A comparison without a p-value is never declared, but it counts.
pub fn holm(p_values: &[Option<f64>]) -> Vec<bool> {
    let mut ranked: Vec<(usize, f64)> =
        (p_values.iter().enumerate()).filter_map(|(index, p)| Some((index, (*p)?))).collect();
    ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut declared = vec![false; p_values.len()];
    for (rank, (index, p)) in ranked.into_iter().enumerate() {
        if p >= Confidence::Plain.miss_rate() / (p_values.len() - rank) as f64 {
            break;
        }
        declared[index] = true;
    }
    declared
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds(rates: &[(f64, f64)]) -> Vec<(Quotient, Quotient)> {
        let second = |operations| Quotient::new(operations, 1.0);
        rates.iter().map(|(a, b)| (second(*a), second(*b))).collect()
    }

    #[test]
    fn the_interval_matches_a_jackknife_done_by_hand() {
        // Leaving out each round gives 230/200, 220/200 and 210/200, whose logarithms have a
        // jackknife error of 0.052534; t with 2 degrees of freedom is 4.30265.
        let estimate = Estimate::of_totals(&rounds(&[(100., 100.), (100., 110.), (100., 120.)]));
        let estimate = estimate.unwrap();
        assert!((estimate.ratio() - 1.1).abs() < 1e-12);
        assert!((estimate.half_width(Confidence::Plain).unwrap() - 0.22603).abs() < 1e-4);
    }

    #[test]
    fn a_mixs_interval_holds_its_total_when_rounds_share_their_luck() {
        use rand::{RngExt, SeedableRng};
        let mut random = rand::rngs::StdRng::seed_from_u64(1);
        // Times of 1 and 10 become 1.2 and 30, with 99 and 1 calls.
        let (parts, truth) = ([(99.0, 1.0, 1.2, 6), (1.0, 10.0, 30.0, 12)], 109.0 / 148.8);
        let mut holds = || {
            let luck = [(); 12].map(|()| random.random_range(-0.05..0.05));
            let terms = parts.map(|(calls, before, after, rounds)| {
                let mut time = |mean: f64, luck: f64| {
                    Quotient::new(1.0, mean * (1.0 + luck + random.random_range(-0.02..0.02)))
                };
                (calls, luck[..rounds].iter().map(|luck| (time(before, 0.0), time(after, *luck))).collect())
            });
            Estimate::of_mix(&terms).unwrap().interval(Confidence::Plain).unwrap().contains(truth)
        };
        let held = (0..1000).filter(|_| holds()).count();
        assert!((930..=985).contains(&held), "{held}");
    }

    #[test]
    fn a_stall_in_one_round_keeps_its_weight() {
        let mut rounds = rounds(&[(100.0, 100.0); 10]);
        rounds[3].1.per = 11.0;
        assert!((Estimate::of_totals(&rounds).unwrap().ratio() - 0.5).abs() < 1e-12);
    }

    #[test]
    fn a_lone_stall_may_be_five_times_as_frequent_as_it_seemed() {
        let mut rounds = rounds(&[(100.0, 100.0), (100.0, 100.1)].repeat(10));
        rounds[3].1.per = 2.0;
        // It took a twentieth of the time, and one event allows for a mean of 5.57.
        let Interval { low, high } =
            Estimate::of_totals(&rounds).unwrap().interval(Confidence::Plain).unwrap();
        assert!((low - 1.0 / (1.0 + 5.57 / 20.0)).abs() < 0.01 && high < 1.06, "{low} to {high}");
    }

    #[test]
    fn one_round_gives_a_ratio_and_no_interval() {
        let estimate = Estimate::of_totals(&rounds(&[(1000.0, 500.0)])).unwrap();
        assert_eq!(estimate.ratio(), 0.5);
        assert_eq!(estimate.interval(Confidence::Plain), None);
    }

    #[test]
    fn a_side_that_did_nothing_has_no_ratio() {
        assert!(Estimate::of_totals(&rounds(&[(10.0, 0.0), (10.0, 0.0)])).is_none());
        assert!(Estimate::of_totals(&[]).is_none());
    }

    #[test]
    fn the_p_value_agrees_with_the_interval() {
        for step in 0..200 {
            let shift = f64::from(step) / 10.0;
            let rates = [(100., 98. + shift), (100., 101. + shift), (100., 100. + shift)];
            let estimate = Estimate::of_totals(&rounds(&rates)).unwrap();
            for confidence in [Confidence::Plain, Confidence::AfterEarlyStop] {
                let holds_one = estimate.interval(confidence).unwrap().contains(1.0);
                assert_eq!(estimate.p_value(confidence).unwrap() >= 0.05, holds_one);
            }
        }
    }

    #[test]
    fn holm_asks_more_of_each_difference_when_there_are_many() {
        assert_eq!(holm(&[Some(0.04)]), [true]);
        assert_eq!(holm(&[Some(0.04), Some(0.001)]), [true, true]);
        assert_eq!(holm(&[Some(0.04), Some(0.001), None]), [false, true, false]);
    }
}
