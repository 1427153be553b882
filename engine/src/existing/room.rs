//! How many more connections a server will take.

use crate::bad_input;
use crate::wire::Connection;
use crate::words;
use anyhow::Result;

/// Whether a superuser's clients may have the connections that are kept for emergencies.
#[derive(Clone, Copy, PartialEq)]
pub enum Reserve {
    Spare,
    Use,
}

pub struct FreeConnections {
    free: i64,
    /// The tightest limit, in words.
    limit: String,
}

/// Our own sessions do not count as taken.
pub fn free_connections(session: &mut Connection, reserve: Reserve) -> Result<FreeConnections> {
    let row = session.query_row(&format!(
        "WITH taken AS (SELECT * FROM pg_catalog.pg_stat_activity
                        WHERE datid IS NOT NULL AND usesysid IS NOT NULL
                          AND application_name <> current_setting('application_name')),
              me AS (SELECT * FROM pg_catalog.pg_roles WHERE rolname = session_user)
         SELECT current_setting('max_connections')::int - (SELECT count(*) FROM taken)
                  - (SELECT CASE WHEN {} AND me.rolsuper THEN 0 ELSE sum(setting::int) END FROM pg_catalog.pg_settings
                     WHERE name IN ('superuser_reserved_connections', 'reserved_connections')),
                'max_connections=' || current_setting('max_connections')
         FROM me
         UNION ALL SELECT rolconnlimit - (SELECT count(*) FROM taken WHERE usename = rolname),
                          'the role''s limit of ' || rolconnlimit
         FROM me WHERE rolconnlimit >= 0 AND NOT rolsuper
         UNION ALL SELECT datconnlimit - (SELECT count(*) FROM taken WHERE datid = d.oid),
                          'the database''s limit of ' || datconnlimit
         FROM me, pg_catalog.pg_database d WHERE datname = current_database() AND datconnlimit >= 0 AND NOT rolsuper
         ORDER BY 1 LIMIT 1",
        reserve == Reserve::Use
    ))?;
    Ok(FreeConnections { free: row.get(0)?, limit: row.get(1)? })
}

impl FreeConnections {
    pub fn require(&self, connections: usize, cure: &str) -> Result<()> {
        if connections as i64 <= self.free {
            return Ok(());
        }
        Err(bad_input!(
            "the clients need {}, and {} leaves {} free\nhint: {cure}",
            words::count(connections, "connection"),
            self.limit,
            self.free.max(0)
        ))
    }
}
