//! The functions that change tables or their statistics even in a read-only transaction.

use crate::script::words_of;
use crate::wire::Connection;
use anyhow::Result;
use std::collections::BTreeSet;

const COMMANDS: [&str; 4] = ["analyze", "analyse", "cluster", "reindex"];
const FUNCTIONS: [&str; 11] = [
    "brin_summarize_new_values",
    "brin_summarize_range",
    "brin_desummarize_range",
    "gin_clean_pending_list",
    "heap_force_kill",
    "heap_force_freeze",
    "pg_clear_attribute_stats",
    "pg_clear_relation_stats",
    "pg_restore_attribute_stats",
    "pg_restore_relation_stats",
    "pg_truncate_visibility_map",
];

/// Their names in lower case, with those of the functions and views that lead to them.
pub fn names(admin: &mut Connection) -> Result<BTreeSet<String>> {
    let rows = admin.query(
        "SELECT lower(proname), CASE prosrc WHEN '' THEN pg_get_functiondef(oid) ELSE prosrc END, (provolatile = 'v')::text
         FROM pg_proc WHERE oid >= 16384
         UNION ALL SELECT lower(relname), pg_get_viewdef(oid), 'false' FROM pg_class WHERE oid >= 16384 AND relkind = 'v'",
    )?;
    let (mut names, mut others) = (BTreeSet::from(FUNCTIONS.map(String::from)), Vec::new());
    for row in rows {
        let words = BTreeSet::from_iter(words_of(&row.optional::<String>(1)?.unwrap_or_default()));
        // Only a volatile function may run a command.
        if row.get(2)? && COMMANDS.iter().any(|command| words.contains(*command)) {
            names.insert(row.get(0)?);
        } else {
            others.push((row.get::<String>(0)?, words));
        }
    }
    while let Some(caller) = others.iter().position(|(_, words)| !words.is_disjoint(&names)) {
        names.insert(others.swap_remove(caller).0);
    }
    Ok(names)
}
