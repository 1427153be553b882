//! A data directory in the scratch folder. It is deleted when dropped.

use super::Yard;
use super::config::SUPERUSER;
use super::log::Log;
use crate::bad_input;
use crate::builds::Build;
use crate::host::disk;
use anyhow::{Result, anyhow};
use nix::sys::signal::Signal;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub struct Cluster<'a> {
    pub(super) yard: &'a Yard,
    pub(super) folder: DataFolder,
}

pub(super) struct DataFolder(PathBuf);

impl<'a> Cluster<'a> {
    /// Runs initdb. The user's `arguments` come after ours, so they may choose another locale.
    pub fn create(yard: &'a Yard, build: &Build, arguments: &[String]) -> Result<Self> {
        let cluster = Cluster::unmade(yard);
        DirBuilder::new().mode(0o700).create(cluster.folder())?;
        yard.account().give(cluster.folder())?;
        let password_file = yard.scratch.new_path("password");
        yard.scratch.write(&password_file, yard.password.expose())?;

        let mut command = build.command("initdb");
        command.args(["--locale=C", "--encoding=UTF8", "-N"]).args(arguments);
        command.args(["-U", SUPERUSER, "-A", "trust", "--pwfile"]).arg(&password_file);
        command.arg("-D").arg(cluster.folder()).current_dir("/");
        let log = Log::of(&mut command, yard)?;
        if yard.launcher.spawn(command, Signal::SIGKILL)?.succeeds()? {
            return Ok(cluster);
        }
        let reason = log.tail(6, |line| !line.contains("--help") && !line.contains("removing "));
        let message = format!("initdb of PostgreSQL {} failed:{reason}", build.info.version);
        Err(if arguments.is_empty() { anyhow!(message) } else { bad_input!("{message}") })
    }

    /// No server may be running on this cluster.
    pub fn copy(&self) -> Result<Self> {
        let copy = Cluster::unmade(self.yard);
        disk::copy_tree(self.folder(), copy.folder(), self.yard.account())?;
        Ok(copy)
    }

    pub fn folder(&self) -> &Path {
        &self.folder.0
    }

    fn unmade(yard: &'a Yard) -> Self {
        Cluster { yard, folder: DataFolder(yard.scratch.new_path("data")) }
    }
}

impl Drop for DataFolder {
    fn drop(&mut self) {
        // The scratch folder's own removal gets a second try.
        let _ = fs::remove_dir_all(&self.0);
    }
}
