//! The memory of a server's processes. What they share is kept apart, since buffers fill up harmlessly.

use super::processes;
use crate::store::Memory;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// Its private and its shared bytes. None once it has exited.
fn of_process(pid: Pid) -> Option<(u64, u64)> {
    let status = Process::new(pid.as_raw()).ok()?.status().ok()?;
    Some(((status.rssanon? + status.vmswap.unwrap_or(0)) << 10, status.rssshmem? << 10))
}

impl Memory {
    /// Also returns each backend's private bytes. None if one of them is gone.
    pub fn read(postmaster: Pid, backends: &[Pid]) -> Option<(Self, Vec<u64>)> {
        let (each, shared): (Vec<u64>, Vec<u64>) =
            backends.iter().map(|pid| of_process(*pid)).collect::<Option<_>>()?;
        let ours = std::collections::BTreeSet::from_iter(backends);
        let others = processes::of_server(postmaster).ok()?.into_iter().filter(|pid| !ours.contains(pid));
        let private = each.iter().sum();
        let memory = Memory {
            private,
            peak: private,
            others: others.filter_map(of_process).map(|(private, _)| private).sum(),
            shared: shared.into_iter().max().unwrap_or(0),
        };
        Some((memory, each))
    }
}

/// Ends the server if its private memory passes `limit` during `work`. It must be ours, and outlive this.
pub fn within_limit<T>(postmaster: Pid, limit: Option<u64>, work: impl FnOnce() -> T) -> T {
    let Some(limit) = limit else { return work() };
    let (running, has_ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while has_ended.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                if Memory::read(postmaster, &[]).is_some_and(|(memory, _)| memory.of_the_server() > limit) {
                    // It fails only if the server is gone already.
                    let _ = kill(postmaster, Signal::SIGQUIT);
                    return;
                }
            }
        });
        let outcome = work();
        drop(running);
        outcome
    })
}
