//! Sets of CPUs, and keeping threads and processes on them.

use super::account::Account;
use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::str::FromStr;
use std::{fmt, io};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Written as in `taskset -c`: "0-3,8".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cpus(BTreeSet<usize>);

impl Cpus {
    /// Those that the calling thread may use.
    pub fn allowed() -> io::Result<Self> {
        Self::allowed_to(THIS_THREAD)
    }

    pub fn allowed_to(pid: Pid) -> io::Result<Self> {
        let set = sched_getaffinity(pid)?;
        Ok(Cpus((0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).collect()))
    }

    /// The one that the scheduler chose for the calling thread, and so most likely a free one.
    pub fn current() -> io::Result<Self> {
        Ok(Cpus([sched_getcpu()?].into()))
    }

    /// The one on which a process ran last.
    pub fn last_used_by(pid: Pid) -> Option<Self> {
        let stat = procfs::process::Process::new(pid.as_raw()).ok()?.stat().ok()?;
        Some(Cpus([stat.processor?.try_into().ok()?].into()))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        self.0.iter().copied()
    }

    pub fn contains(&self, cpu: usize) -> bool {
        self.0.contains(&cpu)
    }

    pub fn and(&self, other: &Cpus) -> Cpus {
        Cpus(&self.0 | &other.0)
    }

    pub fn is_within(&self, other: &Cpus) -> bool {
        self.0.is_subset(&other.0)
    }

    /// Confines the calling thread, and the threads it starts, until the result is dropped.
    pub fn confine_thread(&self) -> io::Result<Confinement> {
        let before = sched_getaffinity(THIS_THREAD)?;
        sched_setaffinity(THIS_THREAD, &self.mask()?)?;
        Ok(Confinement { before })
    }

    pub fn confine_command(&self, command: &mut Command) -> io::Result<()> {
        let mask = self.mask()?;
        // SAFETY: the closure makes one system call, and does not allocate.
        unsafe { command.pre_exec(move || Ok(sched_setaffinity(THIS_THREAD, &mask)?)) };
        Ok(())
    }

    /// Confines a running process that belongs to `owner`.
    pub fn confine_process(&self, pid: Pid, owner: &Account) -> io::Result<()> {
        let mask = self.mask()?;
        let uid = match (sched_setaffinity(pid, &mask), owner) {
            // Root in a container may move only its own processes, so it must act as the owner.
            (Err(Errno::EPERM), Account::Unprivileged { uid, .. }) => *uid,
            (outcome, _) => return Ok(outcome?),
        };
        let as_owner = || {
            // SAFETY: the call takes no pointers. Unlike libc's wrapper, it changes the user of
            // this short-lived thread alone.
            Errno::result(unsafe { libc::syscall(libc::SYS_setresuid, -1, uid, -1) })?;
            Ok(sched_setaffinity(pid, &mask)?)
        };
        std::thread::scope(|scope| super::threads::join(scope.spawn(as_owner)))
    }

    fn mask(&self) -> io::Result<CpuSet> {
        let mut mask = CpuSet::new();
        self.0.iter().try_for_each(|cpu| mask.set(*cpu))?;
        Ok(mask)
    }
}

pub struct Confinement {
    before: CpuSet,
}

impl Drop for Confinement {
    fn drop(&mut self) {
        let _ = sched_setaffinity(THIS_THREAD, &self.before);
    }
}

impl FromStr for Cpus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut cpus = BTreeSet::new();
        for range in text.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
                (Ok(first), Ok(last)) if first <= last && last < CpuSet::count() => {
                    cpus.extend(first..=last);
                }
                _ => return Err(format!("`{text}` is not a list of CPUs such as 0-3,8")),
            }
        }
        Ok(Cpus(cpus))
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let cpus: Vec<usize> = self.0.iter().copied().collect();
        let ranges: Vec<String> = (cpus.chunk_by(|a, b| a + 1 == *b))
            .map(|run| match run {
                [first, .., last] => format!("{first}-{last}"),
                _ => run[0].to_string(),
            })
            .collect();
        f.write_str(&ranges.join(","))
    }
}

impl TryFrom<String> for Cpus {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Cpus> for String {
    fn from(cpus: Cpus) -> String {
        cpus.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_and_shown_as_ranges() {
        assert_eq!("8, 0-2,3".parse::<Cpus>().unwrap().to_string(), "0-3,8");
        for bad in ["", "3-1", "x", "0-99999999999"] {
            assert!(bad.parse::<Cpus>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_confinement_ends_when_dropped() {
        let before = Cpus::allowed().unwrap();
        let confinement = Cpus::current().unwrap().confine_thread().unwrap();
        assert_eq!(Cpus::allowed().unwrap().count(), 1);
        drop(confinement);
        assert_eq!(Cpus::allowed().unwrap(), before);
    }
}
