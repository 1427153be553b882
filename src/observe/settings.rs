//! The settings in effect on a server, as a client's session sees them.

use crate::version::Version;
use crate::wire::Connection;
use anyhow::{Context, Result};

pub struct InEffect {
    pub name: String,
    /// With its unit, as SHOW gives it. Units of the raw numbers differ between versions.
    pub shown: String,
    pub raw: String,
    pub category: String,
    /// When it can be changed: "user" and "superuser" mean in any session.
    pub context: String,
    /// ALTER SYSTEM, ALTER DATABASE or ALTER ROLE set it, and so beat our configuration file.
    pub altered: bool,
}

/// These take their settings only if they are loaded when the server or session starts.
const NEED_PRELOADING: [&str; 2] = ["auto_explain", "pg_stat_statements"];

/// Why the setting `name` can do nothing on this server, if that is so.
pub fn reason_for_no_effect(
    name: &str,
    in_effect: &[InEffect],
    session: &mut Connection,
    version: Version,
) -> Result<Option<String>> {
    if version.has_jit() && (name == "jit" || name.starts_with("jit_")) {
        let available: bool =
            session.query_row("SET LOCAL jit = on; SELECT pg_jit_available()::text")?.get(0)?;
        return Ok((!available).then(|| "the build has no JIT module".to_owned()));
    }
    let module =
        name.split_once('.').map(|(module, _)| module).filter(|module| NEED_PRELOADING.contains(module));
    let unloaded = module.filter(|_| !in_effect.iter().any(|setting| setting.name == name));
    Ok(unloaded.map(|module| format!("{module} is not in shared_preload_libraries")))
}

pub fn read(session: &mut Connection) -> Result<Vec<InEffect>> {
    let rows = session
        .query(
            "SELECT lower(name), current_setting(name), setting, category,
                    (source IN ('global', 'database', 'user', 'database user')
                     OR coalesce(sourcefile, '') LIKE '%postgresql.auto.conf')::text, context
             FROM pg_catalog.pg_settings",
        )
        .context("cannot read the server's settings")?;
    let setting = |row: &crate::wire::Row| {
        Ok(InEffect {
            name: row.get(0)?,
            shown: row.optional(1)?.unwrap_or_default(),
            raw: row.optional(2)?.unwrap_or_default(),
            category: row.get(3)?,
            altered: row.get(4)?,
            context: row.get(5)?,
        })
    };
    rows.iter().map(setting).collect()
}
