//! Fills shared buffers after a restart, which is far quicker than letting the workload do it.

use crate::version::Version;
use crate::wire::{self, Connection};
use anyhow::{Context, Result};
use postgres_protocol::escape::escape_literal;

const AS_SUPERUSER: &str = "pgversus_tools.as_superuser";

/// Declares pg_prewarm's function in a schema of our own, so that the user's setup is free to
/// install the extension or not. Returns false if the build lacks the module.
pub fn install(session: &mut Connection, has_a_role: bool) -> Result<bool> {
    // The role's own backends are to touch the buffers, whatever it may read.
    let for_the_role = has_a_role.then(|| {
        format!(
            "CREATE FUNCTION {AS_SUPERUSER}(text) RETURNS void AS 'BEGIN EXECUTE $1; END' LANGUAGE plpgsql SECURITY DEFINER;
             GRANT USAGE ON SCHEMA pgversus_tools TO PUBLIC;
             GRANT EXECUTE ON FUNCTION {AS_SUPERUSER}(text) TO PUBLIC"
        )
    });
    let done = session.query(&format!(
        "CREATE SCHEMA pgversus_tools;
         CREATE FUNCTION pgversus_tools.prewarm(regclass, text, text, int8, int8) RETURNS int8
           AS '$libdir/pg_prewarm', 'pg_prewarm' LANGUAGE C;
         {}",
        for_the_role.unwrap_or_default()
    ));
    match done {
        Ok(_) => Ok(true),
        Err(wire::Error::Server(error)) if !error.ends_the_session() => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Reads the user's indexes and then tables, smallest first, until the buffers are nearly full.
pub fn fill_buffers(admin: &mut Connection) -> Result<()> {
    const FILL: &str = "SELECT count(pgversus_tools.prewarm(oid, 'buffer', 'main', 0, least(pages, room) - 1))
             FROM (SELECT oid, pages,
                          (SELECT setting::int8 * 19 / 20 FROM pg_settings WHERE name = 'shared_buffers')
                            - (sum(pages) OVER (ORDER BY relkind <> 'i', pages, oid))::int8 + pages AS room
                   FROM (SELECT oid, relkind, pg_relation_size(oid) / current_setting('block_size')::int AS pages
                         FROM pg_class
                         WHERE oid >= 16384 AND relkind IN ('r', 'i', 'm', 't') AND relpersistence <> 't') sizes
                  ) queue
             WHERE pages > 0 AND room > 0";
    admin.query(FILL).context("cannot warm the buffers")?;
    Ok(())
}

/// A backend faults on its first touch of each 64 kB of the buffers, which a random workload takes
/// most of a second to get through. Here each client fetches one row from every eighth page instead.
/// The data must fit the buffers. The clients' settings are left as they were, and so are the statistics.
pub fn map_buffers<'a>(
    admin: &mut Connection,
    clients: impl Iterator<Item = &'a mut Connection>,
    version: Version,
) -> Result<()> {
    let touches = admin.query(
        "SELECT format('SELECT count(*) FROM ONLY %I.%I WHERE ctid = ANY (ARRAY(
                          SELECT format(''(%%s,1)'', page)::tid FROM generate_series(0, %s, 8) page));',
                       (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname, relpages - 1)
         FROM pg_class
         WHERE oid >= 16384 AND relkind IN ('r', 'm') AND relpersistence <> 't' AND relpages >= 128",
    )?;
    let touches: String = touches.iter().map(|row| row.get::<String>(0)).collect::<Result<_, _>>()?;
    let timeouts = version.timeout_settings().iter().map(|name| format!("SET LOCAL {name} = 0;"));
    let begin = format!("BEGIN; {}", String::from_iter(timeouts));
    let mut work = format!(
        "SET LOCAL track_counts = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_tidscan = on; {touches}"
    );
    if admin.query_row(&format!("SELECT (to_regproc('{AS_SUPERUSER}') IS NOT NULL)::text"))?.get(0)? {
        work = format!("SELECT {AS_SUPERUSER}({})", escape_literal(&work));
    }
    for client in clients.filter(|_| !touches.is_empty()) {
        for statements in [&begin, &work, "COMMIT"] {
            client.query(statements).context("cannot warm a client's backend")?;
        }
    }
    Ok(())
}
