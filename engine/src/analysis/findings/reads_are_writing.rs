//! A workload that changes no data still dirties pages or writes WAL: it sets hint bits, or prunes.

use super::sides::{Found, all_sides, names};
use crate::analysis::case::JudgedCase;
use crate::store::{Header, Totals};
use crate::words;

/// New connections set a few hint bits in the catalogs.
const FEWEST_PAGES: u64 = 24;
/// For one round. An idle server writes some hundred bytes.
const LEAST_WAL: u64 = 100_000;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let is_pure = |totals: &&Totals| {
        totals.evidence.transactions == Some(0)
            && totals.evidence.counted.is_none_or(|counted| counted.activity.autovacuums == 0)
    };
    let most = |side: usize, amount: fn(&Totals) -> Option<u64>, least: u64| {
        case.record.totals(side).filter(is_pure).filter_map(amount).max().filter(|most| *most >= least)
    };
    let signs = |side: usize| {
        let dirtied = |totals: &Totals| {
            Some(totals.evidence.counted.filter(|counted| counted.flushed)?.activity.pages_written)
        };
        let pages = most(side, dirtied, FEWEST_PAGES)
            .map(|pages| format!("dirtied {} pages", words::figure(pages as f64).trim_end_matches(".0")));
        let wal = most(side, |totals| totals.wal_bytes, LEAST_WAL)
            .map(|bytes| format!("wrote {} of WAL", words::bytes(bytes)));
        Vec::from_iter(pages.into_iter().chain(wal))
    };
    let sides = Vec::from_iter(all_sides(header).filter(|side| !signs(*side).is_empty()));
    if sides.is_empty() || !case.case.workload.only_queries() {
        return Vec::new();
    }
    let each =
        sides.iter().map(|side| format!("{} on {}", signs(*side).join(" and "), names(header, &[*side])));
    let cure = match (case.case.workload.in_sequence, header.experiment.no_settle) {
        (true, _) => "To measure reading alone, put a VACUUM job before this step.",
        (_, true) => "To measure reading alone, end the setup with VACUUM, or leave out --no-settle.",
        _ => "To measure reading alone, VACUUM after whatever wrote them.",
    };
    let message = format!(
        "The workload only reads, but in one round it {}. The first reader of freshly written rows sets their hint bits \
         and prunes their pages, so it starts slowly. {cure}",
        Vec::from_iter(each).join("; ")
    );
    vec![(sides, message)]
}
