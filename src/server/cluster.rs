//! A data directory, with its tablespace if it has one. Both are deleted when their owner is dropped.

use super::{Yard, initdb};
use crate::builds::Build;
use crate::experiment::Storage;
use crate::host::{disk, page_cache};
use anyhow::Result;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Cluster<'a> {
    pub(super) yard: &'a Yard,
    pub(super) folders: Folders,
    /// The user gave initdb one.
    pub(super) has_own_locale: bool,
    pub(super) has_own_encoding: bool,
}

pub(super) struct Folders {
    data: PathBuf,
    pub tablespace: Option<PathBuf>,
    pub storage: Storage,
    hold: Hold,
    pub is_worn: bool,
}

pub(super) enum Hold {
    Owned,
    /// They outlast the run.
    Kept,
    /// They are a template's own.
    Borrowed {
        _loan: Arc<()>,
    },
}

impl<'a> Cluster<'a> {
    /// `arguments` are the user's, for initdb.
    pub fn create(yard: &'a Yard, build: &Build, arguments: &[String], storage: &Storage) -> Result<Self> {
        let chooses = |starts: &[&str]| {
            arguments.iter().any(|argument| starts.iter().any(|it| argument.starts_with(it)))
        };
        let cluster = Cluster {
            has_own_locale: chooses(&["--lo", "--lc-c", "--no-lo", "--icu", "--bui"]),
            has_own_encoding: chooses(&["--enc", "-E"]),
            ..Cluster::unmade(yard, storage)
        };
        if let Some(folder) = &cluster.folders.tablespace {
            DirBuilder::new().mode(0o700).create(folder)?;
            yard.account().give(folder)?;
        }
        initdb::make(cluster.folder(), build, arguments, yard).map(|()| cluster)
    }

    pub(super) fn of(yard: &'a Yard, folders: Folders) -> Self {
        Cluster { yard, folders, has_own_locale: false, has_own_encoding: false }
    }

    pub(super) fn kept(yard: &'a Yard, data: &Path) -> Self {
        Cluster::of(
            yard,
            Folders {
                data: data.to_owned(),
                tablespace: None,
                storage: Storage::default(),
                hold: Hold::Kept,
                is_worn: false,
            },
        )
    }

    /// The same folders.
    pub(super) fn held(&self, hold: Hold) -> Self {
        let Folders { data, tablespace, storage, .. } = &self.folders;
        Cluster::of(
            self.yard,
            Folders {
                data: data.clone(),
                tablespace: tablespace.clone(),
                storage: storage.clone(),
                hold,
                is_worn: false,
            },
        )
    }

    /// It then goes only to those who ask for a worn copy.
    pub fn mark_as_worn(&mut self) {
        self.folders.is_worn = true;
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.folders.hold, Hold::Borrowed { .. })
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
        Cluster::of(
            yard,
            Folders { data, tablespace, storage: storage.clone(), hold: Hold::Owned, is_worn: false },
        )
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
        self.each()
            .filter(|_| matches!(self.hold, Hold::Owned))
            .for_each(|folder| drop(fs::remove_dir_all(folder)));
    }
}
