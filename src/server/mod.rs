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
pub use config::{Config, DATABASE};
pub use instance::{Server, StartFailure};
pub use prewarm::{fill_buffers, map_buffers};
pub use tables::bytes_at_scale;
pub use template::{Recipe, Template};

use crate::builds::Build;
use crate::host::account::Account;
use crate::host::home::Home;
use crate::host::launcher::Launcher;
use crate::host::scratch::Scratch;
use crate::wire::Password;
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

    pub fn folder(&self) -> &std::path::Path {
        self.scratch.folder()
    }
}
