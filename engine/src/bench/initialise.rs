//! `bench -i`: pgbench's tables, in the database that the user names.

use crate::conninfo::Conninfo;
use crate::data::{self, Layout};
use crate::experiment::Tables;
use crate::host::interrupt::PendingCleanup;
use crate::version::Version;
use crate::{bad_input, progress, wire};
use anyhow::Result;
use std::time::Instant;

pub fn initialise(conninfo: &Conninfo, tables: &Tables, layout: &Layout) -> Result<()> {
    let (_, mut session) = wire::locate(conninfo)?;
    if layout.partitions > 0
        && !Version::reported(&session.query_row("SHOW server_version")?.get::<String>(0)?)?
            .has_partitioned_keys()
    {
        return Err(bad_input!("--partitions needs PostgreSQL 11 or later"));
    }
    let _cleanup = PendingCleanup::begin();
    let (start, mut times) = (Instant::now(), Vec::new());
    for step in tables.steps.letters() {
        let (doing, name) = match step {
            'd' => ("dropping old tables", "drop tables"),
            't' => ("creating tables", "create tables"),
            'g' => ("generating data (client-side)", "client-side generate"),
            'G' => ("generating data (server-side)", "server-side generate"),
            'v' => ("vacuuming", "vacuum"),
            'p' => ("creating primary keys", "primary keys"),
            _ => ("creating foreign keys", "foreign keys"),
        };
        progress::note(&format!("{doing}..."));
        let began = Instant::now();
        data::run_init_step(&mut session, step, tables.scale, layout)?;
        times.push(format!("{name} {:.2} s", began.elapsed().as_secs_f64()));
    }
    progress::note(&format!("done in {:.2} s ({}).", start.elapsed().as_secs_f64(), times.join(", ")));
    Ok(())
}
