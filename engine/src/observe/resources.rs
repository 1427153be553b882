//! What a server's processes took from the machine between two moments.

use super::processes::{self, Usage};
use crate::store::Resources;
use anyhow::Result;
use nix::unistd::Pid;
use procfs::process::Process;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Copy, Default)]
struct ProcessCounts {
    usage: Usage,
    of_exited: Duration,
    user_ticks: u64,
    system_ticks: u64,
    context_switches: u64,
    memory_bytes: u64,
    /// Read from a device, dirtied in the page cache and not deleted in time, and passed to write().
    io: Option<[i64; 3]>,
}

/// Each process's counts, which include those of its exited children.
pub struct Census(BTreeMap<Pid, ProcessCounts>);

impl Census {
    /// `ours` is the backend that we watch the server through, which is left out.
    pub fn take(postmaster: Pid, ours: Pid) -> Result<Self> {
        let mut all = processes::read_each(postmaster, count)?;
        all.remove(&ours);
        Ok(Census(all))
    }

    pub fn since(&self, earlier: &Census) -> Resources {
        let growth = |part: fn(&ProcessCounts) -> u64| {
            self.0.values().map(part).sum::<u64>().saturating_sub(earlier.0.values().map(part).sum())
        };
        let io = |way: usize| {
            let sum =
                |census: &Census| census.0.values().map(|counts| Some(counts.io?[way])).sum::<Option<i64>>();
            Some((sum(self)? - sum(earlier)?).max(0) as u64)
        };
        let switches = self.0.iter().map(|(pid, counts)| {
            counts.context_switches.saturating_sub(earlier.0.get(pid).map_or(0, |then| then.context_switches))
        });
        let cpu = growth(|counts| counts.usage.cpu.as_nanos() as u64);
        let mostly_alive = growth(|counts| counts.of_exited.as_nanos() as u64) <= cpu / 10;
        Resources {
            cpu_seconds: cpu as f64 / 1e9,
            user_ticks: growth(|counts| counts.user_ticks),
            system_ticks: growth(|counts| counts.system_ticks),
            page_faults: growth(|counts| counts.usage.page_faults),
            context_switches: mostly_alive.then(|| switches.sum()),
            read_bytes: io(0),
            // The kernel counts a whole folio, of up to 2 MB, however little of it was changed.
            write_bytes: io(1).min(io(2)),
            memory_bytes: self.0.values().map(|counts| counts.memory_bytes).sum(),
        }
    }

    /// None unless all of them were there at both moments.
    pub fn cpu_seconds_of(&self, pids: &[Pid], earlier: &Census) -> Option<f64> {
        let cpu = |pid| Some(self.0.get(pid)?.usage.since(earlier.0.get(pid)?.usage).cpu.as_secs_f64());
        pids.iter().map(cpu).sum::<Option<f64>>().filter(|_| !pids.is_empty())
    }
}

fn count(pid: Pid) -> Option<ProcessCounts> {
    let process = Process::new(pid.as_raw()).ok()?;
    let (stat, status) = (process.stat().ok()?, process.status().ok()?);
    let switches = status.voluntary_ctxt_switches.into_iter().chain(status.nonvoluntary_ctxt_switches);
    let written = |io: &procfs::process::Io| io.write_bytes as i64 - io.cancelled_write_bytes as i64;
    Some(ProcessCounts {
        usage: Usage::from_stat(&stat)?,
        of_exited: processes::cpu_of_exited_children(&stat),
        user_ticks: stat.utime + stat.cutime.max(0) as u64,
        system_ticks: stat.stime + stat.cstime.max(0) as u64,
        context_switches: switches.sum(),
        memory_bytes: status.rssanon.unwrap_or(0) << 10,
        io: process.io().ok().map(|io| [io.read_bytes as i64, written(&io), io.wchar as i64]),
    })
}
