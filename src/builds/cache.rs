//! The folder of fetched builds, which several pgversus processes may use at once.
//!
//! A build's path is written into its files, so it is installed in place and marked complete
//! afterwards. Changes happen under one lock for the whole folder.

use super::conda::Index;
use super::{Build, Request};
use crate::host::home::Home;
use crate::version::Version;
use crate::{bad_input, progress};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Written first. A folder with neither mark is not ours, and is never deleted.
const UNFINISHED: &str = "pgversus-unfinished";
/// Takes its place at the end. Those who use the build hold a shared lock on it.
const COMPLETE: &str = "pgversus-complete";
/// For this long, "17" means what it meant last time, without asking the network.
const NEWEST_TRUSTED_FOR: Duration = Duration::from_secs(24 * 60 * 60);
const PATIENCE: Duration = Duration::from_secs(600);
const PATIENCE_WITH_A_FALLBACK: Duration = Duration::from_secs(20);

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn open(home: &Home) -> Result<Self> {
        Ok(Cache { folder: home.builds()? })
    }

    pub fn installed(&self) -> Result<BTreeSet<Version>> {
        let mut versions = BTreeSet::new();
        for entry in fs::read_dir(&self.folder)? {
            let version = entry?.file_name().to_string_lossy().parse().ok();
            versions.extend(version.filter(|version| self.is_installed(*version)));
        }
        Ok(versions)
    }

    pub fn prefix(&self, version: Version) -> PathBuf {
        self.folder.join(version.to_string())
    }

    /// The builds for `requests`, in their order.
    pub fn obtain(&self, requests: &[Request]) -> Result<Vec<Build>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let _lock = self.lock()?;
        let known: Option<Vec<Version>> = requests.iter().map(|request| self.known(*request)).collect();
        let versions = match known {
            Some(versions) => versions,
            None => self.fetch(requests)?,
        };
        versions.into_iter().map(|version| self.take_into_use(version)).collect()
    }

    /// Removes every installed release that one of `requests` accepts, and returns them.
    pub fn remove(&self, requests: &[Request]) -> Result<BTreeSet<Version>> {
        let _lock = self.lock()?;
        let mut doomed = self.installed()?;
        if let Some(missing) =
            requests.iter().find(|request| !doomed.iter().any(|version| request.accepts(*version)))
        {
            return Err(bad_input!(
                "PostgreSQL {missing} is not installed\nhint: see `pgversus builds list`"
            ));
        }
        doomed.retain(|version| requests.iter().any(|request| request.accepts(*version)));
        for version in &doomed {
            if File::open(self.prefix(*version).join(COMPLETE))?.try_lock().is_err() {
                return Err(bad_input!(
                    "PostgreSQL {version} is in use by another pgversus\nhint: wait until that run ends"
                ));
            }
        }
        for version in &doomed {
            fs::rename(self.prefix(*version).join(COMPLETE), self.prefix(*version).join(UNFINISHED))?;
            fs::remove_dir_all(self.prefix(*version))?;
        }
        // Builds share their files with the downloads, so the space is free only when both go.
        if self.downloads().exists() {
            fs::remove_dir_all(self.downloads())?;
        }
        Ok(doomed)
    }

    /// The installed release that `request` means, if that is known without the network.
    fn known(&self, request: Request) -> Option<Version> {
        let version = match request {
            Request::Exactly(version) => version,
            Request::Newest(_) => {
                let note = self.newest_note(request);
                let age = note.metadata().ok()?.modified().ok()?.elapsed().ok()?;
                fs::read_to_string(note).ok().filter(|_| age < NEWEST_TRUSTED_FOR)?.parse().ok()?
            }
        };
        self.is_installed(version).then_some(version)
    }

    fn fetch(&self, requests: &[Request]) -> Result<Vec<Version>> {
        let installed = self.installed()?;
        let fallback: Option<Vec<Version>> = (requests.iter())
            .map(|request| installed.iter().copied().rfind(|version| request.accepts(*version)))
            .collect();
        let patience = if fallback.is_some() { PATIENCE_WITH_A_FALLBACK } else { PATIENCE };
        progress::note("Looking up versions on conda-forge");
        let index = match (Index::fetch(&self.downloads(), patience), fallback) {
            (Ok(index), _) => index,
            (Err(_), Some(versions)) => {
                progress::note("conda-forge cannot be reached; using the newest installed releases");
                return Ok(versions);
            }
            (Err(error), None) => {
                return Err(anyhow::anyhow!(
                    "cannot reach conda-forge: {}\nhint: without a network, use a version from \
                     `pgversus builds list` or an installation's path",
                    error.root_cause()
                ));
            }
        };

        // Every version is checked before any is downloaded.
        let solutions: Vec<_> =
            requests.iter().map(|request| index.solve(*request)).collect::<Result<_>>()?;
        let mut versions = Vec::new();
        for (request, solution) in requests.iter().zip(solutions) {
            let (version, prefix) = (solution.version, self.prefix(solution.version));
            if !self.is_installed(version) {
                progress::note(&format!("Fetching PostgreSQL {version}"));
                begin_installation(&prefix)?;
                index.install(solution, &prefix)?;
                crate::host::disk::flush(&prefix)?;
                fs::rename(prefix.join(UNFINISHED), prefix.join(COMPLETE))?;
            }
            if let Request::Newest(_) = request {
                fs::write(self.newest_note(*request), version.to_string())?;
            }
            versions.push(version);
        }
        Ok(versions)
    }

    fn take_into_use(&self, version: Version) -> Result<Build> {
        let marker = File::open(self.prefix(version).join(COMPLETE))?;
        marker.lock_shared()?;
        let mut build = Build::at(&self.prefix(version))?;
        build.in_use = Some(marker);
        Ok(build)
    }

    fn lock(&self) -> Result<File> {
        let folder = File::open(&self.folder)?;
        if folder.try_lock().is_err() {
            progress::note("Waiting for another pgversus to finish with the builds");
            folder.lock()?;
        }
        Ok(folder)
    }

    fn is_installed(&self, version: Version) -> bool {
        self.prefix(version).join(COMPLETE).exists()
    }

    fn newest_note(&self, request: Request) -> PathBuf {
        self.folder.join(format!("newest-{request}"))
    }

    fn downloads(&self) -> PathBuf {
        self.folder.join("pgversus-downloads")
    }
}

fn begin_installation(prefix: &Path) -> Result<()> {
    if prefix.join(UNFINISHED).exists() {
        fs::remove_dir_all(prefix).context("cannot clear an unfinished installation")?;
    }
    fs::create_dir_all(prefix)?;
    if fs::read_dir(prefix)?.next().is_some() {
        return Err(bad_input!(
            "{} holds files that pgversus did not put there\n\
             hint: move them, set PGVERSUS_HOME to another folder, or give that path as the side",
            prefix.display()
        ));
    }
    File::create(prefix.join(UNFINISHED))?;
    Ok(())
}
