//! Whether each side did the operations that a fixed rate asked of it.

use crate::analysis::Shirker;
use crate::analysis::insert_benchmark::WriteRate;
use crate::store::{CaseRecord, Totals};

/// A server that keeps up still has a few operations queued at any moment.
const MOST_MISSED: f64 = 0.05;

/// A difference in the share of dropped operations that is too small to buy a side anything.
const NEGLIGIBLE: f64 = 0.01;

/// As a share of the operations that were due. None unless the rate was fixed.
fn share(record: &CaseRecord, side: usize, count: fn(&Totals) -> u64) -> Option<f64> {
    let due = record.sum(side, |totals| totals.succeeded + dropped(totals));
    (due > 0 && record.totals(side).any(|totals| totals.backlog.is_some()))
        .then(|| record.sum(side, count) as f64 / due as f64)
}

fn dropped(totals: &Totals) -> u64 {
    totals.failed + totals.skipped()
}

fn missed(totals: &Totals) -> u64 {
    (dropped(totals) + totals.backlog.map_or(0, |backlog| backlog.overdue))
        .min(totals.succeeded + dropped(totals))
}

/// On the worst machine, as is the next.
pub fn share_missed(record: &CaseRecord, side: usize) -> f64 {
    record.views().filter_map(|view| share(&view, side, missed)).fold(0.0, f64::max)
}

pub fn writes(record: &CaseRecord, side: usize) -> Option<WriteRate> {
    record
        .views()
        .filter_map(|view| WriteRate::of(&view, side))
        .min_by(|a, b| a.achieved.total_cmp(&b.achieved))
}

pub fn missed_the_rate(record: &CaseRecord, side: usize) -> bool {
    share_missed(record, side) > MOST_MISSED
        || writes(record, side).is_some_and(|writes| !writes.meet_the_sla())
}

/// Mean latency counts only successes, so dropping operations could pass for speed. So could late writes.
pub fn shirker(record: &CaseRecord, baseline: usize, side: usize) -> Option<Shirker> {
    record.views().find_map(|view| shirker_in(&view, baseline, side))
}

fn shirker_in(record: &CaseRecord, baseline: usize, side: usize) -> Option<Shirker> {
    if let Some((baseline, own)) = WriteRate::of(record, baseline).zip(WriteRate::of(record, side)) {
        let slower = if own.achieved < baseline.achieved { Shirker::Side } else { Shirker::Baseline };
        return (!baseline.meet_the_sla() || !own.meet_the_sla()).then_some(slower);
    }
    let excess = share(record, side, dropped)? - share(record, baseline, dropped)?;
    (excess.abs() > NEGLIGIBLE).then_some(if excess > 0.0 { Shirker::Side } else { Shirker::Baseline })
}
