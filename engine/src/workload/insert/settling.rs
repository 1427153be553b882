//! Between l.i2 and qr100: VACUUM, a checkpoint, and a wait. No step is billed for it.

use super::sql::InsertTable;
use crate::experiment::insert_benchmark::{IndexCleanup, InsertBenchmark};
use crate::host::{interrupt, threads};
use crate::measure::{ManagedServer, RunningSide};
use crate::observe::vacuum;
use crate::store::{Leftover, Vacuumer};
use anyhow::Result;
use std::time::Instant;

/// Returns what the VACUUM left in the indexes.
pub fn run(
    side: &mut RunningSide,
    benchmark: InsertBenchmark,
    tables: &[InsertTable],
) -> Result<Vec<Leftover>> {
    let (until, mut target) = (Instant::now() + benchmark.settle_time, side.target()?);
    let cleans = benchmark.index_cleanup == IndexCleanup::On && side.version().can_skip_index_cleanup();
    let option = if cleans { ", INDEX_CLEANUP ON" } else { "" };
    // Its report is read in English. Only a superuser may ask for that.
    let is_superuser = side.server.is_some() && side.case.experiment.role.is_none();
    target.settings.extend(is_superuser.then(|| ("lc_messages".to_owned(), "C".to_owned())));
    let vacuum = |table: &InsertTable| {
        let report = target
            .connect_and_watch()?
            .notices(&format!("VACUUM (VERBOSE, ANALYZE{option}) {}", table.path))?;
        let entries = vacuum::bypassed(&report.join("\n"))?;
        anyhow::Ok(entries.map(|entries| Leftover {
            table: table.name.clone(),
            entries,
            by: Vacuumer::Settling,
        }))
    };
    let leftovers = threads::map(tables, vacuum).into_iter().collect::<Result<Vec<_>>>();
    let leftovers = side.explained(leftovers)?;
    // Someone else's server keeps its own schedule of checkpoints.
    side.observe(ManagedServer::checkpoint)?;
    interrupt::sleep_until(until)?;
    side.observe(ManagedServer::take_activity)?;
    Ok(leftovers.into_iter().flatten().collect())
}
