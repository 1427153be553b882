//! One speed for the cases that shared their rounds.

use crate::experiment::Workload;
use crate::stats::Estimate;
use crate::store::{CaseRecord, Totals};

pub enum Overall {
    Measured(Estimate),
    /// One of the two timed out, and this is the ratio if its statement had ended just then.
    Bounded {
        ratio: f64,
        is_a_floor: bool,
    },
}

/// Of the total time if all have their calls, and otherwise the geometric mean. None if nothing was measured, or
/// if `to` fails where `from` does not.
pub fn overall(cases: &[(&Workload, &CaseRecord)], from: usize, to: usize) -> Option<Overall> {
    let is_lost = |record: &CaseRecord| record.dropout(from).is_none() && record.dropout(to).is_some();
    if let Some((_, record)) = cases.iter().find(|(_, record)| is_lost(record)) {
        return Some(Overall::Bounded { ratio: record.bound_between(from, to)?, is_a_floor: false });
    }
    let sound = Vec::from_iter(cases.iter().filter(|(_, it)| it.speed_between(from, to).is_some()));
    let calls = |workload: &Workload| workload.scripts.first()?.query.as_ref()?.notes.calls;
    let pairs = sound.iter().map(|(_, record)| record.pairs(from, to, Totals::speed));
    let weights = Option::<Vec<f64>>::from_iter(sound.iter().map(|(workload, _)| calls(workload)));
    let estimate = match (&sound[..], weights) {
        ([], _) => None,
        ([(_, only)], _) => only.speed_between(from, to),
        (_, Some(weights)) => Estimate::of_mix(&Vec::from_iter(weights.into_iter().zip(pairs))),
        (_, None) => Estimate::geometric_mean(&Vec::from_iter(pairs)),
    };
    // What only `to` can finish counts as one case among the others.
    let Some(floor) = cases.iter().find_map(|(_, record)| record.bound_between(from, to)) else {
        return estimate.map(Overall::Measured);
    };
    let others = estimate.map_or(1.0, Estimate::ratio).powi(sound.len() as i32);
    Some(Overall::Bounded { ratio: (floor * others).powf(1.0 / (sound.len() + 1) as f64), is_a_floor: true })
}
