//! A data directory, with its tablespace if it has one. Both are deleted when it is dropped.

use super::Yard;
use super::config::SUPERUSER;
use super::log::Log;
use crate::bad_input;
use crate::builds::Build;
use crate::experiment::Storage;
use crate::host::{disk, page_cache};
use anyhow::{Result, anyhow};
use nix::sys::signal::Signal;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub struct Cluster<'a> {
    pub(super) yard: &'a Yard,
    pub(super) folders: Folders,
}

pub(super) struct Folders {
    data: PathBuf,
    pub tablespace: Option<PathBuf>,
    pub storage: Storage,
}

impl<'a> Cluster<'a> {
    /// Runs initdb. The user's `arguments` come after ours, so they may choose another locale.
    pub fn create(yard: &'a Yard, build: &Build, arguments: &[String], storage: &Storage) -> Result<Self> {
        let cluster = Cluster::unmade(yard, storage);
        for folder in cluster.folders.each() {
            DirBuilder::new().mode(0o700).create(folder)?;
            yard.account().give(folder)?;
        }
        let password_file = yard.scratch.new_path("password");
        yard.scratch.write(&password_file, yard.password.expose())?;

        let mut command = build.command("initdb");
        command.args(["--locale=C", "--encoding=UTF8"]);
        command.args(build.version.initdb_can_skip_its_sync().then_some("-N")).args(arguments);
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
        let copy = Cluster::unmade(self.yard, &self.folders.storage);
        for (from, to) in self.folders.each().zip(copy.folders.each()) {
            disk::copy_tree(from, to, copy.folders.tablespace.as_deref(), self.yard.account())?;
        }
        Ok(copy)
    }

    pub fn bytes(&self) -> u64 {
        self.folders.each().map(disk::size_in_use).sum()
    }

    pub fn flush(&self) -> Result<()> {
        self.folders.each().try_for_each(disk::flush)
    }

    /// No server may be running. Returns the share of the database that now has to come from a device.
    pub fn evict(&self) -> Result<f64> {
        page_cache::evict(self.folder())?;
        page_cache::share_on_device(&self.databases())
    }

    /// What ALTER SYSTEM has written, one setting to a line. Before 9.4 there is no such file.
    pub fn altered_settings(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder().join("postgresql.auto.conf")).unwrap_or_default())
            .into_owned()
    }

    pub fn folder(&self) -> &Path {
        &self.folders.data
    }

    /// The folder that the workload's database lies in.
    pub(super) fn databases(&self) -> PathBuf {
        self.folders.tablespace.clone().unwrap_or_else(|| self.folder().join("base"))
    }

    fn unmade(yard: &'a Yard, storage: &Storage) -> Self {
        let data = yard.new_path_in(storage.data_dir.as_deref(), "data");
        let tablespace =
            storage.tablespace.as_ref().map(|space| yard.new_path_in(Some(&space.folder), "space"));
        Cluster { yard, folders: Folders { data, tablespace, storage: storage.clone() } }
    }
}

impl Folders {
    fn each(&self) -> impl Iterator<Item = &Path> {
        [self.data.as_path()].into_iter().chain(self.tablespace.as_deref())
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        // The scratch folder's own removal gets a second try.
        self.each().for_each(|folder| drop(fs::remove_dir_all(folder)));
    }
}
