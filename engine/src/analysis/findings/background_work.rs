//! Checkpoints or autovacuum hit the sides unequally, or a side kept working during the others' slices.

use super::sides::{Found, all_sides, names};
use crate::analysis::Metric;
use crate::analysis::case::JudgedCase;
use crate::store::Header;
use crate::words;

/// A difference counts from one in every other round, and from this factor.
const LEAST_PER_ROUND: f64 = 0.5;
const TIMES: f64 = 1.5;
/// In cores.
const BUSY: f64 = 0.1;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let upkeep = [
        (Metric::Checkpoints, "checkpoints", "max_wal_size and checkpoint_timeout"),
        (Metric::Autovacuums, "autovacuums", "the autovacuum settings"),
    ];
    let unequal = |side: usize, (metric, what, settings): (Metric, &str, &str)| {
        let shift = case
            .metrics
            .shift(metric, side)
            .filter(|_| case.record.dropout(0).or(case.record.dropout(side)).is_none())?;
        let is_unequal = shift.change().abs() >= LEAST_PER_ROUND
            && shift.from.max(shift.to) >= TIMES * shift.from.min(shift.to);
        let [from, to] = [shift.from, shift.to].map(|each| (each * case.record.rounds.len() as f64).round());
        let message = format!(
            "In {}, {} met {from} {what} and {} met {to}, so part of the ratio may be that work. \
             If that is not what you compare, give both {settings} alike, or {}.",
            words::count(case.record.rounds.len(), "round"),
            names(header, &[0]),
            names(header, &[side]),
            case.how_to_lengthen()
        );
        is_unequal.then_some((vec![0, side], message))
    };
    let busy = |side: usize| {
        let cores = case
            .record
            .value(side, |totals| totals.evidence.while_idle.unwrap_or_default())
            .filter(|cores| *cores >= BUSY)?;
        let message = format!(
            "{} kept {cores:.2} cores busy while it was another side's turn, which slows that side and spares itself. \
             --schedule suspended stops it meanwhile.",
            names(header, &[side])
        );
        Some((vec![side], message))
    };
    let pairs = all_sides(header).skip(1).flat_map(|side| upkeep.map(|kind| unequal(side, kind)));
    pairs.chain(all_sides(header).map(busy)).flatten().collect()
}
