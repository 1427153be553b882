//! Values for the parameters that meet no column.

use crate::wire::Connection;
use anyhow::Result;

/// So many sizes of a range, a list or an offset are tried, the smallest first.
pub const EXTENTS: usize = 7;
const AMOUNTS: [&str; EXTENTS] = ["1", "5", "25", "100", "500", "2500", "10000"];
const INTERVALS: [&str; EXTENTS] = ["1 minute", "1 hour", "1 day", "7 days", "30 days", "1 year", "10 years"];

pub struct ParameterType {
    /// Any value of it that is cheap to handle.
    pub plain: Option<String>,
    pub extents: Option<[&'static str; EXTENTS]>,
}

impl ParameterType {
    pub fn of(session: &mut Connection, oid: u32) -> Result<Self> {
        let row = session.query_row(&format!(
            "SELECT typname, typcategory, (SELECT min(enumlabel::text) FROM pg_catalog.pg_enum WHERE enumtypid = t.oid)
             FROM pg_catalog.pg_type t WHERE oid = {oid}"
        ))?;
        let (name, category, label): (String, char, Option<String>) =
            (row.get(0)?, row.get(1)?, row.optional(2)?);
        let plain = match (name.as_str(), category) {
            ("json" | "jsonb", _) | (_, 'A') => Some("{}"),
            ("uuid", _) => Some("00000000-0000-4000-8000-000000000000"),
            ("bytea", _) | (_, 'N' | 'S' | 'B') if !name.starts_with("reg") => Some("1"),
            (_, 'D') => Some("2026-01-01 12:00"),
            (_, 'T') => Some(INTERVALS[2]),
            (_, 'I') => Some("127.0.0.1"),
            _ => label.as_deref(),
        };
        let extents = [('N', AMOUNTS), ('T', INTERVALS)].into_iter().find(|(own, _)| *own == category);
        Ok(ParameterType { plain: plain.map(str::to_owned), extents: extents.map(|(_, all)| all) })
    }
}
