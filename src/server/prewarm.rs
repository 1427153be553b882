//! Fills shared buffers after a restart, which is far quicker than letting the workload do it.

use crate::wire::{self, Connection};
use anyhow::{Context, Result};

/// Declares pg_prewarm's function in a schema of our own, so that the user's setup is free to
/// install the extension or not. Returns false if the build lacks the module.
pub fn install(session: &mut Connection) -> Result<bool> {
    let done = session.query(
        "CREATE SCHEMA pgversus_tools;
         CREATE FUNCTION pgversus_tools.prewarm(regclass, text, text, int8, int8) RETURNS int8
           AS '$libdir/pg_prewarm', 'pg_prewarm' LANGUAGE C",
    );
    match done {
        Ok(_) => Ok(true),
        Err(wire::Error::Server(error)) if !error.ends_the_session() => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Reads the user's indexes and then tables, smallest first, until the buffers are nearly full.
pub fn prewarm(session: &mut Connection) -> Result<()> {
    session
        .query(
            "SELECT count(pgversus_tools.prewarm(oid, 'buffer', 'main', 0, least(pages, room) - 1))
             FROM (SELECT oid, pages,
                          (SELECT setting::int8 * 19 / 20 FROM pg_settings WHERE name = 'shared_buffers')
                            - (sum(pages) OVER (ORDER BY relkind <> 'i', pages, oid))::int8 + pages AS room
                   FROM (SELECT oid, relkind, pg_relation_size(oid) / current_setting('block_size')::int AS pages
                         FROM pg_class
                         WHERE oid >= 16384 AND relkind IN ('r', 'i', 'm', 't') AND relpersistence <> 't') sizes
                  ) queue
             WHERE pages > 0 AND room > 0",
        )
        .context("cannot warm the buffers")?;
    Ok(())
}
