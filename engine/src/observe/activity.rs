//! Totals from the statistics views, made exact.
//!
//! A backend keeps its counts to itself for up to a second, or until it exits; and before 15, a reader
//! may be handed a file that is half a second old. So these are read only while no client is connected,
//! and only from a file that was written since.

use crate::host::child;
use crate::store::Activity;
use crate::version::Version;
use crate::wire::Connection;
use anyhow::{Context, Result};
use std::time::{Duration, Instant};

/// For backends to exit. One that drops many temporary tables takes a while.
const PATIENCE: Duration = Duration::from_secs(5);
/// The oldest that a file of statistics may be.
const LONGEST_LAG: Duration = Duration::from_millis(550);

impl Activity {
    /// No client may have connected since the server started.
    pub fn at_start(session: &mut Connection, version: Version) -> Result<Self> {
        Ok(read(session, version, "NULL")?.0)
    }

    /// None if some client stays connected.
    pub fn once_clients_left(session: &mut Connection, version: Version) -> Result<Option<Self>> {
        let began = Instant::now();
        let others = format!(
            "SELECT count(*), clock_timestamp() FROM pg_stat_get_activity(NULL)
             WHERE client_port IS NOT NULL AND {} <> pg_backend_pid()",
            version.pid_column()
        );
        let left_at: String = loop {
            let row = session.query_row(&others)?;
            match row.get::<u64>(0)? {
                0 => break row.get(1)?,
                _ if began.elapsed() > PATIENCE => return Ok(None),
                _ => child::pause_since(began),
            }
        };
        let is_fresh = match version.statistics_time_sql() {
            Some(written_at) => format!("{written_at} >= '{left_at}'"),
            None => "NULL".to_owned(),
        };
        let left = Instant::now();
        loop {
            let is_overdue = left.elapsed() > LONGEST_LAG;
            match read(session, version, &is_fresh)? {
                (activity, is_fresh) if is_fresh || is_overdue => return Ok(Some(activity)),
                _ => std::thread::sleep(LONGEST_LAG / 20),
            }
        }
    }

    pub fn since(self, earlier: Activity) -> Activity {
        let growth = |count: fn(&Activity) -> u64| count(&self).saturating_sub(count(&earlier));
        let if_known =
            |count: fn(&Activity) -> Option<u64>| Some(count(&self)?.saturating_sub(count(&earlier)?));
        Activity {
            buffers: growth(|all| all.buffers),
            buffer_reads: growth(|all| all.buffer_reads),
            temp_files: if_known(|all| all.temp_files),
            temp_bytes: if_known(|all| all.temp_bytes),
            pages_written: growth(|all| all.pages_written),
            checkpoints: growth(|all| all.checkpoints),
            autovacuums: growth(|all| all.autovacuums),
            vacuums: growth(|all| all.vacuums),
        }
    }
}

/// Also returns whether `is_fresh` held. The database's totals keep the tables that were dropped.
fn read(session: &mut Connection, version: Version, is_fresh: &str) -> Result<(Activity, bool)> {
    let sql = format!(
        "SELECT pg_stat_get_db_blocks_fetched(d.oid) - catalogs.fetched, pg_stat_get_db_blocks_hit(d.oid) - catalogs.hit,
                {}, {}, {}, own.*, coalesce({is_fresh}, false)::text
         FROM pg_catalog.pg_database d,
              (SELECT sum(pg_stat_get_blocks_fetched(oid)) AS fetched, sum(pg_stat_get_blocks_hit(oid)) AS hit
               FROM pg_catalog.pg_class WHERE oid < 16384 AND NOT relisshared) catalogs,
              (SELECT {}, {} FROM pg_catalog.pg_stat_user_tables) own
         WHERE datname = current_database()",
        version.temporary_files_sql(),
        version.pages_written_sql(),
        version.checkpoints_sql(),
        version.autovacuums_sql(),
        version.vacuums_sql(),
    );
    let row = session.query_row(&sql).context("cannot read the statistics views")?;
    let (fetched, hit): (i64, i64) = (row.get(0)?, row.get(1)?);
    let activity = Activity {
        buffers: fetched.max(0) as u64,
        buffer_reads: (fetched - hit).max(0) as u64,
        temp_files: row.optional(2)?,
        temp_bytes: row.optional(3)?,
        pages_written: row.get(4)?,
        checkpoints: row.get(5)?,
        autovacuums: row.get(6)?,
        vacuums: row.get(7)?,
    };
    Ok((activity, row.get(8)?))
}
