//! Scratch clusters: creating, configuring, loading, copying, starting and stopping them.

mod cluster;
mod config;
mod instance;
mod log;
mod prewarm;
mod setup;
mod tables;
mod template;

pub use cluster::Cluster;
pub use config::{Config, DATABASE, backend_bytes};
pub use instance::{Server, StartFailure};
pub use log::Log;
pub use prewarm::{fill_buffers, map_buffers};
pub use setup::run_with as run_setup;
pub use tables::{Layout, bytes_at_scale, load as load_tables, run_step as run_init_step, scale_of_tables};
pub use template::{Recipe, Template};

use crate::builds::Build;
use crate::conninfo::Password;
use crate::host::account::Account;
use crate::host::home::Home;
use crate::host::launcher::Launcher;
use crate::host::scratch::Scratch;
use anyhow::Result;

/// What one run's servers share. Clusters and servers borrow it, so they end before it does.
pub struct Yard {
    launcher: Launcher,
    scratch: Scratch,
    /// Needed over TCP alone. The socket's folder is its own guard.
    password: Password,
}

impl Yard {
    pub fn open(home: &Home, builds: &[Build]) -> Result<Self> {
        let account = Account::for_servers()?;
        let scratch = Scratch::create(&home.scratch()?, &account)?;
        let mut needed: Vec<_> = builds.iter().map(|build| build.info.path.clone()).collect();
        needed.push(scratch.folder().to_owned());
        Ok(Yard { launcher: Launcher::new(account, &needed)?, scratch, password: Password::random() })
    }

    pub fn account(&self) -> &Account {
        self.launcher.account()
    }

    /// Writes a file for a program that runs as the user. It lasts as long as the run.
    pub fn private_file(&self, kind: &str, contents: &str) -> Result<std::path::PathBuf> {
        let path = self.scratch.new_path(kind);
        self.scratch.write_private(&path, contents)?;
        Ok(path)
    }

    pub fn folder(&self) -> &std::path::Path {
        self.scratch.folder()
    }
}
