//! What is read before and after a measurement: a server's counters, and the machine's other load.

use super::site::Site;
use super::tenure::Tenure;
use super::watch::{Lookout, Shared, Sightings};
use crate::experiment::Placement;
use crate::host::cpus::Cpus;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::machine_load::Reading;
use crate::observe::processes::{self, Usage};
use crate::observe::resources::Census;
use crate::store::{Conditions, Evidence, Totals, UpkeepRecord};
use anyhow::Result;
use nix::unistd::Pid;

/// A server's counters just before it is measured.
pub struct Mark {
    census: Option<Census>,
    writes: Option<Writes>,
    /// The postmaster, and our own backend.
    processes: Option<(Pid, Pid)>,
    watching: Option<Shared>,
    /// The clients', if they stay connected. Those of an existing server may be another machine's.
    backends: Vec<Pid>,
    /// Those of an existing server that are on this machine, and what they have used.
    local_backends: Option<(Vec<Pid>, Usage)>,
}

impl Mark {
    pub fn take(site: &mut Site, backends: &[i32]) -> Result<Self> {
        // A job is never client-bound, and is marked for each of its runs.
        let is_needed = site.tenure.is_none() && site.trial.workload.job.is_none();
        let local = is_needed.then(|| processes::find_backends(backends)).flatten();
        Ok(Mark {
            local_backends: local.map(|pids| (pids.clone(), Usage::of_processes(pids))),
            watching: site.watching_session(backends),
            processes: site.tenure.as_ref().map(|tenure| (tenure.server.pid(), tenure.backend)),
            backends: backends.iter().copied().map(Pid::from_raw).collect(),
            writes: site.writes()?,
            census: site.observe(Tenure::census)?,
        })
    }

    /// Resources over time mean something only if the side runs `unbroken`.
    pub fn lookout(&self, unbroken: bool) -> Option<Lookout<'_>> {
        let processes = self.processes.zip(self.census.as_ref()).filter(|_| unbroken);
        let processes = processes.map(|((postmaster, ours), start)| (postmaster, ours, start));
        Some(Lookout { session: self.watching.clone()?, processes })
    }

    /// Adds the server's part to what the driver counted since.
    pub fn complete(self, site: &mut Site, totals: Totals, sightings: Sightings) -> Result<Totals> {
        let (census, writes) = (site.observe(Tenure::census)?, site.writes()?);
        let census = self.census.as_ref().zip(census.as_ref());
        let resources = census.map(|(before, after)| after.since(before));
        let written = self.writes.zip(writes).map(|(before, after)| after.since(before));
        Ok(Totals {
            server_cpu_seconds: resources.map(|used| used.cpu_seconds),
            local_backends_cpu_seconds: (self.local_backends)
                .map(|(pids, before)| Usage::of_processes(pids).since(before).cpu.as_secs_f64()),
            wal_bytes: written.map(|written| written.wal_bytes),
            evidence: Evidence {
                resources,
                backend_cpu_seconds: census
                    .and_then(|(before, after)| after.cpu_seconds_of(&self.backends, before)),
                transactions: written.map(|written| written.transactions),
                waits: sightings.waits,
                course: sightings.course,
                ..totals.evidence
            },
            ..totals
        })
    }
}

/// What was met since `before`, and what is left to do.
pub fn upkeep_since(before: Option<Upkeep>, site: &mut Site) -> Result<Option<UpkeepRecord>> {
    let Some(before) = before else { return Ok(None) };
    Ok(site.upkeep()?.map(|after| UpkeepRecord {
        checkpoints: after.checkpoints.saturating_sub(before.checkpoints),
        autovacuums: after.autovacuums.saturating_sub(before.autovacuums),
        dead_rows_left: after.dead_rows,
        wal_bytes_left: after.wal_since_checkpoint,
    }))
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
