//! What is read before and after a measurement: a server's counters, and the machine's other load.

use super::site::Site;
use crate::experiment::Placement;
use crate::host::cpus::Cpus;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::machine_load::Reading;
use crate::observe::processes::Usage;
use crate::store::{Conditions, Totals, UpkeepRecord};
use anyhow::Result;

/// A server's counters just before it is measured.
pub struct Mark {
    usage: Option<Usage>,
    writes: Option<Writes>,
    upkeep: Option<Upkeep>,
}

impl Mark {
    /// Our own queries come before this reading of CPU, and after the next.
    pub fn take(site: &mut Site, with_upkeep: bool) -> Result<Self> {
        let upkeep = if with_upkeep { site.upkeep()? } else { None };
        let writes = site.writes()?;
        Ok(Mark { usage: site.usage()?, writes, upkeep })
    }

    /// Adds the server's part to what the driver counted since.
    pub fn complete(self, site: &mut Site, totals: Totals) -> Result<Totals> {
        let (usage, writes) = (site.usage()?, site.writes()?);
        let upkeep = if self.upkeep.is_some() { site.upkeep()? } else { None };
        Ok(Totals {
            server_cpu_seconds: self
                .usage
                .zip(usage)
                .map(|(before, after)| after.since(before).cpu.as_secs_f64()),
            wal_bytes: self.writes.zip(writes).map(|(before, after)| after.since(before).wal_bytes),
            upkeep: self.upkeep.zip(upkeep).map(|(before, after)| UpkeepRecord {
                checkpoints: after.checkpoints.saturating_sub(before.checkpoints),
                autovacuums: after.autovacuums.saturating_sub(before.autovacuums),
                dead_rows_left: after.dead_rows,
                wal_bytes_left: after.wal_since_checkpoint,
            }),
            ..totals
        })
    }
}

/// The CPUs that a case may use.
pub struct MachineMeter(Cpus);

impl MachineMeter {
    /// To be called before the thread is confined.
    pub fn new(placement: &Placement) -> Result<Self> {
        Ok(MachineMeter(match placement {
            Placement::Pinned { servers, driver } => servers.and(driver),
            _ => Cpus::allowed()?,
        }))
    }

    /// Until the round is finished, all that kept the CPUs busy counts as others'.
    pub fn during<T>(&self, conditions: &mut Conditions, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = Reading::take(&self.0)?;
        let outcome = work()?;
        let spent = Reading::take(&self.0)?.since(&before);
        conditions.cpu_capacity += spent.capacity.as_secs_f64();
        conditions.cpu_stolen += spent.stolen.as_secs_f64();
        conditions.cpu_of_others += spent.busy.as_secs_f64();
        Ok(outcome)
    }
}
