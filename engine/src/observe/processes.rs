//! A server's processes, and the CPU time that they have used, those that have exited too.

use anyhow::{Context, Result};
use nix::time::ClockId;
use nix::unistd::Pid;
use procfs::process::{Process, Stat};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub page_faults: u64,
}

/// The postmaster and its children.
pub fn of_server(postmaster: Pid) -> Result<Vec<Pid>> {
    let children =
        Process::new(postmaster.as_raw()).and_then(|process| process.task_main_thread()?.children());
    let children = children.context("cannot list the server's processes")?;
    Ok(children.into_iter().map(|pid| Pid::from_raw(pid as i32)).chain([postmaster]).collect())
}

/// Someone else's backends, by the ids that their server gave, which in a container are not ours. None unless all
/// can be seen from here. A backend of another container that has the same id is taken along.
pub fn find_backends(ids: &[i32]) -> Option<Vec<Pid>> {
    let wanted = BTreeSet::from_iter(ids.iter().copied());
    let identify = |process: Process| {
        let status = process.status().ok().filter(|it| ["postgres", "postmaster"].contains(&&*it.name))?;
        let id = status.nspid.and_then(|ids| ids.last().copied()).unwrap_or(process.pid);
        wanted.contains(&id).then_some((id, Pid::from_raw(process.pid)))
    };
    let (found, pids): (BTreeSet<i32>, Vec<Pid>) =
        procfs::process::all_processes().ok()?.flatten().filter_map(identify).unzip();
    (found == wanted && !pids.is_empty()).then_some(pids)
}

/// A process that exits moves its usage to the postmaster, so sums over these only grow.
pub fn read_each<T>(postmaster: Pid, read: impl Fn(Pid) -> Option<T>) -> Result<BTreeMap<Pid, T>> {
    let mut all = BTreeMap::new();
    // One that exits while we read could be counted twice or not at all, so read again.
    for _ in 0..10 {
        let before = of_server(postmaster)?;
        all = before.iter().filter_map(|pid| Some((*pid, read(*pid)?))).collect();
        let after = BTreeSet::from_iter(of_server(postmaster)?);
        if before.iter().all(|pid| after.contains(pid)) {
            break;
        }
    }
    Ok(all)
}

/// As ps shows it. None if it is gone.
pub fn state(pid: Pid) -> Option<char> {
    // Asked for each process after each turn, for which parsing the whole line is too slow.
    let mut start = [0; 64];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut start).ok()?;
    let after_name = start[..length].iter().rposition(|byte| *byte == b')')?;
    start.get(after_name + 2).map(|byte| char::from(*byte))
}

/// The scheduler's own count in nanoseconds, over all of a process's threads.
pub fn own_cpu(pid: Pid) -> Option<Duration> {
    Some(ClockId::pid_cpu_clock_id(pid).ok()?.now().ok()?.into())
}

/// The kernel sums them exactly, and rounds only the total to ticks.
pub fn cpu_of_exited_children(stat: &Stat) -> Duration {
    Duration::from_secs_f64((stat.cutime + stat.cstime).max(0) as f64 / procfs::ticks_per_second() as f64)
}

impl Usage {
    pub fn of_server(postmaster: Pid) -> Result<Self> {
        Ok(Usage::sum(read_each(postmaster, Usage::of_process)?.into_values()))
    }

    /// Processes that are gone count for nothing.
    pub fn of_processes(pids: impl IntoIterator<Item = Pid>) -> Self {
        Usage::sum(pids.into_iter().filter_map(Usage::of_process))
    }

    fn sum(parts: impl Iterator<Item = Usage>) -> Self {
        parts.fold(Usage::default(), |sum, usage| Usage {
            cpu: sum.cpu + usage.cpu,
            page_faults: sum.page_faults + usage.page_faults,
        })
    }

    fn of_process(pid: Pid) -> Option<Self> {
        Usage::from_stat(&Process::new(pid.as_raw()).ok()?.stat().ok()?)
    }

    pub(super) fn from_stat(stat: &Stat) -> Option<Self> {
        Some(Usage {
            cpu: own_cpu(Pid::from_raw(stat.pid))? + cpu_of_exited_children(stat),
            page_faults: stat.minflt + stat.majflt + stat.cminflt + stat.cmajflt,
        })
    }

    pub fn since(self, earlier: Usage) -> Usage {
        Usage {
            cpu: self.cpu.saturating_sub(earlier.cpu),
            page_faults: self.page_faults.saturating_sub(earlier.page_faults),
        }
    }
}
