//! Between l.i2 and qr100: VACUUM, a checkpoint, and a wait. No step is billed for it.

use crate::driver::insert_benchmark::Table;
use crate::experiment::insert_benchmark::{Benchmark, IndexCleanup};
use crate::host::{interrupt, threads};
use crate::lab::site::Site;
use crate::lab::tenure::Tenure;
use crate::observe::vacuum::{self, Leftover, Vacuumer};
use anyhow::Result;
use std::time::Instant;

/// Returns what the VACUUM left in the indexes.
pub fn run(site: &mut Site, benchmark: Benchmark, tables: &[Table]) -> Result<Vec<Leftover>> {
    let (until, mut target) = (Instant::now() + benchmark.settle_time, site.target()?);
    let cleans = benchmark.index_cleanup == IndexCleanup::On && site.version().can_skip_index_cleanup();
    let option = if cleans { ", INDEX_CLEANUP ON" } else { "" };
    // Its report is read in English. Only a superuser may ask for that.
    let is_superuser = site.tenure.is_some() && site.trial.experiment.role.is_none();
    target.settings.extend(is_superuser.then(|| ("lc_messages".to_owned(), "C".to_owned())));
    let vacuum = |table: &Table| {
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
    let leftovers = std::thread::scope(|scope| {
        let threads = Vec::from_iter(tables.iter().map(|table| scope.spawn(|| vacuum(table))));
        threads.into_iter().map(threads::join).collect::<Result<Vec<_>>>()
    });
    let leftovers = site.explained(leftovers)?;
    // Someone else's server keeps its own schedule of checkpoints.
    site.observe(Tenure::checkpoint)?;
    interrupt::sleep_until(until)?;
    site.observe(Tenure::take_activity)?;
    Ok(leftovers.into_iter().flatten().collect())
}
