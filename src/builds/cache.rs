//! The builds fetched from conda-forge.

use super::VersionRequest;
use super::build_dir::BuildDir;
use super::conda::PackageIndex;
use crate::host::home::Home;
use crate::server::Build;
use crate::version::Version;
use crate::{bad_input, progress, words};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// For this long, "17" means what it meant last time, without asking the network.
const NEWEST_TRUSTED_FOR: Duration = Duration::from_secs(24 * 60 * 60);
const PATIENCE: Duration = Duration::from_secs(600);
const PATIENCE_WITH_A_FALLBACK: Duration = Duration::from_secs(20);

pub struct Cache {
    build_dir: BuildDir,
}

impl Cache {
    pub fn open(home: &Home) -> Result<Self> {
        Ok(Cache { build_dir: BuildDir { folder: home.builds()? } })
    }

    pub fn installed(&self) -> Result<BTreeSet<Version>> {
        Ok(self.build_dir.names()?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    pub fn prefix(&self, version: Version) -> PathBuf {
        self.build_dir.folder.join(version.to_string())
    }

    /// The builds for `requests`, in their order.
    pub fn obtain(&self, requests: &[VersionRequest]) -> Result<Vec<Build>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let _lock = self.build_dir.lock()?;
        let known: Option<Vec<Version>> = requests.iter().map(|request| self.known(*request)).collect();
        let versions = match known {
            Some(versions) => versions,
            None => self.fetch(requests)?,
        };
        versions.into_iter().map(|version| self.build_dir.take_into_use(&version.to_string())).collect()
    }

    pub(super) fn at_hand(&self, request: VersionRequest) -> Result<Option<Build>> {
        let newest = self.installed()?.into_iter().rfind(|version| request.accepts(*version));
        newest.map(|version| self.build_dir.take_into_use(&version.to_string())).transpose()
    }

    /// Installs `version` with more packages in a folder of the caller's, and returns them with their versions.
    pub(super) fn install_with(
        &self,
        version: Version,
        packages: &[String],
        prefix: &Path,
    ) -> Result<Vec<String>> {
        let (_lock, names) = (self.build_dir.lock()?, words::list(packages, "and"));
        let with = if packages.is_empty() {
            "for extensions of its own".to_owned()
        } else {
            format!("with {names}")
        };
        progress::note(&format!("Installing PostgreSQL {version} {with}"));
        let index =
            PackageIndex::fetch(&self.downloads(), PATIENCE, packages).context("cannot reach conda-forge")?;
        let solution = index.solve(VersionRequest::Exactly(version)).map_err(|error| match packages {
            [] => error,
            _ => bad_input!(
                "there is no folder {names}, and conda-forge has no such package for PostgreSQL {version}\n\
                 hint: give the extension's source, as in --extension=git:REPO#REF"
            ),
        })?;
        let exact = packages.iter().map(|name| solution.describe(name)).collect();
        index.install(solution, prefix).map(|()| exact)
    }

    /// Removes every installed release that one of `requests` accepts, and returns them.
    pub fn remove(&self, requests: &[VersionRequest]) -> Result<BTreeSet<Version>> {
        let _lock = self.build_dir.lock()?;
        let mut doomed = self.installed()?;
        if let Some(missing) =
            requests.iter().find(|request| !doomed.iter().any(|version| request.accepts(*version)))
        {
            return Err(bad_input!(
                "PostgreSQL {missing} is not installed\nhint: see `pgversus builds list`"
            ));
        }
        doomed.retain(|version| requests.iter().any(|request| request.accepts(*version)));
        self.build_dir.remove(&Vec::from_iter(doomed.iter().map(Version::to_string)))?;
        // Builds share their files with the downloads, so the space is free only when both go.
        if self.downloads().exists() {
            fs::remove_dir_all(self.downloads())?;
        }
        Ok(doomed)
    }

    /// Frees unfinished builds and the downloads.
    pub fn clear_leftovers(&self) -> Result<()> {
        self.build_dir.clear_leftovers(&self.downloads())
    }

    /// The installed release that `request` means, if that is known without the network.
    fn known(&self, request: VersionRequest) -> Option<Version> {
        let version = match request {
            VersionRequest::Exactly(version) => version,
            VersionRequest::Newest(_) => {
                let note = self.newest_note(request);
                let age = note.metadata().ok()?.modified().ok()?.elapsed().ok()?;
                fs::read_to_string(note).ok().filter(|_| age < NEWEST_TRUSTED_FOR)?.parse().ok()?
            }
        };
        self.is_installed(version).then_some(version)
    }

    fn fetch(&self, requests: &[VersionRequest]) -> Result<Vec<Version>> {
        let installed = self.installed()?;
        let fallback: Option<Vec<Version>> = (requests.iter())
            .map(|request| installed.iter().copied().rfind(|version| request.accepts(*version)))
            .collect();
        let patience = if fallback.is_some() { PATIENCE_WITH_A_FALLBACK } else { PATIENCE };
        progress::note("Looking up versions on conda-forge");
        let index = match (PackageIndex::fetch(&self.downloads(), patience, &[]), fallback) {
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
            let version = solution.version;
            if !self.is_installed(version) {
                progress::note(&format!("Fetching PostgreSQL {version}"));
                self.build_dir.install(&version.to_string(), |prefix| index.install(solution, prefix))?;
            }
            if let VersionRequest::Newest(_) = request {
                fs::write(self.newest_note(*request), version.to_string())?;
            }
            versions.push(version);
        }
        Ok(versions)
    }

    fn is_installed(&self, version: Version) -> bool {
        self.build_dir.has(&version.to_string())
    }

    fn newest_note(&self, request: VersionRequest) -> PathBuf {
        self.build_dir.folder.join(format!("newest-{request}"))
    }

    fn downloads(&self) -> PathBuf {
        self.build_dir.folder.join("pgversus-downloads")
    }
}
