//! The settings in effect on a server, as a client's session sees them.

use crate::wire::Connection;
use anyhow::{Context, Result};

pub struct InEffect {
    pub name: String,
    /// With its unit, as SHOW gives it. Units of the raw numbers differ between versions.
    pub shown: String,
    pub raw: String,
    pub category: String,
    /// ALTER SYSTEM, ALTER DATABASE or ALTER ROLE set it, and so beat our configuration file.
    pub altered: bool,
}

pub fn read(session: &mut Connection) -> Result<Vec<InEffect>> {
    let rows = session
        .query(
            "SELECT lower(name), current_setting(name), setting, category,
                    (source IN ('global', 'database', 'user', 'database user')
                     OR coalesce(sourcefile, '') LIKE '%postgresql.auto.conf')::text
             FROM pg_settings",
        )
        .context("cannot read the server's settings")?;
    let setting = |row: &crate::wire::Row| {
        Ok(InEffect {
            name: row.get(0)?,
            shown: row.optional(1)?.unwrap_or_default(),
            raw: row.optional(2)?.unwrap_or_default(),
            category: row.get(3)?,
            altered: row.get(4)?,
        })
    };
    rows.iter().map(setting).collect()
}
