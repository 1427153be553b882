//! The result store: one SQLite file. It holds what was measured, and no judgement of it.
//!
//! Stored shapes are declared in this folder. Old stores must keep opening, so a new field needs a default.

mod case;
mod catalog;
mod estimates;
mod evidence;
mod execution;
mod experiment;
mod fingerprint;
mod join;
mod latency;
mod read;
mod readings;
mod replay;
mod round;
mod run;
mod series;
mod shares;
mod side;
mod soak;
mod statement;
mod statement_shape;
mod step;
mod sweep;
mod timeline;
mod write;

pub use case::*;
pub use catalog::*;
pub use evidence::*;
pub use execution::*;
pub use latency::*;
pub use read::Listing;
pub use readings::*;
pub use replay::ReplayRecord;
pub use round::*;
pub use run::*;
pub use series::*;
pub use shares::Export;
pub use side::*;
pub use soak::*;
pub use statement::*;
pub use statement_shape::Shape;
pub use step::*;
pub use timeline::*;

use crate::host::home::Home;
use anyhow::{Context, Result, bail};
use rusqlite::{Connection, TransactionBehavior};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

const FIRST_RELEASED_FORMAT: usize = 6;
/// Each brings the format one version further. A released one never changes.
const MIGRATIONS: [&str; 1] = [include_str!("to-format-7.sql")];
const FORMAT: usize = FIRST_RELEASED_FORMAT + MIGRATIONS.len();

pub struct Store {
    database: Connection,
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        let path = home.store()?;
        // Even reading may have to create it, or to bring it to this release's format.
        let opened = Self::open_file(&path).or_else(|error| require_writable(&path).and(Err(error)));
        opened.with_context(|| format!("cannot open the result store {}", path.display()))
    }

    pub fn open_to_write(home: &Home) -> Result<Self> {
        let store = Self::open(home)?;
        let path = home.store()?;
        require_writable(&path)
            .with_context(|| format!("cannot add to the result store {}", path.display()))?;
        Ok(store)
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
        if format_of(&database)? != FORMAT {
            // Read again under the write lock: another process may be at the same point.
            let migration = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let pending = match format_of(&migration)? {
                0 => &[include_str!("schema.sql")],
                format @ FIRST_RELEASED_FORMAT..=FORMAT => &MIGRATIONS[format - FIRST_RELEASED_FORMAT..],
                1..FIRST_RELEASED_FORMAT => {
                    bail!("no release of pgversus wrote it\nhint: set PGVERSUS_HOME to another folder")
                }
                _ => {
                    bail!("a newer pgversus wrote it\nhint: upgrade, or set PGVERSUS_HOME to another folder")
                }
            };
            pending.iter().try_for_each(|sql| migration.execute_batch(sql))?;
            migration.pragma_update(None, "user_version", FORMAT)?;
            migration.commit()?;
        }
        Ok(Store { database })
    }
}

/// SQLite keeps its journal beside the file.
fn require_writable(path: &Path) -> Result<()> {
    path.ancestors().take(2).filter(|it| it.exists()).try_for_each(|it| {
        nix::unistd::access(it, nix::unistd::AccessFlags::W_OK).map_err(|error| {
            crate::bad_input!(
                "{} cannot be written: {}\nhint: make it writable, or set PGVERSUS_HOME to a folder that you can write to",
                it.display(),
                error.desc()
            )
        })
    })
}

fn format_of(database: &Connection) -> Result<usize> {
    Ok(database.pragma_query_value(None, "user_version", |row| row.get(0))?)
}
