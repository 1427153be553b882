//! Starts programs as the servers' account, from one thread that lives as long as they should.
//!
//! The thread matters twice. The kernel ends a child when the thread that started it exits. And a
//! thread can have its own view of the file system, in which an unprivileged server reaches its
//! build and data even if they lie under a closed folder such as root's home.

use super::account::Account;
use super::child::Child;
use super::network::SocketFilter;
use crate::bad_input;
use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

type LaunchTask = Box<dyn FnOnce() + Send>;

pub struct Launcher {
    account: Account,
    jobs: mpsc::Sender<LaunchTask>,
}

impl Launcher {
    /// `needed` are the folders that the programs must reach, without symbolic links.
    pub fn new(account: Account, needed: &[PathBuf]) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<LaunchTask>();
        std::thread::Builder::new()
            .name("launcher".into())
            .spawn(move || queue.into_iter().for_each(|job| job()))?;
        let launcher = Launcher { account, jobs };

        let hidden: BTreeSet<(PathBuf, PathBuf)> = (needed.iter())
            .filter_map(|path| Some((launcher.account.barrier_above(path)?.into(), path.clone())))
            .collect();
        if let (Some((barrier, path)), Account::Unprivileged { name, .. }) =
            (hidden.first().cloned(), &launcher.account)
        {
            launcher.on_thread(move || reveal(&hidden))?.map_err(|error| {
                bad_input!(
                    "the servers run as `{name}`, who cannot reach {} because {} is closed, \
                     and mounting around that failed: {error}\n\
                     hint: keep builds and PGVERSUS_HOME in a folder that others may pass through, \
                     such as /opt or /var/tmp",
                    path.display(),
                    barrier.display()
                )
            })?;
        }
        Ok(launcher)
    }

    /// Keeps the servers that it starts from now on from connecting to anything.
    pub fn deny_network(&self) -> Result<SocketFilter> {
        Ok(self.on_thread(SocketFilter::install)??)
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    pub fn spawn(&self, mut command: Command, ending: Signal) -> Result<Child> {
        if let Account::Unprivileged { uid, gid, .. } = self.account {
            command.uid(uid).gid(gid);
        }
        let program = PathBuf::from(command.get_program());
        self.on_thread(move || Child::spawn(&mut command, ending))?.with_context(|| match &self.account {
            Account::Ours => format!("cannot run {}", program.display()),
            Account::Unprivileged { name, .. } => {
                format!("cannot run {} as `{name}`", program.display())
            }
        })
    }

    fn on_thread<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let (reply, result) = mpsc::channel();
        // If either end is gone, `recv` says so.
        let _ = self.jobs.send(Box::new(move || drop(reply.send(job()))));
        result.recv().context("the thread that starts servers has ended")
    }
}

/// For this thread and its children alone, replaces each closed folder with an open one that holds
/// nothing but the needed paths. No permission changes, and no other process sees the mounts.
fn reveal(hidden: &BTreeSet<(PathBuf, PathBuf)>) -> io::Result<()> {
    const NONE: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    let opened: Vec<File> = hidden.iter().map(|(_, path)| File::open(path)).collect::<Result<_, _>>()?;
    let barriers: BTreeSet<&Path> = hidden.iter().map(|(barrier, _)| barrier.as_path()).collect();
    for barrier in barriers {
        mount(Some("tmpfs"), barrier, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
    }
    for ((_, path), folder) in hidden.iter().zip(&opened) {
        fs::create_dir_all(path)?;
        let source = format!("/proc/thread-self/fd/{}", folder.as_raw_fd());
        mount(Some(source.as_str()), path, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
    }
    Ok(())
}
