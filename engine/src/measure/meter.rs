//! What is read before and after a measurement: a server's counters, and the machine's other load.

use super::managed_server::ManagedServer;
use super::running_side::RunningSide;
use super::sampling::{SampleTarget, Samples, SharedConnection};
use crate::experiment::Placement;
use crate::host::clock::SideClock;
use crate::host::cpus::Cpus;
use crate::observe::counters::{Upkeep, Writes};
use crate::observe::machine_load::CpuTimes;
use crate::observe::processes::{self, Usage};
use crate::observe::resources::Census;
use crate::store::{Conditions, Evidence, Totals, UpkeepRecord};
use anyhow::Result;
use nix::unistd::Pid;

/// A server's counters just before it is measured.
pub struct Counters {
    census: Option<Census>,
    writes: Option<Writes>,
    /// The postmaster, and our own backend.
    processes: Option<(Pid, Pid)>,
    sampling: Option<SharedConnection>,
    clock: SideClock,
    /// The clients', if they stay connected. Those of an existing server may be another machine's.
    backends: Vec<Pid>,
    /// Those of an existing server that are on this machine, and what they have used.
    local_backends: Option<(Vec<Pid>, Usage)>,
}

impl Counters {
    pub fn read(side: &mut RunningSide, backends: &[i32]) -> Result<Self> {
        // A job is never client-bound, and this is read for each of its runs.
        let is_needed =
            side.server.is_none() && (side.case.needs.has_clients || !side.case.needs.ends_by_itself);
        let local = is_needed.then(|| processes::find_backends(backends)).flatten();
        Ok(Counters {
            local_backends: local.map(|pids| (pids.clone(), Usage::of_processes(pids))),
            sampling: side.sampling_session(backends),
            clock: side.clock.clone(),
            processes: side.server.as_ref().map(|server| (server.server.pid(), server.backend)),
            backends: backends.iter().copied().map(Pid::from_raw).collect(),
            writes: side.writes()?,
            census: side.observe(ManagedServer::census)?,
        })
    }

    /// Resources over time mean something only if the side runs `unbroken`.
    pub fn sample_target(&self, unbroken: bool) -> Option<SampleTarget<'_>> {
        let processes = self.processes.zip(self.census.as_ref()).filter(|_| unbroken);
        let processes = processes.map(|((postmaster, ours), start)| (postmaster, ours, start));
        Some(SampleTarget { session: self.sampling.clone()?, clock: self.clock.clone(), processes })
    }

    pub fn usage_since(self, side: &mut RunningSide, samples: Samples) -> Result<ServerUsage> {
        let (census, writes) = (side.observe(ManagedServer::census)?, side.writes()?);
        let census = self.census.as_ref().zip(census.as_ref());
        let resources = census.map(|(before, after)| after.since(before));
        let written = self.writes.zip(writes).map(|(before, after)| after.since(before));
        Ok(ServerUsage(Totals {
            server_cpu_seconds: resources.map(|used| used.cpu_seconds),
            local_backends_cpu_seconds: (self.local_backends)
                .map(|(pids, before)| Usage::of_processes(pids).since(before).cpu.as_secs_f64()),
            wal_bytes: written.map(|written| written.wal_bytes),
            evidence: Evidence {
                resources,
                backend_cpu_seconds: census
                    .and_then(|(before, after)| after.cpu_seconds_of(&self.backends, before)),
                transactions: written.map(|written| written.transactions),
                waits: samples.waits,
                course: samples.course,
                ..Evidence::default()
            },
            ..Totals::default()
        }))
    }
}

/// The server's part of a measurement.
pub struct ServerUsage(Totals);

impl ServerUsage {
    /// `totals` are what the workload counted, and its own figure for its backends stands.
    pub fn add_to(self, totals: &mut Totals) {
        let Totals { server_cpu_seconds, local_backends_cpu_seconds, wal_bytes, evidence, .. } = self.0;
        let backend_cpu_seconds = totals.evidence.backend_cpu_seconds.or(evidence.backend_cpu_seconds);
        let evidence = Evidence { backend_cpu_seconds, ends: totals.evidence.ends, ..evidence };
        *totals = Totals {
            server_cpu_seconds,
            local_backends_cpu_seconds,
            wal_bytes,
            evidence,
            ..std::mem::take(totals)
        };
    }
}

/// What was met since `before`, and what is left to do.
pub fn upkeep_since(before: Option<Upkeep>, side: &mut RunningSide) -> Result<Option<UpkeepRecord>> {
    let Some(before) = before else { return Ok(None) };
    Ok(side.upkeep()?.map(|after| UpkeepRecord {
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
        let before = CpuTimes::take(&self.0)?;
        let outcome = work()?;
        let spent = CpuTimes::take(&self.0)?.since(&before);
        conditions.cpu_capacity += spent.capacity.as_secs_f64();
        conditions.cpu_stolen += spent.stolen.as_secs_f64();
        conditions.cpu_of_others += spent.busy.as_secs_f64();
        Ok(outcome)
    }
}
