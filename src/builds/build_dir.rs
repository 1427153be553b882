//! A folder of builds, which several pgversus processes may use at once.
//!
//! A build's path is written into its files, so it is installed in place and marked complete
//! afterwards. Changes happen under one lock for the whole folder.

use crate::server::Build;
use crate::{bad_input, progress};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::path::PathBuf;

/// Written first. A folder with neither mark is not ours, and is never deleted.
const UNFINISHED: &str = "pgversus-unfinished";
/// Takes its place at the end. Those who use the build hold a shared lock on it.
const COMPLETE: &str = "pgversus-complete";

pub struct BuildDir {
    pub folder: PathBuf,
}

impl BuildDir {
    pub fn lock(&self) -> Result<File> {
        fs::create_dir_all(&self.folder)?;
        let folder = File::open(&self.folder)?;
        if folder.try_lock().is_err() {
            progress::note("Waiting for another pgversus to finish with the builds");
            folder.lock()?;
        }
        Ok(folder)
    }

    pub fn has(&self, name: &str) -> bool {
        self.folder.join(name).join(COMPLETE).exists()
    }

    pub fn names(&self) -> Result<Vec<String>> {
        self.marked(COMPLETE)
    }

    fn marked(&self, mark: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in
            self.folder.exists().then(|| fs::read_dir(&self.folder)).transpose()?.into_iter().flatten()
        {
            let entry = entry?;
            names.extend(
                entry.path().join(mark).exists().then(|| entry.file_name().to_string_lossy().into_owned()),
            );
        }
        Ok(names)
    }

    fn clear_unfinished(&self) -> Result<()> {
        let mut folders = self.marked(UNFINISHED)?.into_iter().map(|name| self.folder.join(name));
        folders.try_for_each(fs::remove_dir_all).context("cannot clear an unfinished installation")
    }

    /// `supplies` is a folder of ours that installing draws on.
    pub fn clear_leftovers(&self, supplies: &std::path::Path) -> Result<()> {
        let _lock = self.lock()?;
        supplies.exists().then(|| fs::remove_dir_all(supplies)).transpose()?;
        self.clear_unfinished()
    }

    /// Has `fill` install a build in an empty folder. The lock must be held.
    pub fn install(&self, name: &str, fill: impl FnOnce(&std::path::Path) -> Result<()>) -> Result<()> {
        self.clear_unfinished()?;
        let prefix = self.folder.join(name);
        fs::create_dir_all(&prefix)?;
        if fs::read_dir(&prefix)?.next().is_some() {
            return Err(bad_input!(
                "{} holds files that pgversus did not put there\n\
                 hint: move them, set PGVERSUS_HOME to another folder, or give that path as the side",
                prefix.display()
            ));
        }
        File::create(prefix.join(UNFINISHED))?;
        fill(&prefix)?;
        crate::host::disk::flush(&prefix)?;
        Ok(fs::rename(prefix.join(UNFINISHED), prefix.join(COMPLETE))?)
    }

    pub fn take_into_use(&self, name: &str) -> Result<Build> {
        let marker = File::open(self.folder.join(name).join(COMPLETE))?;
        marker.lock_shared()?;
        Build::of_ours(self.folder.join(name), marker)
    }

    /// Removes all of them or none. The lock must be held.
    pub fn remove(&self, names: &[String]) -> Result<()> {
        for name in names {
            if File::open(self.folder.join(name).join(COMPLETE))?.try_lock().is_err() {
                return Err(bad_input!(
                    "PostgreSQL {name} is in use by another pgversus\nhint: wait until that run ends"
                ));
            }
        }
        for prefix in names.iter().map(|name| self.folder.join(name)) {
            fs::rename(prefix.join(COMPLETE), prefix.join(UNFINISHED))?;
            fs::remove_dir_all(prefix)?;
        }
        Ok(())
    }
}
