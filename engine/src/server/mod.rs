//! Scratch clusters: creating, configuring, copying, starting and stopping them.

mod build;
pub mod clock;
mod cluster;
mod command;
mod config;
mod initdb;
mod instance;
mod log;
pub mod prewarm;
pub mod role;

pub use build::Build;
pub use cluster::{Cluster, Folders, Hold};
pub use command::{CommandFailure, CommandRun};
pub use config::{Config, READ_ONLY, backend_bytes, quote};
pub use instance::{Server, StartFailure};
pub use log::Log;

use crate::bad_input;
use crate::conninfo::Password;
use crate::host::account::Account;
use crate::host::home::Home;
use crate::host::launcher::Launcher;
use crate::host::network::SocketFilter;
use crate::host::scratch::Scratch;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What one run's servers share. Clusters and servers borrow it, so they end before it does.
pub struct ServerEnv {
    pub home: Home,
    pub launcher: Launcher,
    pub scratch: Scratch,
    /// For each of the user's folders, ours inside it.
    annexes: BTreeMap<PathBuf, PathBuf>,
    /// Needed over TCP alone. The socket's folder is its own guard.
    pub password: Password,
    pub network: Network,
    pub obtain_tools: ObtainTools,
}

/// Fetches a build with recent client programs, for a dump that a side's own cannot read.
pub type ObtainTools = fn(&Home) -> Result<Build>;

/// Whether the servers can connect to others.
pub enum Network {
    Allowed,
    Denied(SocketFilter),
    /// It is not allowed, and this is why the machine cannot prevent it.
    Unguarded(String),
}

impl ServerEnv {
    /// `builds` are folders that the servers must reach. `folders` are those where the user wants some side's data.
    pub fn open(
        home: &Home,
        builds: &[PathBuf],
        folders: &[&Path],
        allow_network: bool,
        obtain_tools: ObtainTools,
    ) -> Result<Self> {
        let account = Account::for_servers()?;
        let scratch = Scratch::create(&home.scratch()?, &account)?;
        let mut annexes = BTreeMap::new();
        for folder in std::collections::BTreeSet::from_iter(folders) {
            let annex = scratch
                .annex(folder)
                .map_err(|error| bad_input!("cannot write in {}: {error}", folder.display()))?;
            annexes.insert(folder.to_path_buf(), annex);
        }
        let mut needed = builds.to_vec();
        needed.extend(annexes.values().cloned().chain([scratch.folder().to_owned(), home.datasets()?]));
        let launcher = Launcher::new(account, &needed)?;
        let network = match (!allow_network).then(|| launcher.deny_network()) {
            None => Network::Allowed,
            Some(Ok(filter)) => Network::Denied(filter),
            Some(Err(reason)) => Network::Unguarded(reason.to_string()),
        };
        Ok(ServerEnv {
            home: home.clone(),
            launcher,
            network,
            obtain_tools,
            scratch,
            annexes,
            password: Password::random(),
        })
    }

    /// An unused path in our part of the user's `folder`, or else in the scratch folder.
    fn new_path_in(&self, folder: Option<&Path>, kind: &str) -> PathBuf {
        let path = self.scratch.new_path(kind);
        let elsewhere = folder.and_then(|folder| Some(self.annexes.get(folder)?.join(path.file_name()?)));
        elsewhere.unwrap_or(path)
    }

    /// Whether some server has tried to connect, and was kept from it.
    pub fn has_refused_a_connection(&self) -> bool {
        matches!(&self.network, Network::Denied(filter) if filter.has_refused())
    }

    /// What is refused during `work` is not held against the data.
    pub fn overlooking_connections<T>(&self, work: impl FnOnce() -> T) -> T {
        let (had_refused, outcome) = (self.has_refused_a_connection(), work());
        if let (Network::Denied(filter), false) = (&self.network, had_refused) {
            filter.forget_refusals();
        }
        outcome
    }

    pub fn account(&self) -> &Account {
        self.launcher.account()
    }

    /// Writes a file for a program that runs as the user. It lasts as long as the run.
    pub fn private_file(&self, kind: &str, contents: &str) -> Result<PathBuf> {
        let path = self.scratch.new_path(kind);
        self.scratch.write_private(&path, contents)?;
        Ok(path)
    }

    pub fn folder(&self) -> &Path {
        self.scratch.folder()
    }
}
