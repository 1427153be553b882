//! Data that is loaded once, and copied so that every measurement starts from the same state.

use super::cluster::DataFolder;
use super::config::DATABASE;
use super::{Cluster, Config, Server, prewarm, setup, tables};
use crate::bad_input;
use crate::builds::Build;
use crate::experiment::{SetupFile, Tables};
use crate::host::disk;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What goes into a template.
pub struct Recipe<'a> {
    pub tables: Option<&'a Tables>,
    pub setup: Vec<&'a SetupFile>,
    pub settle: bool,
    pub config: Config,
}

pub struct Template<'a> {
    original: Cluster<'a>,
    /// Copies that were used and not changed.
    spares: Mutex<Vec<DataFolder>>,
    pub can_prewarm: bool,
    /// The whole cluster on disk.
    pub bytes: u64,
    pub database_bytes: u64,
}

impl<'a> Template<'a> {
    /// `cluster` is fresh from initdb.
    pub fn load(cluster: Cluster<'a>, build: &'a Build, recipe: &Recipe) -> Result<Self> {
        let loading = recipe.config.clone().with([
            ("fsync", "off"),
            // Otherwise the data would depend on when a worker happened to come by.
            ("autovacuum", "off"),
            ("default_transaction_read_only", "off"),
        ]);
        let loading = loading.with(build.version.timeout_settings().iter().map(|name| (name, "0")));

        // Our own tables need no WAL, which would only make every copy larger.
        let server =
            Server::start(&cluster, build, &loading.clone().with(build.version.settings_for_least_wal()))?;
        server.administer("postgres")?.query(&format!("CREATE DATABASE {DATABASE}"))?;
        let mut session = server.administer(DATABASE)?;
        if let Some(tables) = recipe.tables {
            tables::load(&mut session, tables, &tables::Layout::default())?;
        }
        drop(session);
        server.stop()?;

        let server = Server::start(&cluster, build, &loading)?;
        recipe.setup.iter().try_for_each(|file| setup::run(&server, file))?;
        let mut session = server.administer(DATABASE)?;
        setup::restore_isolation(&server, &mut session)?;
        let can_prewarm = prewarm::install(&mut session)?;
        if recipe.settle {
            // In this order, the VACUUM also tidies the statistics that ANALYZE replaced.
            for statement in ["ANALYZE", build.version.full_vacuum_sql()] {
                session.query(statement).context("cannot settle the data")?;
            }
        }
        let database_bytes = session.query_row("SELECT pg_database_size(current_database())")?.get(0)?;
        // Before 11, it takes a second checkpoint to turn the load's WAL into spare files.
        session.query("CHECKPOINT")?;
        let (wal_folder, namer) = build.version.wal_folder_and_namer();
        let last_wal_file: String =
            session.query_row(&format!("SELECT {namer}({})", build.version.wal_position_sql()))?.get(0)?;
        drop(session);
        // A clean shutdown ends with a checkpoint.
        server.stop()?;

        if let Some(target) = disk::first_link(cluster.folder())? {
            return Err(bad_input!(
                "the setup made a tablespace in {}, which the copies of the data would share\n\
                 hint: leave tablespaces out of the setup",
                target.display()
            ));
        }
        remove_spare_wal(&cluster.folder().join(wal_folder), &last_wal_file)?;
        Ok(Template {
            bytes: disk::size(cluster.folder())?,
            original: cluster,
            spares: Mutex::default(),
            can_prewarm,
            database_bytes,
        })
    }

    /// A copy in the state that loading left. It goes to whichever side asks first, so one that
    /// happens to lie well on the disk favours none for long.
    pub fn lend(&self) -> Result<Cluster<'a>> {
        if let Some(folder) = self.spares().pop() {
            return Ok(Cluster { yard: self.original.yard, folder });
        }
        let copy = self.original.copy()?;
        disk::flush(copy.folder())?;
        Ok(copy)
    }

    /// Takes back a copy that was shut down cleanly, with its data unchanged.
    pub fn take_back(&self, copy: Cluster<'a>) {
        self.spares().push(copy.folder);
    }

    fn spares(&self) -> MutexGuard<'_, Vec<DataFolder>> {
        self.spares.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A side whose load left WAL files ready for reuse would be spared creating them in every round.
fn remove_spare_wal(folder: &Path, last_used: &str) -> Result<()> {
    let mut spare = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        spare.extend((name.len() == last_used.len() && name.as_str() > last_used).then_some(name));
    }
    spare.sort();
    // The shutdown's checkpoint may have reached into the first of them.
    spare.iter().skip(1).try_for_each(|name| Ok(fs::remove_file(folder.join(name))?))
}
