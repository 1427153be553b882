//! The tables whose row security a session has passed by.

use crate::script::words_of;
use crate::version::Version;
use crate::wire::{Connection, Error};

/// Whether the session could see other rows than the application. A role that the user has named is the
/// application's, even if it owns the tables, but a superuser is not taken for that.
pub fn is_in_doubt(session: &mut Connection, version: Version, role_is_named: bool) -> Result<bool, Error> {
    let any = format!(
        "SELECT 1 FROM pg_catalog.pg_class
         WHERE relrowsecurity AND (NOT {role_is_named} OR pg_catalog.current_setting('is_superuser') = 'on') LIMIT 1"
    );
    Ok(version.has_row_security() && !session.query(&any)?.is_empty())
}

/// A transaction's locks tell what it has reached, also through views, functions and triggers. If a statement has
/// `ended` its transaction, only the names in its text are left to go by.
pub fn bypassed(session: &mut Connection, ended: Option<&str>) -> Result<Vec<String>, Error> {
    let rows = session.query(
        "SELECT oid::pg_catalog.regclass::text, pg_catalog.lower(relname),
                (oid IN (SELECT relation FROM pg_catalog.pg_locks
                         WHERE pid = pg_catalog.pg_backend_pid() AND relation IS NOT NULL))::text
         FROM pg_catalog.pg_class WHERE relrowsecurity AND NOT pg_catalog.row_security_active(oid)",
    )?;
    let (named, mut tables) = (Vec::from_iter(ended.into_iter().flat_map(words_of)), Vec::new());
    for row in rows {
        if row.get(2)? || named.contains(&row.get(1)?) {
            tables.push(row.get(0)?);
        }
    }
    Ok(tables)
}
