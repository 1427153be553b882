//! A fixed rate was not sustained, or the writes beside the Insert Benchmark's queries were not.

use super::sides::{Found, all_sides, names};
use crate::analysis::case::JudgedCase;
use crate::analysis::fixed_rate::{missed_the_rate, share_missed, writes};
use crate::analysis::insert_benchmark::WriteRate;
use crate::store::Header;
use crate::words;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let sides: Vec<usize> = all_sides(header).filter(|side| missed_the_rate(case.record, *side)).collect();
    if let Some(WriteRate { target, .. }) = case.writes(0).filter(|_| !sides.is_empty()) {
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
