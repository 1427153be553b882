//! What a server's processes took from the machine between two moments.

use super::processes::{self, Usage};
use anyhow::Result;
use nix::unistd::Pid;
use procfs::process::Process;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// It is part of the store's format.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub cpu_seconds: f64,
    /// The kernel tells these two apart only by sampling, so they give a proportion and no amount.
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub page_faults: u64,
    /// None if much of the work was done by processes that have exited, whose counts are lost.
    pub context_switches: Option<u64>,
    /// From a device. None if the kernel does not let us see it, as for what is written.
    pub read_bytes: Option<u64>,
    /// Bound for a device, at the moment when the page cache took it.
    pub write_bytes: Option<u64>,
    /// Private to the processes, at the later moment. Shared buffers are not in it.
    pub memory_bytes: u64,
}

#[derive(Clone, Copy, Default)]
struct Counts {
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
pub struct Census(BTreeMap<Pid, Counts>);

impl Census {
    /// `ours` is the backend that we watch the server through, which is left out.
    pub fn take(postmaster: Pid, ours: Pid) -> Result<Self> {
        let mut all = processes::read_each(postmaster, count)?;
        all.remove(&ours);
        Ok(Census(all))
    }

    pub fn since(&self, earlier: &Census) -> Resources {
        let growth = |part: fn(&Counts) -> u64| {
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

fn count(pid: Pid) -> Option<Counts> {
    let process = Process::new(pid.as_raw()).ok()?;
    let (stat, status) = (process.stat().ok()?, process.status().ok()?);
    let switches = status.voluntary_ctxt_switches.into_iter().chain(status.nonvoluntary_ctxt_switches);
    let written = |io: &procfs::process::Io| io.write_bytes as i64 - io.cancelled_write_bytes as i64;
    Some(Counts {
        usage: Usage::from_stat(&stat)?,
        of_exited: processes::cpu_of_exited_children(&stat),
        user_ticks: stat.utime + stat.cutime.max(0) as u64,
        system_ticks: stat.stime + stat.cstime.max(0) as u64,
        context_switches: switches.sum(),
        memory_bytes: status.rssanon.unwrap_or(0) << 10,
        io: process.io().ok().map(|io| [io.read_bytes as i64, written(&io), io.wchar as i64]),
    })
}

impl Resources {
    /// The part of the CPU time that was spent in the kernel.
    pub fn system_seconds(&self) -> f64 {
        self.cpu_seconds * self.system_ticks as f64 / (self.user_ticks + self.system_ticks).max(1) as f64
    }

    pub fn followed_by(self, later: Resources) -> Resources {
        let both = |a: Option<u64>, b: Option<u64>| Some(a? + b?);
        Resources {
            cpu_seconds: self.cpu_seconds + later.cpu_seconds,
            user_ticks: self.user_ticks + later.user_ticks,
            system_ticks: self.system_ticks + later.system_ticks,
            page_faults: self.page_faults + later.page_faults,
            context_switches: both(self.context_switches, later.context_switches),
            read_bytes: both(self.read_bytes, later.read_bytes),
            write_bytes: both(self.write_bytes, later.write_bytes),
            memory_bytes: self.memory_bytes.max(later.memory_bytes),
        }
    }
}
