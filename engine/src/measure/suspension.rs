//! Stops and continues a side: its server's processes, and its clock.
//!
//! The postmaster is never stopped. It only waits, and if we are killed, it must be able to end the others.

use super::running::BusySide;
use crate::host::clock::{SideClock, SideTime};
use crate::host::{child, interrupt, threads};
use crate::observe::processes;
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// A process that takes longer to stop is working in the kernel, and not just waiting for a CPU.
const PROMPTLY: Duration = Duration::from_micros(300);
/// Sleeping would bill a flush for more than it took.
const LONGEST_SPIN: Duration = Duration::from_millis(3);
/// The state of a process that waits for a device, or for a lock of the kernel's.
const IN_THE_KERNEL: char = 'D';
const ASLEEP: char = 'S';

/// Dropping it lets the side run.
pub struct Suspension {
    postmaster: Pid,
    /// The clients'.
    backends: BTreeSet<Pid>,
    clock: SideClock,
    /// In the order in which they were stopped.
    stopped: Vec<Pid>,
    spares_sleepers: bool,
    /// What stopping and continuing has cost our own thread.
    pub cpu: Duration,
}

impl Suspension {
    /// The side still runs.
    pub fn of(BusySide { running, side }: &BusySide, spares_sleepers: bool) -> Result<Self> {
        Ok(Suspension {
            postmaster: side.server.as_ref().context("only our own servers are suspended")?.server.pid(),
            backends: side.pids(running.backends()).into_iter().collect(),
            clock: side.clock.clone(),
            stopped: Vec::new(),
            spares_sleepers,
            cpu: Duration::ZERO,
        })
    }

    /// The newest first, which are the clients' backends. None if the server has died, as its clients will find.
    fn children(&self) -> impl Iterator<Item = Pid> + use<> {
        let postmaster = self.postmaster;
        processes::of_server(postmaster)
            .unwrap_or_default()
            .into_iter()
            .rev()
            .filter(move |pid| *pid != postmaster)
    }

    /// Whether a process such as the checkpointer is amid a flush, beside which the clients should go on.
    pub fn is_flushing_in_the_background(&self) -> bool {
        self.children()
            .any(|pid| !self.backends.contains(&pid) && processes::state(pid) == Some(IN_THE_KERNEL))
    }

    /// A read or flush that is under way cannot be stopped, and must not be done in another side's time. So the clock
    /// runs until it has ended. Returns how long that took.
    pub fn suspend(&mut self) -> Result<Duration> {
        let cpu_before = threads::own_cpu();
        let ((mut pending, signalled), began) = (self.stop_the_rest(), Instant::now());
        let (mut end, mut slow_after) = (signalled, None);
        while !pending.is_empty() {
            let (is_slow, mut was_working) = (slow_after.is_some_and(|time| Instant::now() > time), false);
            pending.retain(|pid| {
                let state = processes::state(*pid);
                let is_pending = !matches!(state, None | Some('T' | 't' | 'Z' | 'X'));
                was_working |= state == Some(IN_THE_KERNEL) || (is_pending && is_slow);
                is_pending
            });
            slow_after.get_or_insert(Instant::now() + PROMPTLY);
            end = if was_working { self.clock.now() } else { end };
            if pending.is_empty() {
                // One of them may have asked for a worker.
                while processes::state(self.postmaster) == Some('R') && began.elapsed() < LONGEST_SPIN {
                    std::thread::yield_now();
                }
                pending = self.stop_the_rest().0;
            } else if began.elapsed() < LONGEST_SPIN {
                std::thread::yield_now();
            } else {
                interrupt::check()?;
                // A debugger, or the postmaster as it ends them, may have let them go on.
                pending.iter().for_each(|pid| signal(*pid, Signal::SIGSTOP));
                child::pause_since(began);
            }
        }
        self.clock.stop_at(end);
        self.cpu += threads::own_cpu() - cpu_before;
        Ok(end - signalled)
    }

    /// Also returns when the last was signalled.
    fn stop_the_rest(&mut self) -> (Vec<Pid>, SideTime) {
        let (known, mut last) = (BTreeSet::from_iter(self.stopped.iter().copied()), self.clock.now());
        // Neither its client nor its clock will wake it.
        let is_spared = |pid: &Pid| self.spares_sleepers && processes::state(*pid) == Some(ASLEEP);
        let mut rest = Vec::new();
        for pid in self.children().filter(|pid| !known.contains(pid) && !is_spared(pid)) {
            signal(pid, Signal::SIGSTOP);
            rest.push(pid);
            last = self.clock.now();
        }
        self.stopped.extend(&rest);
        (rest, last)
    }

    pub fn resume(&mut self) {
        let cpu_before = threads::own_cpu();
        self.clock.resume();
        self.stopped.drain(..).for_each(|pid| signal(pid, Signal::SIGCONT));
        self.cpu += threads::own_cpu() - cpu_before;
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        self.resume();
    }
}

/// With the programs that it has started, unless it is too young to lead a group. It may have exited.
fn signal(process: Pid, signal: Signal) {
    let _ = killpg(process, signal).or_else(|_| kill(process, signal));
}
