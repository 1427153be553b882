//! What a server's log says that bears on a measurement.

use crate::store::{Leftover, Vacuumer};
use crate::{password, words};
use anyhow::Result;
use regex::Regex;
use std::collections::BTreeMap;

const MOST_KINDS: usize = 10;
const LONGEST_MESSAGE: usize = 200;
/// The server logs it as routine.
const FREQUENT_CHECKPOINTS: &str = "checkpoints are occurring too frequently";

/// Each kind's first message, with the number of its kind.
pub fn warnings(log: &str) -> BTreeMap<String, u64> {
    let mut kinds: BTreeMap<String, (&str, u64)> = BTreeMap::new();
    for line in log.lines() {
        let frequent = || Some(&line[line.find(FREQUENT_CHECKPOINTS)?..]);
        let Some(message) = line.split_once("WARNING:  ").map(|(_, message)| message).or_else(frequent)
        else {
            continue;
        };
        let kind = kind_of(message);
        if kinds.len() < MOST_KINDS || kinds.contains_key(&kind) {
            kinds.entry(kind).or_insert((message, 0)).1 += 1;
        }
    }
    let shown = |message: &str| {
        console::truncate_str(&words::printable(&password::hide(message)), LONGEST_MESSAGE, "...")
            .into_owned()
    };
    kinds.into_values().map(|(message, count)| (shown(message), count)).collect()
}

/// The same for messages that differ only in their numbers.
pub fn kind_of(message: &str) -> String {
    message.replace(|c: char| c.is_ascii_digit(), "").replace("seconds", "second")
}

/// For each of the user's tables, the most that an autovacuum left.
pub fn leftovers(log: &str) -> Result<Vec<Leftover>> {
    if !log.contains("index scan bypassed") {
        return Ok(Vec::new());
    }
    // The entry's further lines begin with a tab.
    let entry = Regex::new(
        r#"of table "[^."]*\.(?:public\.)?([^\n]*)": index scans: 0(?:\n\t[^\n]*)*?\n\tindex scan bypassed[^\n]* have (\d+) dead"#,
    )?;
    let mut most: BTreeMap<&str, u64> = BTreeMap::new();
    for (_, [table, entries]) in entry.captures_iter(log).map(|found| found.extract()) {
        if !table.starts_with("pg_") {
            let most = most.entry(table).or_default();
            *most = entries.parse::<u64>()?.max(*most);
        }
    }
    let leftover =
        |(table, entries): (&str, u64)| Leftover { table: table.into(), entries, by: Vacuumer::Autovacuum };
    Ok(most.into_iter().map(leftover).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_are_counted_by_kind_after_any_prefix_and_hold_no_password() {
        let log = "WARNING:  row 1 is odd\n12:00 [7] WARNING:  row 22 is odd\nLOG:  all is well\n\
                   WARNING:  cannot reach host=a password=secret\n";
        let found = warnings(log);
        assert_eq!((found.len(), found["row 1 is odd"]), (2, 2));
        assert!(!format!("{found:?}").contains("secret"));
    }

    #[test]
    fn a_bypass_is_laid_to_its_own_entrys_table() {
        let entry = |table: &str, line: &str| {
            format!(
                "LOG:  automatic vacuum of table \"db.{table}\": index scans: 0\n\tpages: 0 removed\n\t{line}\n"
            )
        };
        let bypass =
            "index scan bypassed: 7 pages from table (1.50% of total) have 1500 dead item identifiers";
        let log = entry("public.a", "index scan not needed")
            + &entry("s.b", bypass)
            + &entry("pg_catalog.pg_class", bypass);
        assert_eq!(
            leftovers(&log).unwrap(),
            [Leftover { table: "s.b".into(), entries: 1500, by: Vacuumer::Autovacuum }]
        );
    }
}
