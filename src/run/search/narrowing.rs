//! Halves a row of candidates towards the largest step in speed, and says when a measurement has been
//! going on for long enough. No I/O.
//!
//! Unlike a comparison, a step stops as soon as it is clear. Its mistakes cost time and no honesty,
//! since the answer is measured afresh.

use anyhow::Result;

/// Of the whole step. The first half is taken once it surely holds this much, and the second once it surely holds this much.
const SHARE_TO_FOLLOW: f64 = 0.4;
/// Later steps are judged against a difference, so it must be known to within this share of itself.
const ROUGHLY: f64 = 1.0 / 3.0;

/// The logarithm of a ratio of speeds.
#[derive(Clone, Copy, Debug)]
pub struct SpeedChange {
    pub size: f64,
    /// Infinite with too few rounds.
    pub half_width: f64,
}

impl SpeedChange {
    pub fn is_a_difference(self, margin: f64) -> bool {
        self.size.abs() - self.half_width > margin / 2.0 && self.size.abs() + self.half_width > margin
    }

    /// Whether there is a difference, or surely none above `tolerance`.
    pub fn settles_whether(self, margin: f64, tolerance: f64) -> bool {
        match self.is_a_difference(margin) {
            true => self.half_width <= ROUGHLY * self.size.abs(),
            false => self.size.abs() + self.half_width <= tolerance.max(margin),
        }
    }

    /// For the first half of a step of `whole`: whether it is clear which half to follow.
    pub fn settles_where(self, whole: f64, margin: f64) -> bool {
        let (share, error) = (self.size / whole, self.half_width / whole.abs());
        share - error > SHARE_TO_FOLLOW
            || share + error < 1.0 - SHARE_TO_FOLLOW
            || self.half_width < margin / 4.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bracket {
    pub before: usize,
    /// Those in between could not be measured.
    pub after: usize,
    pub size: f64,
}

/// `measure` gets the step so far and a candidate inside it, and compares that with the step's start.
/// It returns None for a candidate that cannot be measured.
pub fn narrow(
    mut step: Bracket,
    mut measure: impl FnMut(Bracket, usize) -> Result<Option<SpeedChange>>,
) -> Result<Bracket> {
    let mut unusable = Vec::new();
    loop {
        let usable = (step.before + 1..step.after).filter(|candidate| !unusable.contains(candidate));
        let Some(middle) = usable.min_by_key(|candidate| (2 * candidate).abs_diff(step.before + step.after))
        else {
            return Ok(step);
        };
        step = match measure(step, middle)? {
            None => {
                unusable.push(middle);
                step
            }
            // If the size were overrated, a later half that holds all of it could seem not to.
            Some(first) if first.size / step.size > 0.5 => {
                Bracket { after: middle, size: step.size * (first.size / step.size).min(1.0), ..step }
            }
            Some(first) if first.size.abs() > first.half_width => {
                Bracket { before: middle, size: step.size - first.size, ..step }
            }
            Some(_) => Bracket { before: middle, ..step },
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pair that it ends on, and the candidates measured. NaN stands for one that does not build.
    fn narrowed(levels: &[f64]) -> ((usize, usize), usize) {
        let (last, mut measured) = (levels.len() - 1, 0);
        let step =
            narrow(Bracket { before: 0, after: last, size: levels[last] - levels[0] }, |step, middle| {
                measured += 1;
                let size = levels[middle] - levels[step.before];
                Ok((!size.is_nan()).then_some(SpeedChange { size, half_width: 0.01 }))
            });
        step.map(|step| ((step.before, step.after), measured)).unwrap()
    }

    #[test]
    fn a_step_anywhere_among_17_takes_four_measurements() {
        for place in 1..17 {
            let levels = Vec::from_iter((0..17).map(|index| if index < place { 0.0 } else { -0.2 }));
            assert_eq!(narrowed(&levels), ((place - 1, place), 4));
        }
    }

    #[test]
    fn the_larger_step_is_followed_past_a_smaller_one_either_way() {
        assert_eq!(narrowed(&[0.0, 0.3, 0.3, 0.3, 0.3, 0.3, 0.8, 0.8, 0.8]).0, (5, 6));
        assert_eq!(narrowed(&[0.0, 0.0, -0.2, -0.2, -0.2, 0.5, 0.5, 0.5, 0.5]).0, (4, 5));
    }

    #[test]
    fn unusable_candidates_are_gone_around_or_left_inside() {
        let broken = f64::NAN;
        assert_eq!(narrowed(&[0.0, 0.0, broken, 0.0, 1.0]).0, (3, 4));
        assert_eq!(narrowed(&[0.0, 0.0, broken, broken, 1.0, 1.0]).0, (1, 4));
    }

    #[test]
    fn a_step_goes_on_only_while_it_is_unclear() {
        let settles = |size, half_width| SpeedChange { size, half_width }.settles_where(-0.2, 0.02);
        assert_eq!(
            [settles(0.0, 0.1), settles(-0.2, 0.1), settles(-0.1, 0.1), settles(0.0, f64::INFINITY)],
            [true, true, false, false]
        );
    }
}
