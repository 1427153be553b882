//! Finding and installing PostgreSQL packages from conda-forge.

use super::VersionRequest;
use crate::bad_input;
use crate::version::Version;
use anyhow::{Context, Result};
use rattler::install::{IndicatifReporter, Installer};
use rattler_cache::package_cache::PackageCache;
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::{Gateway, RepoData};
use rattler_solve::{SolverImpl, SolverTask, resolvo::Solver};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::runtime::Runtime;

const SERVER: &str = "postgresql";
/// Some releases look for time zones in their prefix without depending on the package.
const TIME_ZONES: &str = "tzdata";

/// The channel's list of packages.
pub struct PackageIndex {
    runtime: Runtime,
    records: Vec<RepoData>,
    extras: Vec<MatchSpec>,
    downloads: PathBuf,
}

/// A release with everything it needs.
pub struct Solution {
    pub version: Version,
    packages: Vec<RepoDataRecord>,
}

impl Solution {
    /// "pgvector 0.8.1".
    pub fn describe(&self, name: &str) -> String {
        let mut records = self.packages.iter().map(|package| &package.package_record);
        let found = records.find(|record| record.name.as_normalized() == name);
        found.map_or(name.to_owned(), |record| format!("{name} {}", record.version))
    }
}

impl PackageIndex {
    /// `extensions` are packages that every solution is to hold.
    pub fn fetch(downloads: &Path, patience: Duration, extensions: &[String]) -> Result<Self> {
        let extras =
            extensions.iter().map(|name| spec(name)).chain([spec(TIME_ZONES)]).collect::<Result<Vec<_>>>()?;
        let runtime = Runtime::new()?;
        let config = ChannelConfig::default_with_root_dir(downloads.to_owned());
        let platform = Subdir::current().context("conda-forge has nothing for this platform")?;
        let gateway = Gateway::builder().with_cache_dir(downloads.join("index")).finish();
        let query = gateway.query(
            [Channel::from_name("conda-forge", &config)],
            [platform, Subdir::NoArch],
            [&extras[..], &[spec(SERVER)?]].concat(),
        );
        let found = runtime
            .block_on(async { tokio::time::timeout(patience, query.recursive(true)).await })
            .context("no answer in time")??;
        Ok(PackageIndex { runtime, records: found.repodata, extras, downloads: downloads.to_owned() })
    }

    /// The newest release that `request` accepts and that can be installed here.
    pub fn solve(&self, request: VersionRequest) -> Result<Solution> {
        let available: BTreeSet<Version> = (self.records.iter().flatten())
            .filter(|record| record.package_record.name.as_normalized() == SERVER)
            .filter_map(|record| record.package_record.version.to_string().parse().ok())
            .filter(|version| *version >= Version::OLDEST_READY_MADE)
            .collect();
        let machine = VirtualPackages::detect(&VirtualPackageOverrides::from_env(), None)?;
        let mut problem = format!("conda-forge has no PostgreSQL {request}");
        for &version in available.iter().rev().filter(|version| request.accepts(**version)) {
            let task = SolverTask {
                specs: [&[spec(&format!("{SERVER} =={version}"))?], &self.extras[..]].concat(),
                virtual_packages: machine.clone().into_generic_virtual_packages().collect(),
                ..SolverTask::from_iter(&self.records)
            };
            if let Ok(solved) = Solver.solve(task) {
                return Ok(Solution { version, packages: solved.records });
            }
            problem = format!(
                "conda-forge's PostgreSQL {request} needs packages that are not available for this machine"
            );
        }
        Err(bad_input!(
            "{problem}\nhint: the nearest versions are {}; src:{request} builds it from source",
            request.nearest(&available)
        ))
    }

    pub fn install(&self, solution: Solution, prefix: &Path) -> Result<()> {
        let installer = Installer::new()
            .with_package_cache(PackageCache::new(self.downloads.join("packages")))
            .with_execute_link_scripts(false)
            .with_reporter(IndicatifReporter::builder().clear_when_done(true).finish());
        self.runtime
            .block_on(installer.install(prefix, solution.packages))
            .with_context(|| format!("cannot install PostgreSQL {}", solution.version))?;
        Ok(())
    }
}

fn spec(text: &str) -> Result<MatchSpec> {
    Ok(MatchSpec::from_str(text, ParseStrictness::Lenient)?)
}
