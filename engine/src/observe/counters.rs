//! A server's running totals of writing and background work.

use crate::version::Version;
use crate::wire::Connection;
use anyhow::{Context, Result};

/// Exact at the moment of reading, and cheap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Writes {
    /// Transactions that took an id, which every change of data does.
    pub transactions: u64,
    pub wal_bytes: u64,
}

impl Writes {
    pub fn read(session: &mut Connection, version: Version) -> Result<Self> {
        let sql =
            format!("SELECT txid_snapshot_xmax(txid_current_snapshot()), {}", version.wal_position_sql());
        let row = session.query_row(&sql).context("cannot read the WAL position")?;
        Ok(Writes { transactions: row.get(0)?, wal_bytes: wal_bytes_at(&row.get::<String>(1)?, version)? })
    }

    pub fn since(self, earlier: Writes) -> Writes {
        Writes {
            transactions: self.transactions.saturating_sub(earlier.transactions),
            wal_bytes: self.wal_bytes.saturating_sub(earlier.wal_bytes),
        }
    }
}

fn wal_bytes_at(position: &str, version: Version) -> Result<u64> {
    version.wal_bytes_at(position).with_context(|| format!("`{position}` is not a position in the WAL"))
}

/// From the statistics views, which lag by up to a second.
#[derive(Clone, Copy, Debug)]
pub struct Upkeep {
    pub checkpoints: u64,
    pub autovacuums: u64,
    pub dead_rows: u64,
    /// What the next checkpoint has to cover. Before 9.6, the server cannot tell.
    pub wal_since_checkpoint: Option<u64>,
}

impl Upkeep {
    pub fn read(session: &mut Connection, version: Version) -> Result<Self> {
        let sql = format!(
            "SELECT {}, {}, coalesce(sum(n_dead_tup), 0), {}
             FROM pg_stat_user_tables",
            version.checkpoints_sql(),
            version.autovacuums_sql(),
            version
                .redo_position_sql()
                .map_or("NULL".into(), |redo| format!("{} - {redo}", version.wal_position_sql())),
        );
        let row = session.query_row(&sql).context("cannot read the statistics views")?;
        Ok(Upkeep {
            checkpoints: row.get(0)?,
            autovacuums: row.get(1)?,
            dead_rows: row.get(2)?,
            wal_since_checkpoint: row.optional(3)?,
        })
    }
}
