//! What the store holds of a side's build, settings and data.

use crate::experiment::BuildSource;
use crate::experiment::library::{self, ICU, Library};
use crate::version::Version;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Of the workload's database after loading.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sizes {
    /// As the server counts it.
    pub database_bytes: u64,
    /// What it takes on the disk, after any compression. None on an existing server.
    pub disk_bytes: Option<u64>,
}

/// How it went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Restored {
    pub problems: Vec<String>,
    /// Nothing said which locale the source had.
    pub locale_is_unknown: bool,
    /// What had to be assumed about roles, where that bears on row security.
    pub assumptions: Vec<String>,
    /// Of the database and of the workload's role.
    pub settings: DumpedSettings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgraded: Option<Upgraded>,
}

/// A base backup's way through pg_upgrade.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Upgraded {
    /// The backup's series.
    pub from: String,
    pub seconds: f64,
    /// Of the workload's database.
    pub analyze_seconds: Option<f64>,
    /// What is left to do on the day.
    pub remarks: Vec<String>,
}

/// They go into the configuration file at each start, and not into the catalogs, where they would beat the user's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DumpedSettings {
    pub kept: BTreeMap<String, String>,
    /// Each with the reason.
    pub left_out: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildInfo {
    /// As the server spells it: "17.10", "19devel".
    pub version: String,
    pub path: PathBuf,
    /// Of the `postgres` binary.
    pub sha256: String,
    /// From pg_config, which some installations lack.
    pub cflags: Option<String>,
    pub configure: Option<String>,
    /// If we compiled it: the side's build, with its exact release or commit.
    pub source: Option<String>,
    /// Patches and uncommitted changes, each with a checksum.
    pub changes: Vec<String>,
    /// Each with its exact commit, or a checksum.
    pub extensions: Vec<String>,
}

impl BuildInfo {
    /// The optional ones that it was configured with. None if it does not say, as after Meson.
    pub fn libraries(&self) -> Option<Vec<&'static str>> {
        let arguments = shlex::split(self.configure.as_ref()?).filter(|words| !words.is_empty())?;
        let has_icu = self.version.parse().is_ok_and(Version::configures_icu_by_default);
        let has = |it: &&Library| it.is_chosen_by(&arguments).unwrap_or(has_icu && **it == ICU);
        Some(library::ALL.iter().filter(has).map(|library| library.name).collect())
    }

    /// What gets the same build again, where `asked` got this one.
    pub fn exact(&self, asked: &BuildSource) -> String {
        match asked {
            BuildSource::Version(_) if !self.version.is_empty() => self.version.clone(),
            other => self.source.clone().unwrap_or_else(|| other.to_string()),
        }
    }

    /// Whether both come from the same source, wherever that lay and whoever compiled it.
    pub fn is_from_the_same(&self, other: &BuildInfo) -> bool {
        let commit = |info: &Self| Some(info.source.as_ref()?.rsplit_once('#')?.1.to_owned());
        (&self.version, commit(self), &self.changes, &self.extensions)
            == (&other.version, commit(other), &other.changes, &other.extensions)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SideRecord {
    pub build: BuildInfo,
    /// What `version()` returns.
    pub banner: String,
    pub settings: BTreeMap<String, SettingRecord>,
    /// Settings that the user chose and the server took, but that can do nothing; each with the reason.
    pub inert: BTreeMap<String, String>,
    pub database_bytes: u64,
    /// None for a server that we started.
    #[serde(default)]
    pub existing: Option<ExistingRecord>,
    /// Set if its data came from a dump.
    #[serde(default)]
    pub restored: Option<Restored>,
    /// In the order in which they ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setups: Vec<SetupCost>,
}

/// What running one setup file took.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SetupCost {
    /// Of the file.
    pub sha256: String,
    pub seconds: f64,
    /// By how much the database grew.
    pub bytes: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExistingRecord {
    /// The same for sides on one running server.
    pub instance: String,
    /// "session" or "transaction", behind a pooler.
    pub pool_mode: Option<String>,
    pub over_tcp: bool,
    pub encrypted: bool,
    /// In place, the tables that the scripts name.
    pub table_bytes: BTreeMap<String, u64>,
    /// It is reached without a network, so its work is among this machine's.
    pub on_this_machine: bool,
    /// Behind a pooler, some workload needed statements to make its settings.
    pub sends_settings: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SettingRecord {
    pub value: String,
    pub category: String,
    /// By the user, in a side, with `--set` or in a setup file.
    pub chosen: bool,
}
