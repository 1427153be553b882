//! Whether a series keeps growing, as a leak does, and how fast.
//!
//! The first third is left out as warm-up. The rest is cut into blocks, each of which stands for its lowest value:
//! what is given back now and then is no growth.

use super::spread::squared_deviations;
use statrs::distribution::{ContinuousCDF, StudentsT};

const BLOCKS: usize = 12;
/// Of what a straight line would gain from one third of the blocks to the next. A single step gains nothing in one of them.
const LEAST_GAIN: f64 = 0.25;
/// Below this share of its earlier gain, growth is slowing.
const LEAST_LATER_SHARE: f64 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Course {
    Level,
    /// It surely rose, but in a step or ever more slowly.
    Unsettled,
    Growing,
}

#[derive(Clone, Copy, Debug)]
pub struct Trend {
    pub slope: f64,
    /// Its 95 % interval.
    pub low: f64,
    pub high: f64,
    pub course: Course,
}

impl Trend {
    /// `points` are (x, y), with x rising from zero. A rise of less than `trifle` is level. None if they are too few.
    pub fn of(points: &[(f64, f64)], trifle: f64) -> Option<Self> {
        let end = points.last().map(|(x, _)| *x).filter(|end| *end > 0.0)?;
        let (start, width) = (end / 3.0, end * 2.0 / 3.0 / BLOCKS as f64);
        let mut floors = [f64::INFINITY; BLOCKS];
        for (x, y) in points.iter().filter(|(x, _)| *x >= start) {
            let floor = &mut floors[(((x - start) / width) as usize).min(BLOCKS - 1)];
            *floor = floor.min(*y);
        }
        if floors.contains(&f64::INFINITY) {
            return None;
        }
        let (slope, error) = fit(&floors);
        let half_width = StudentsT::new(0.0, 1.0, BLOCKS as f64 - 2.0).ok()?.inverse_cdf(0.975) * error;
        let course = match slope > half_width && slope * BLOCKS as f64 >= trifle {
            true if is_steady(&floors, slope) => Course::Growing,
            true => Course::Unsettled,
            false => Course::Level,
        };
        Some(Trend {
            slope: slope / width,
            low: (slope - half_width) / width,
            high: (slope + half_width) / width,
            course,
        })
    }
}

/// The least-squares slope for each block, with a standard error that allows for correlated residuals.
fn fit(values: &[f64; BLOCKS]) -> (f64, f64) {
    let count = BLOCKS as f64;
    let places = || (0..BLOCKS).map(|place| place as f64 - (count - 1.0) / 2.0);
    let (mean, spread) = (values.iter().sum::<f64>() / count, squared_deviations(places()));
    let slope = places().zip(values).map(|(place, value)| place * value).sum::<f64>() / spread;
    let residuals = Vec::from_iter(places().zip(values).map(|(place, value)| value - mean - slope * place));
    let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();

    // So few residuals around a line look far less correlated than they are. The correction was found by simulation.
    let seen =
        residuals.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / squares.max(f64::MIN_POSITIVE);
    let correlation = (seen + (6.0 + 8.0 * seen) / count).clamp(0.0, 0.999);
    let of_correlated = (squares / (count - 2.0) / spread * (1.0 + correlation) / (1.0 - correlation)).sqrt();
    // At worst it is a random walk, whose steps are independent. Taking floors smooths them, hence the factor.
    let steps = values.windows(2).map(|pair| pair[1] - pair[0]);
    let of_a_walk = (squared_deviations(steps) / (count - 2.0) / (count - 1.0) * 1.5).sqrt();
    (slope, of_correlated.min(of_a_walk.max((squares / (count - 2.0) / spread).sqrt())))
}

fn is_steady(floors: &[f64; BLOCKS], slope: f64) -> bool {
    let size = BLOCKS / 3;
    let gains = |level: fn(&[f64]) -> f64| {
        let [first, middle, last] = [0, 1, 2].map(|third| level(&floors[third * size..][..size]));
        [middle - first, last - middle]
    };
    let lowest = gains(|third| third.iter().copied().fold(f64::MAX, f64::min));
    let highest = gains(|third| third.iter().copied().fold(f64::MIN, f64::max));
    let [earlier, later] = gains(|third| third.iter().sum());
    lowest.iter().chain(&highest).all(|gain| *gain >= LEAST_GAIN * slope * size as f64)
        && later >= LEAST_LATER_SHARE * earlier
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;

    fn trend(mut megabytes: impl FnMut(f64) -> f64) -> Trend {
        Trend::of(&Vec::from_iter((1..=420).map(|x| (f64::from(x), megabytes(f64::from(x))))), 1.0).unwrap()
    }

    #[test]
    fn warming_up_steps_teeth_and_spikes_are_no_leak_and_do_not_hide_one() {
        for period in (20..=110).step_by(9) {
            for phase in (0..period).step_by(7) {
                let teeth = |x: f64| 40.0 + 10.0 * ((x + f64::from(phase)) / f64::from(period)).fract();
                assert_ne!(trend(teeth).course, Course::Growing, "{period} {phase}");
                assert_eq!(trend(|x| teeth(x) + 0.11 * x).course, Course::Growing, "{period} {phase}");
            }
        }
        for place in (5..420).step_by(5).map(f64::from) {
            assert_ne!(trend(|x| if x > place { 90.0 } else { 10.0 }).course, Course::Growing, "{place}");
        }
        assert_eq!(trend(|x| x.min(130.0)).course, Course::Level);
        assert_eq!(trend(|x| 100.0 * (1.0 - (-x / 140.0).exp())).course, Course::Unsettled);
        assert_eq!(trend(|x| 10.0 + x / 1000.0).course, Course::Level);
        let spiky = trend(|x| 0.05 * x + if x % 3.0 == 0.0 { 0.0 } else { 500.0 });
        assert!(spiky.course == Course::Growing && (0.049..0.051).contains(&spiky.slope), "{spiky:?}");
    }

    #[test]
    fn the_interval_holds_the_slope_however_correlated_the_samples() {
        let mut random = StdRng::seed_from_u64(7);
        for (memory, least) in [(0.0, 0.95), (0.9, 0.94), (0.98, 0.92), (1.0, 0.8)] {
            let holds = |_: &usize| {
                let mut noise = 0.0;
                let found = trend(|x| {
                    noise = memory * noise + random.sample::<f64, _>(StandardNormal);
                    0.1 * x + noise
                });
                (found.low..=found.high).contains(&0.1)
            };
            let coverage = (0..2000).filter(holds).count() as f64 / 2000.0;
            println!("correlation {memory}: {coverage}");
            assert!(coverage >= least, "{memory}: {coverage}");
        }
    }
}
