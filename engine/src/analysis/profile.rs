//! Two sides' profiles in microseconds for each operation.
//!
//! A profile gives only shares. The amounts come from the CPU time of the measured rounds, so that
//! the machine's speed while profiling does not matter.

use super::Metric;
use super::case::JudgedCase;
use crate::store::Profile;
use std::collections::BTreeMap;

/// In standard deviations. Hundreds of functions are looked at.
const BEYOND_CHANCE: f64 = 4.0;
/// Of the function that moved most.
const SMALLEST_SHARE: f64 = 0.05;
const MOST_FUNCTIONS: usize = 8;

#[derive(Clone, Copy)]
pub struct Scaled<'a> {
    pub profile: &'a Profile,
    /// For each operation.
    pub micros_per_sample: f64,
}

pub struct ProfiledFunction {
    pub name: String,
    /// Its own microseconds for each operation. With one side alone, `from` is None.
    pub from: Option<f64>,
    pub to: f64,
}

impl<'a> JudgedCase<'a> {
    pub fn profile(&self, side: usize) -> Option<Scaled<'a>> {
        let profile = self.record.examinations.get(side)?.profile.as_ref()?;
        let samples = Some(profile.stacks.values().sum::<u64>()).filter(|samples| *samples > 0)?;
        let micros =
            self.metrics.value(if profile.has_kernel { Metric::ServerCpu } else { Metric::UserCpu }, side)?;
        Some(Scaled { profile, micros_per_sample: micros / samples as f64 })
    }

    /// Those that moved most against the baseline; for the baseline itself, those that take most. None without profiles.
    pub fn functions(&self, side: usize) -> Option<Vec<ProfiledFunction>> {
        let both = [self.profile(0)?, self.profile(side)?];
        let mut samples: BTreeMap<&str, [f64; 2]> = BTreeMap::new();
        for (index, scaled) in both.iter().enumerate() {
            for (stack, count) in &scaled.profile.stacks {
                samples.entry(stack.rsplit(';').next().unwrap_or(stack)).or_default()[index] += *count as f64;
            }
        }
        let function = |(name, counts): (&str, [f64; 2])| {
            let [from, to] = [0, 1].map(|index| counts[index] * both[index].micros_per_sample);
            // As if both sides spent the same there, since a count of zero has no noise of its own.
            let variance = (from + to) / 2.0 * (both[0].micros_per_sample + both[1].micros_per_sample);
            let name = name.strip_suffix("_[k]").map_or(name.to_owned(), |name| format!("{name} (kernel)"));
            (side == 0 || (to - from).abs() > BEYOND_CHANCE * variance.sqrt()).then(|| ProfiledFunction {
                name,
                from: (side > 0).then_some(from),
                to,
            })
        };
        let mut functions = Vec::from_iter(samples.into_iter().filter_map(function));
        let size = |function: &ProfiledFunction| (function.to - function.from.unwrap_or(0.0)).abs();
        functions.sort_by(|a, b| size(b).total_cmp(&size(a)));
        functions.truncate(MOST_FUNCTIONS);
        let least = functions.first().map_or(0.0, size) * SMALLEST_SHARE;
        functions.retain(|function| size(function) >= least);
        Some(functions)
    }
}
