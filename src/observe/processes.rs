//! What a server's processes have used, those that have exited too.

use anyhow::{Context, Result};
use nix::time::ClockId;
use nix::unistd::Pid;
use procfs::process::Process;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub page_faults: u64,
}

impl Usage {
    /// A process that exits moves its usage to the postmaster, so the sum only grows.
    pub fn of_server(postmaster: Pid) -> Result<Self> {
        let process = Process::new(postmaster.as_raw())?;
        let children = || {
            let task = process.task_main_thread();
            task.and_then(|task| task.children()).context("cannot list the server's processes")
        };
        let mut total = Usage::default();
        // One that exits while we read could be counted twice or not at all, so read again.
        for _ in 0..10 {
            let before = children()?;
            total =
                Usage::of_processes(before.iter().map(|pid| Pid::from_raw(*pid as i32)).chain([postmaster]));
            let after = children()?;
            if before.iter().all(|pid| after.contains(pid)) {
                break;
            }
        }
        Ok(total)
    }

    /// Processes that are gone count for nothing.
    pub fn of_processes(pids: impl IntoIterator<Item = Pid>) -> Self {
        pids.into_iter().filter_map(Usage::of_process).fold(Usage::default(), |sum, usage| Usage {
            cpu: sum.cpu + usage.cpu,
            page_faults: sum.page_faults + usage.page_faults,
        })
    }

    fn of_process(pid: Pid) -> Option<Self> {
        // This clock is the scheduler's own count in nanoseconds, over all of a process's threads.
        let own = ClockId::pid_cpu_clock_id(pid).ok()?.now().ok()?;
        let stat = Process::new(pid.as_raw()).ok()?.stat().ok()?;
        // The kernel sums exited children exactly, and rounds only the total to ticks.
        let exited = (stat.cutime + stat.cstime).max(0) as f64 / procfs::ticks_per_second() as f64;
        Some(Usage {
            cpu: Duration::from(own) + Duration::from_secs_f64(exited),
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
