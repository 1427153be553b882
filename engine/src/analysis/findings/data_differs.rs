//! In place, a table that the scripts name is much larger on one side than on another.

use super::sides::{Found, all_sides, describe_groups, group_by};
use crate::store::Header;
use crate::words;
use std::collections::BTreeSet;

/// The same rows may take this much more room, and small tables are all padding.
const SAME_WITHIN: f64 = 1.1;
const SLACK_BYTES: f64 = 64e3;

pub fn find(header: &Header) -> Found {
    let existing = || header.sides.iter().flat_map(|side| &side.existing);
    let tables: BTreeSet<&String> = existing().flat_map(|server| server.table_bytes.keys()).collect();
    let difference = |table: &String| {
        let sizes = || existing().filter_map(|server| server.table_bytes.get(table));
        let size =
            |side: usize| Some(words::bytes(*header.sides[side].existing.as_ref()?.table_bytes.get(table)?));
        (*sizes().max()? as f64 > *sizes().min()? as f64 * SAME_WITHIN + SLACK_BYTES)
            .then(|| format!("{table} takes {}", describe_groups(header, &group_by(header, size))))
    };
    let differences = Vec::from_iter(tables.into_iter().filter_map(difference));
    let message = format!("The sides hold different data, or one is bloated: {}.", differences.join("; "));
    Vec::from_iter((!differences.is_empty()).then(|| (all_sides(header).collect(), message)))
}
