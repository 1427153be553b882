//! Each script of a mix by itself.

use crate::store::{Latencies, Totals};
use anyhow::Result;

pub const SCRIPT_PERCENTILES: [f64; 3] = [50.0, 95.0, 99.0];

/// One script of a mix on one side. Times are in microseconds, without any `\sleep`.
pub struct ScriptFigures {
    pub operations: u64,
    pub mean: f64,
    pub percentiles: [Option<f64>; SCRIPT_PERCENTILES.len()],
}

/// In the workload's order. Empty unless it has several.
pub(super) fn of<'a>(rounds: impl Iterator<Item = &'a Totals>) -> Result<Vec<ScriptFigures>> {
    let mut all = Vec::<Latencies>::new();
    for (place, text) in rounds.flat_map(|totals| totals.script_latencies.iter().enumerate()) {
        let latencies = Latencies::from_text(text)?;
        match all.get_mut(place) {
            Some(sum) => sum.add(&latencies)?,
            None => all.push(latencies),
        }
    }
    let figures = |it: &Latencies| ScriptFigures {
        operations: it.count(),
        mean: it.mean_micros(),
        percentiles: SCRIPT_PERCENTILES.map(|percent| it.percentile_micros(percent)),
    };
    Ok(all.iter().map(figures).collect())
}
