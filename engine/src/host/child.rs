//! Child processes that cannot outlive us, even when we are killed outright.

use super::interrupt;
use crate::host::interrupt::living;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{self, SigHandler, Signal};
use nix::sys::time::TimeValLike;
use nix::unistd::{Pid, getpid, getppid};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

/// A postmaster gives its own children five seconds before it kills them.
const GRACE: Duration = Duration::from_secs(10);

pub struct Child {
    process: std::process::Child,
    ending: Signal,
}

impl Child {
    /// The kernel sends `ending` when the calling *thread* exits; so do `Drop` and Ctrl-C.
    pub fn spawn(command: &mut Command, ending: Signal) -> io::Result<Self> {
        let parent = getpid();
        // The terminal's Ctrl-C must reach us alone, so that we decide how things end.
        command.process_group(0);
        // SAFETY: the closure makes only async-signal-safe system calls, and does not allocate.
        unsafe {
            command.pre_exec(move || {
                // A shell starts background jobs with SIGQUIT ignored.
                signal::signal(Signal::SIGQUIT, SigHandler::SigDfl)?;
                // This comes after the change of user, which would clear it.
                nix::sys::prctl::set_pdeathsig(ending)?;
                match getppid() == parent {
                    true => Ok(()),
                    false => Err(io::ErrorKind::Interrupted.into()),
                }
            });
        }
        let mut living = living();
        interrupt::check().map_err(io::Error::other)?;
        let child = Child { process: command.spawn()?, ending };
        living.push((child.pid(), ending));
        Ok(child)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32)
    }

    pub fn signal(&mut self, signal: Signal) {
        if matches!(self.exit_status(), Ok(None)) {
            let _ = signal::kill(self.pid(), signal);
        }
    }

    /// None while it runs.
    pub fn exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        let mut living = living();
        let status = self.process.try_wait()?;
        if status.is_some() {
            living.retain(|(pid, _)| *pid != self.pid());
        }
        Ok(status)
    }

    /// None if it still runs after `limit`.
    pub fn wait_for(&mut self, limit: Duration) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        loop {
            let status = self.exit_status()?;
            if status.is_some() || start.elapsed() >= limit {
                return Ok(status);
            }
            pause_since(start);
        }
    }

    pub fn succeeds(mut self) -> io::Result<bool> {
        Ok(self.wait_for(Duration::MAX)?.is_some_and(|status| status.success()))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        for signal in [self.ending, Signal::SIGKILL] {
            self.signal(signal);
            let _ = self.wait_for(GRACE);
        }
    }
}

/// What a brief command prints, or its complaint.
pub fn output_of(command: &mut Command) -> Result<String, String> {
    let done = command.output().map_err(|error| error.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match done.status.success() {
        true => Ok(text(&done.stdout)),
        false => Err(text(&done.stderr)),
    }
}

/// Of all the children that we have waited for.
pub fn cpu_of_ended() -> io::Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().unsigned_abs()))
}

/// Sleeps between two polls: briefly at first, because restarts count against the budget.
pub fn pause_since(start: Instant) {
    let pause = start.elapsed() / 20;
    std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(50)));
}
