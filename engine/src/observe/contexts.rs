//! A backend's memory contexts, as pg_log_backend_memory_contexts() writes them to the log.
//!
//! That works in the middle of a statement, and costs the backend no memory.

use crate::store::Contexts;
use crate::wire::Connection;
use anyhow::Result;
use regex::Regex;
use std::collections::BTreeMap;

/// Of one parent, the server lists this many children, and sums up the others.
const MOST_LISTED: usize = 100;
const MOST_NAMES: usize = 60;

impl Contexts {
    /// None until the log holds the whole of it.
    pub fn from_log(log: &str) -> Result<Option<Self>> {
        let Some(total) = Regex::new(r"Grand total: (\d+) bytes")?.captures(log) else { return Ok(None) };
        let entry = Regex::new(
            r"LOG:  level: (?<level>\d+); (?:\d+ more child contexts containing |(?<name>[^:\n]*): )(?<bytes>\d+) total in",
        )?;
        // For each level, the names of the current parent's children.
        let (mut sums, mut siblings) = (BTreeMap::<&str, u64>::new(), Vec::<Vec<&str>>::new());
        for found in entry.captures_iter(log) {
            let name = match found.name("name") {
                Some(name) => {
                    siblings.resize(found["level"].parse::<u8>()? as usize + 1, Vec::new());
                    siblings.last_mut().into_iter().for_each(|names| names.push(name.as_str()));
                    name.as_str()
                }
                // Versions differ in which level they print here. The unlisted ones are taken to be like the listed.
                None => {
                    let full = siblings.iter_mut().rfind(|names| names.len() >= MOST_LISTED);
                    let names = full.map(std::mem::take).unwrap_or_default();
                    let commonest =
                        names.iter().max_by_key(|name| names.iter().filter(|other| other == name).count());
                    commonest.copied().unwrap_or("others")
                }
            };
            *sums.entry(name).or_default() += found["bytes"].parse::<u64>()?;
        }
        let mut largest = Vec::from_iter(sums);
        largest.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        let bytes =
            largest.into_iter().take(MOST_NAMES).map(|(name, bytes)| (name.to_owned(), bytes)).collect();
        Ok(Some(Contexts { total_bytes: total[1].parse()?, bytes, ..Contexts::default() }))
    }
}

/// Where a server cannot name its contexts: how large one backend's buffers for temporary tables may get.
/// It is 0 if no session has had such a table. initdb's own schema for them has a low id.
pub fn temp_buffers_bytes(session: &mut Connection) -> Result<u64> {
    let row = session.query_row(
        "SELECT setting::bigint * current_setting('block_size')::bigint
                * EXISTS (SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname ~ '^pg_temp_' AND oid >= 16384)::int
         FROM pg_catalog.pg_settings WHERE name = 'temp_buffers'",
    )?;
    Ok(row.get(0)?)
}
