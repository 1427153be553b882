//! A few rounds far from the rest. Their number says little about how often they come, and Student's t does not know that.

use super::spread::squared_deviations;
use statrs::distribution::{ChiSquared, ContinuousCDF};

/// Beyond this many, the spread of the rounds shows their frequency well enough.
const MOST_STALLS: usize = 5;
const FEWEST_OTHER_ROUNDS: usize = 4;
/// In standard deviations of the other rounds.
const FAR: f64 = 6.0;
/// A machine's own hiccups move a ratio by less.
const LEAST_EFFECT: f64 = 0.01;

#[derive(Clone, Copy, Debug)]
pub struct Stalls {
    /// How far the log of the ratio would move if they were as frequent as their number allows, 97.5 times in 100.
    pub reach: f64,
}

impl Stalls {
    /// `left_out` has the log of the ratio without each round. None unless such rounds carry the result.
    pub fn among(mut left_out: Vec<f64>) -> Option<Self> {
        left_out.sort_by(f64::total_cmp);
        let (all, most) =
            (left_out.len(), left_out.len().saturating_sub(FEWEST_OTHER_ROUNDS).min(MOST_STALLS));
        let ends = (1..=most.min(all / 3)).flat_map(|count| {
            let (others, highest) = left_out.split_at(all - count);
            [left_out.split_at(count), (highest, others)]
        });
        let found = ends.filter_map(|(stalled, others)| Stalls::of(stalled, others));
        found.max_by(|a, b| a.reach.abs().total_cmp(&b.reach.abs()))
    }

    fn of(stalled: &[f64], others: &[f64]) -> Option<Self> {
        let (count, rounds) = (stalled.len() as f64, others.len() as f64);
        let usual = others.iter().sum::<f64>() / rounds;
        let spread = (squared_deviations(others.iter().copied()) / (rounds - 1.0)).sqrt();
        // Leaving one out undoes its effect, and gives the others' a little more weight.
        let effect = stalled.iter().map(|it| usual - it).sum::<f64>() * (1.0 - 1.0 / (count + rounds));
        let half_width_of_others = 2.0 * spread * rounds.sqrt();
        let carries = stalled.iter().all(|it| (it - usual).abs() > FAR * spread)
            && effect.abs() > LEAST_EFFECT.max(half_width_of_others);
        carries.then_some(())?;
        // Garwood's limit for the mean of a Poisson count.
        let times_as_many = ChiSquared::new(2.0 * count + 2.0).ok()?.inverse_cdf(0.975) / 2.0 / count;
        let share_of_time = -(-effect.abs()).exp_m1();
        Some(Stalls { reach: (share_of_time * (times_as_many - 1.0)).ln_1p().copysign(effect) })
    }
}
