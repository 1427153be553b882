//! A data directory, with its tablespace if it has one. Both are deleted when their owner is dropped.

use super::{Build, ServerEnv, initdb};
use crate::experiment::Storage;
use crate::host::{copy, disk, page_cache};
use anyhow::Result;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Cluster<'a> {
    pub env: &'a ServerEnv,
    pub folders: Folders,
    /// The user gave initdb one.
    pub has_own_locale: bool,
    pub has_own_encoding: bool,
}

pub struct Folders {
    data: PathBuf,
    pub tablespace: Option<PathBuf>,
    pub storage: Storage,
    hold: Hold,
    pub is_modified: bool,
}

pub enum Hold {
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
    pub fn create(
        env: &'a ServerEnv,
        build: &Build,
        arguments: &[String],
        storage: &Storage,
    ) -> Result<Self> {
        let chooses = |starts: &[&str]| {
            arguments.iter().any(|argument| starts.iter().any(|it| argument.starts_with(it)))
        };
        let cluster = Cluster {
            has_own_locale: chooses(&["--lo", "--lc-c", "--no-lo", "--icu", "--bui"]),
            has_own_encoding: chooses(&["--enc", "-E"]),
            ..Cluster::unmade(env, storage)
        };
        if let Some(folder) = &cluster.folders.tablespace {
            DirBuilder::new().mode(0o700).create(folder)?;
            env.account().give(folder)?;
        }
        initdb::make(cluster.folder(), build, arguments, env).map(|()| cluster)
    }

    pub fn of(env: &'a ServerEnv, folders: Folders) -> Self {
        Cluster { env, folders, has_own_locale: false, has_own_encoding: false }
    }

    pub fn kept(env: &'a ServerEnv, data: &Path) -> Self {
        Cluster::of(
            env,
            Folders {
                data: data.to_owned(),
                tablespace: None,
                storage: Storage::default(),
                hold: Hold::Kept,
                is_modified: false,
            },
        )
    }

    /// The same folders.
    pub fn held(&self, hold: Hold) -> Self {
        let Folders { data, tablespace, storage, .. } = &self.folders;
        Cluster::of(
            self.env,
            Folders {
                data: data.clone(),
                tablespace: tablespace.clone(),
                storage: storage.clone(),
                hold,
                is_modified: false,
            },
        )
    }

    /// It then goes only to those who ask for a modified copy.
    pub fn mark_as_modified(&mut self) {
        self.folders.is_modified = true;
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.folders.hold, Hold::Borrowed { .. })
    }

    /// No server may be running on this cluster, or on the `used` copy of it, whose files may serve again.
    pub fn copy(&self, used: Option<Self>) -> Result<Self> {
        self.copy_into(Cluster::unmade(self.env, &self.folders.storage), used)
    }

    /// Neither may have a tablespace.
    pub fn copy_to(&self, storage: &Storage) -> Result<Self> {
        self.copy_into(Cluster::unmade(self.env, storage), None)
    }

    fn copy_into(&self, new: Self, used: Option<Self>) -> Result<Self> {
        // Every commit waits for the WAL, so no side is to keep a lucky place for it.
        for (used, name) in used.iter().flat_map(|used| ["pg_wal", "pg_xlog"].map(|name| (used, name))) {
            let _ = fs::remove_dir_all(used.folder().join(name));
        }
        let mut used = used.iter().flat_map(|used| used.folders.each());
        for (from, to) in self.folders.each().zip(new.folders.each()) {
            copy::tree(from, to, used.next(), new.folders.tablespace.as_deref(), self.env.account())?;
        }
        Ok(new)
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
    pub fn databases(&self) -> PathBuf {
        self.folders.tablespace.clone().unwrap_or_else(|| self.folder().join("base"))
    }

    /// Its folders are not there yet.
    pub fn unmade(env: &'a ServerEnv, storage: &Storage) -> Self {
        let data = env.new_path_in(storage.data_dir.as_deref(), "data");
        let tablespace =
            storage.tablespace.as_ref().map(|space| env.new_path_in(Some(&space.folder), "space"));
        Cluster::of(
            env,
            Folders { data, tablespace, storage: storage.clone(), hold: Hold::Owned, is_modified: false },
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
