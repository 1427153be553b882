//! Dead index entries that a VACUUM left behind.
//!
//! Only VERBOSE tells of them, and the user's VACUUM had none. So we vacuum again, on data that is about
//! to be thrown away, and see how many dead items were there before ours made any.

use crate::store::{Leftover, Vacuumer};
use crate::version::Version;
use crate::wire::Connection;
use anyhow::{Context, Result};
use regex::Regex;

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

/// What follows is about the table's TOAST table.
fn without_toast(report: &str) -> &str {
    report.split("pg_toast.pg_toast_").next().unwrap_or_default()
}

/// From VERBOSE's report: the dead items that stayed because it skipped the indexes.
///
/// Only a superuser can choose the report's language, so this goes by its figures. The dead items follow its last
/// percentage, which 14 prints only for a bypass. Later ones count their index scans on the line above the first.
pub fn bypassed(report: &str) -> Result<Option<u64>> {
    let (lines, share) = (Vec::from_iter(without_toast(report).lines()), Regex::new(r"\d\.\d+%\D*(\d+)?")?);
    let with_shares = Vec::from_iter((1..lines.len()).filter(|at| share.is_match(lines[*at])));
    let has_scanned = match with_shares[..] {
        [first, _, ..] => !Regex::new(r"\D0\D*$")?.is_match(lines[first - 1]),
        _ => false,
    };
    let items = with_shares.last().and_then(|at| share.captures(lines[*at])?.get(1)?.as_str().parse().ok());
    Ok(items.filter(|items| *items > 0 && !has_scanned))
}

/// From VERBOSE's report: the dead items that it did not make itself, and the pages that held any.
fn left_before(report: &str) -> Result<Option<(u64, u64)>> {
    let report = without_toast(report);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bypass_is_seen_in_any_language() {
        let report = |scans: u32, items: u32| {
            format!(
                "fin du VACUUM de « a.b.pi1 » : {scans} parcours d'index\n\
                 pages : 0 supprimées, 1900 restantes, 1900 parcourues (100.00% au total)\n\
                 parcours d'index : 19 pages de la table (1.00% au total) ont {items} identifiants\n\
                 fin du VACUUM de « a.pg_toast.pg_toast_1 » : 0 parcours d'index\n0 pages (100.00% au total) ont 0"
            )
        };
        let found = [report(0, 1000), report(1, 1000), report(0, 0)].map(|text| bypassed(&text).unwrap());
        assert_eq!(found, [Some(1000), None, None]);
    }
}
