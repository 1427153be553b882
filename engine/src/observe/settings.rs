//! The settings in effect on a server, as a client's session sees them.

use crate::experiment::Setting;
use crate::version::Version;
use crate::wire::Connection;
use anyhow::{Context, Result};
use postgres_protocol::escape::escape_literal;
use std::collections::BTreeMap;

pub struct InEffect {
    pub name: String,
    /// With its unit, as SHOW gives it. Units of the raw numbers differ between versions.
    pub shown: String,
    pub raw: String,
    /// Of `raw`, such as "8kB".
    pub unit: Option<String>,
    pub category: String,
    /// When it can be changed: "user" and "superuser" mean in any session.
    pub context: String,
    /// As pg_settings names it.
    pub source: String,
    /// ALTER SYSTEM, ALTER DATABASE or ALTER ROLE set it, and so beat our configuration file.
    pub altered: bool,
}

impl InEffect {
    /// Whether the server took the configuration file's value without complaint, and uses another.
    pub fn departs_from(&self, wanted: &str) -> bool {
        let unit = self.unit.as_deref().map_or(Some(1.0), Setting::amount);
        let has_a_unit = wanted.ends_with(|c: char| c.is_ascii_alphabetic());
        let asked = Setting::amount(wanted)
            .zip(unit)
            .map(|(asked, unit)| if has_a_unit { asked / unit } else { asked });
        match asked.zip(self.raw.parse::<f64>().ok()) {
            // Zero and less mean "off" or "work it out", and a leading zero means octal.
            Some(_) if wanted.starts_with(['-', '0']) => false,
            Some((asked, used)) => (asked - used).abs() > (asked * 1e-5).max(1.0),
            None => self.source != "configuration file" && !self.shown.eq_ignore_ascii_case(wanted),
        }
    }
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
    let own = in_effect.iter().find(|setting| setting.name == name);
    let shown = |name: &str| {
        in_effect.iter().find(|setting| setting.name == name).map(|setting| setting.shown.as_str())
    };
    if name == "huge_pages" && shown(name) == Some("try") && shown("huge_pages_status") == Some("off") {
        return Ok(Some("the machine had no huge pages to give".to_owned()));
    }
    if let Some(setting) = own.filter(|_| ["default_tablespace", "temp_tablespaces"].contains(&name)) {
        let known = session.query("SELECT spcname FROM pg_catalog.pg_tablespace")?;
        let known = known.iter().map(|row| row.get::<String>(0)).collect::<Result<Vec<_>, _>>()?;
        let mut named = setting
            .raw
            .split(',')
            .map(|space| space.trim().trim_matches('"'))
            .filter(|space| !space.is_empty());
        let missing = named.find(|space| !known.iter().any(|known| known.eq_ignore_ascii_case(space)));
        return Ok(missing.map(|space| format!("there is no tablespace {space}")));
    }
    let module = name.split_once('.').map(|(module, _)| module).filter(|_| own.is_none());
    Ok(module.and_then(|module| match crate::words::closest(module, NEED_PRELOADING)? {
        meant if meant == module => Some(format!("{module} is not in shared_preload_libraries")),
        meant => Some(format!("there is no module {module}; {meant} may be meant")),
    }))
}

/// The values of those of `names` that the server lists, for comparing one start with another.
pub fn values_of<'a>(
    names: impl Iterator<Item = &'a String>,
    session: &mut Connection,
) -> Result<BTreeMap<String, String>> {
    let mut names = Vec::from_iter(names.map(|name| escape_literal(name)));
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    names.push(escape_literal("huge_pages_status"));
    let sql = format!(
        "SELECT lower(name), current_setting(name) FROM pg_catalog.pg_settings WHERE lower(name) IN ({})",
        names.join(", ")
    );
    session.query(&sql)?.iter().map(|row| Ok((row.get(0)?, row.optional(1)?.unwrap_or_default()))).collect()
}

pub fn read(session: &mut Connection) -> Result<Vec<InEffect>> {
    let rows = session
        .query(
            "SELECT lower(name), current_setting(name), setting, category,
                    (source IN ('global', 'database', 'user', 'database user')
                     OR coalesce(sourcefile, '') LIKE '%postgresql.auto.conf')::text, context, source, unit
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
            source: row.get(6)?,
            unit: row.optional(7)?.filter(|unit: &String| !unit.is_empty()),
        })
    };
    rows.iter().map(setting).collect()
}

/// For every setting, its values if it is one of a few words.
pub fn choices(session: &mut Connection) -> Result<BTreeMap<String, Vec<String>>> {
    let rows = session.query(
        "SELECT lower(name), CASE vartype WHEN 'bool' THEN 'on,off' ELSE array_to_string(enumvals, ',') END
         FROM pg_catalog.pg_settings",
    )?;
    let values = |listed: Option<String>| listed.as_deref().map(Setting::split_values).unwrap_or_default();
    rows.iter().map(|row| Ok((row.get(0)?, values(row.optional(1)?)))).collect()
}

pub fn number(settings: &[InEffect], name: &str) -> Result<u64> {
    let found = settings.iter().find(|setting| setting.name == name);
    found
        .and_then(|setting| setting.raw.parse().ok())
        .with_context(|| format!("the server does not report {name}"))
}
