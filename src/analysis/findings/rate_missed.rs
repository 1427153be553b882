//! A fixed rate was not sustained, or the writes beside the Insert Benchmark's queries were not.

use super::{Found, all_sides, names};
use crate::analysis::insert_benchmark::Writes;
use crate::analysis::{JudgedCase, Shirker};
use crate::store::{CaseRecord, Header, Totals};
use crate::words;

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
fn share_missed(record: &CaseRecord, side: usize) -> f64 {
    record.views().filter_map(|view| share(&view, side, missed)).fold(0.0, f64::max)
}

fn writes(record: &CaseRecord, side: usize) -> Option<Writes> {
    record.views().filter_map(|view| Writes::of(&view, side)).min_by(|a, b| a.achieved.total_cmp(&b.achieved))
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
    if let Some((baseline, own)) = Writes::of(record, baseline).zip(Writes::of(record, side)) {
        let slower = if own.achieved < baseline.achieved { Shirker::Side } else { Shirker::Baseline };
        return (!baseline.meet_the_sla() || !own.meet_the_sla()).then_some(slower);
    }
    let excess = share(record, side, dropped)? - share(record, baseline, dropped)?;
    (excess.abs() > NEGLIGIBLE).then_some(if excess > 0.0 { Shirker::Side } else { Shirker::Baseline })
}

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let sides: Vec<usize> = all_sides(header).filter(|side| missed_the_rate(case.record, *side)).collect();
    if let Some(Writes { target, .. }) = case.writes(0).filter(|_| !sides.is_empty()) {
        let each = sides.iter().filter_map(|&side| {
            Some(format!(
                "{} on {}",
                words::whole(writes(case.record, side)?.achieved),
                names(header, &[side])
            ))
        });
        let message = format!(
            "The writes beside the queries fell short of {} rows a second by more than 5 %: {}. \
             The queries then had less to contend with, so their rate flatters that side. \
             The latencies of the inserts and deletes show which held it up.",
            words::whole(target),
            words::list(&Vec::from_iter(each), "and")
        );
        return vec![(sides, message)];
    }
    let Some(rate) = header.experiment.driving.rate.filter(|_| !sides.is_empty()) else {
        return Vec::new();
    };
    let shares = sides.iter().map(|&side| {
        format!("{:.0} % on {}", (share_missed(case.record, side) * 100.0).floor(), names(header, &[side]))
    });
    let message = format!(
        "{rate} operations a second were not sustained: {} failed, were skipped or were still waiting \
         when their measurement ended. A queue that keeps growing makes latency depend on how long one \
         measures. Lower -R, or add clients with -c.",
        words::list(&Vec::from_iter(shares), "and")
    );
    vec![(sides, message)]
}
