//! A VACUUM left dead index entries behind, which scans then have to step over.

use super::sides::{Found, group_by, names};
use crate::analysis::case::JudgedCase;
use crate::store::{Header, Leftover, Vacuumer};
use crate::words;

/// About one page of an index.
const FEWEST_ENTRIES: u64 = 300;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let largest = |side: usize| {
        let while_measuring = case.record.totals(side).flat_map(|totals| &totals.evidence.leftovers);
        let of_setup =
            case.record.examinations.get(side).into_iter().flat_map(|examination| &examination.leftovers);
        // Of equals the last is taken, and what the setup left is found again after a workload's VACUUM.
        while_measuring
            .chain(of_setup)
            .filter(|left| left.entries >= FEWEST_ENTRIES)
            .max_by_key(|left| left.entries)
    };
    let describe = |(Leftover { table, entries, by }, sides): (&Leftover, Vec<usize>)| {
        let (who, cure) = match by {
            Vacuumer::Setup => {
                ("the setup's VACUUM", "Write VACUUM (INDEX_CLEANUP ON), or leave out --no-settle.")
            }
            Vacuumer::Workload => {
                ("the workload's VACUUM", "Write VACUUM (INDEX_CLEANUP ON) to compare the same work.")
            }
            Vacuumer::Settling => {
                ("the VACUUM before the query steps", "--index-cleanup on compares the same work.")
            }
            Vacuumer::Autovacuum => {
                ("autovacuum", "Give the table WITH (vacuum_index_cleanup = on) to compare the same work.")
            }
        };
        let message = format!(
            "On {}, {who} skipped the indexes of {} and left {} dead entries in each, which scans have to step over. \
             From 14, it does so by itself when under 2 % of a table's pages hold dead rows. {cure}",
            names(header, &sides),
            words::printable(table),
            words::figure(*entries as f64)
        );
        (sides, message)
    };
    group_by(header, largest).into_iter().map(describe).collect()
}
