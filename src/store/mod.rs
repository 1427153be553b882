//! The result store: one SQLite file. It holds what was measured, and no judgement of it.

mod catalog;
mod estimates;
mod evidence;
mod join;
mod read;
mod records;
mod series;
mod shares;
mod soak;
mod step;
mod write;

pub use catalog::*;
pub use evidence::*;
pub use join::Merged;
pub use read::Listing;
pub use records::*;
pub use series::*;
pub use shares::Export;
pub use soak::*;
pub use step::*;

use crate::host::home::Home;
use anyhow::{Context, Result, bail};
use rusqlite::{Connection, TransactionBehavior};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

/// Each brings the format one version further. A released one never changes.
const MIGRATIONS: [&str; 6] = [
    include_str!("format-1.sql"),
    include_str!("format-2.sql"),
    include_str!("format-3.sql"),
    include_str!("format-4.sql"),
    include_str!("format-5.sql"),
    include_str!("format-6.sql"),
];

pub struct Store {
    database: Connection,
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        let path = home.store()?;
        Self::open_file(&path).with_context(|| format!("cannot open the result store {}", path.display()))
    }

    /// For a run that is not to be kept.
    pub fn in_memory() -> Result<Self> {
        Self::migrated(Connection::open_in_memory()?)
    }

    fn open_file(path: &Path) -> Result<Self> {
        // Scripts and settings may be confidential, and SQLite would create it for all to read.
        if !path.exists() {
            File::options().append(true).create(true).mode(0o600).open(path)?;
        }
        Self::migrated(Connection::open(path)?)
    }

    fn migrated(mut database: Connection) -> Result<Self> {
        database.busy_timeout(Duration::from_secs(60))?;
        database.pragma_update(None, "foreign_keys", true)?;
        if format_of(&database)? != MIGRATIONS.len() {
            // Read again under the write lock: another process may be at the same point.
            let migration = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let Some(pending) = MIGRATIONS.get(format_of(&migration)?..) else {
                bail!("a newer pgversus wrote it\nhint: upgrade, or set PGVERSUS_HOME to another folder");
            };
            pending.iter().try_for_each(|sql| migration.execute_batch(sql))?;
            migration.pragma_update(None, "user_version", MIGRATIONS.len())?;
            migration.commit()?;
        }
        Ok(Store { database })
    }
}

fn format_of(database: &Connection) -> Result<usize> {
    Ok(database.pragma_query_value(None, "user_version", |row| row.get(0))?)
}
