//! Dead index entries that a VACUUM left behind.
//!
//! Only VERBOSE tells of them, and the user's VACUUM had none. So we vacuum again, on data that is about
//! to be thrown away, and see how many dead items were there before ours made any.

use crate::version::Version;
use crate::wire::Connection;
use anyhow::{Context, Result};
use regex::Regex;
use serde::{Deserialize, Serialize};

/// It is part of the store's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leftover {
    pub table: String,
    /// In each of its indexes.
    pub entries: u64,
    pub by: Vacuumer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Vacuumer {
    Setup,
    Workload,
    Autovacuum,
    /// The Insert Benchmark's, before its query steps.
    Settling,
}

/// Indexed tables whose last VACUUM may have left dead items, each with the most pages that could hold them.
pub fn suspects(session: &mut Connection, version: Version) -> Result<Vec<(String, u64)>> {
    if !version.can_skip_index_cleanup() {
        return Ok(Vec::new());
    }
    // VACUUM notes how many pages it found clean. A later ANALYZE overwrites that, and then only as few
    // pages count as a VACUUM would bypass by itself.
    let rows = session.query(&format!(
        "SELECT * FROM (
           SELECT oid::regclass,
                  CASE WHEN pg_stat_get_last_analyze_time(oid) > pg_stat_get_last_vacuum_time(oid)
                            AND coalesce(reloptions::text, '') !~* 'vacuum_index_cleanup=(of|f|n|0)'
                       THEN least(relpages - relallvisible, {})
                       ELSE relpages - relallvisible END AS pages
           FROM pg_catalog.pg_class
           WHERE oid >= 16384 AND relkind IN ('r', 'm') AND relpersistence <> 't' AND relhasindex
             AND pg_stat_get_vacuum_count(oid) > 0) vacuumed
         WHERE pages > 0",
        if version.bypasses_indexes_by_itself() { "relpages / 50" } else { "0" }
    ))?;
    rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
}

/// It changes the suspects.
pub fn probe(session: &mut Connection, suspects: Vec<(String, u64)>, by: Vacuumer) -> Result<Vec<Leftover>> {
    let mut leftovers = Vec::new();
    session.query("SET lc_messages = 'C'")?;
    for (table, unclean_pages) in suspects {
        let report = session
            .notices(&format!("VACUUM (VERBOSE, INDEX_CLEANUP ON, TRUNCATE OFF) {table}"))
            .with_context(|| format!("cannot look for dead index entries in {table}"))?;
        // On more pages than that, they come from later changes, which no VACUUM has met yet.
        let left = left_before(&report.join("\n"))?.filter(|(_, pages)| *pages <= unclean_pages);
        leftovers.extend(left.map(|(entries, _)| Leftover { table, entries, by }));
    }
    Ok(leftovers)
}

/// From VERBOSE's report: the dead items that stayed because it skipped the indexes.
pub fn bypassed(report: &str) -> Result<Option<u64>> {
    let found = Regex::new(r"index scan bypassed[^\n]* have (\d+) dead")?.captures(report);
    Ok(found.map(|found| found[1].parse()).transpose()?)
}

/// From VERBOSE's report: the dead items that it did not make itself, and the pages that held any.
fn left_before(report: &str) -> Result<Option<(u64, u64)>> {
    // What follows is about the table's TOAST table.
    let report = report.split("pg_toast.pg_toast_").next().unwrap_or_default();
    let first = |name: &str, patterns: &[&str]| {
        let found = patterns.iter().map(|pattern| Ok(Regex::new(pattern)?.captures(report)));
        let found = found.collect::<Result<Vec<_>>>()?;
        anyhow::Ok(found.into_iter().flatten().find_map(|found| found[name].parse::<u64>().ok()))
    };
    let cleared = [
        r"(?<pages>\d+) pages from table \S+ of total\) had (?<items>\d+) dead item",
        r#"": removed (?<items>\d+) (?:dead item identifiers|row versions) in (?<pages>\d+) pages"#,
    ];
    let made = first("rows", &[r"tuples: (?<rows>\d+) removed", r"found (?<rows>\d+) removable"])?;
    let left = first("items", &cleared)?.zip(made).map(|(items, made)| items.saturating_sub(made));
    Ok(left.filter(|left| *left > 0).zip(first("pages", &cleared)?))
}
