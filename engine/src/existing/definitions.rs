//! The database's own functions, views and policies that some SQL may reach. A read-only transaction does not
//! hold all that they can do, so they are read like the SQL itself.

use super::tokens;
use crate::script;
use crate::wire::Connection;
use anyhow::Result;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use std::collections::BTreeSet;

pub struct Definition {
    /// "the function f".
    pub what: String,
    pub text: String,
    /// Its language, if it is volatile and in one that can do whatever the server's account may.
    pub untrusted_language: Option<String>,
}

/// Those of `names`, of the names in those, and so on. Any schema and any arguments will do.
pub fn reached_by(mut names: Vec<String>, session: &mut Connection) -> Result<Vec<Definition>> {
    let (mut seen, mut all) = (BTreeSet::new(), Vec::new());
    loop {
        names.retain(|name| seen.insert(name.clone()));
        if names.is_empty() {
            return Ok(all);
        }
        let found = named(&names, session)?;
        names = found.iter().flat_map(|definition| tokens::names(&definition.text)).collect();
        all.extend(found);
    }
}

fn named(names: &[String], session: &mut Connection) -> Result<Vec<Definition>> {
    let names = Vec::from_iter(names.iter().map(|name| escape_literal(name))).join(", ");
    // A body in standard SQL is stored parsed. The source of a function in C is its symbol, such as dblink_exec.
    let rows = session.query(&format!(
        "SELECT 'the function ' || proname,
                CASE prosrc WHEN '' THEN pg_catalog.pg_get_functiondef(p.oid) ELSE prosrc END,
                CASE WHEN provolatile = 'v' AND NOT lanpltrusted AND lanname <> 'internal' THEN lanname::text END,
                (SELECT min(extname::text) FROM pg_catalog.pg_depend JOIN pg_catalog.pg_extension e ON e.oid = refobjid
                 WHERE (classid, objid, deptype) = (p.tableoid, p.oid, 'e'))
         FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
         WHERE proname = ANY (ARRAY[{names}]::name[]) AND p.oid >= 16384
         UNION ALL
         SELECT 'the view ' || relname, pg_catalog.pg_get_viewdef(oid), NULL, NULL FROM pg_catalog.pg_class
         WHERE relname = ANY (ARRAY[{names}]::name[]) AND oid >= 16384 AND relkind = 'v'
         UNION ALL
         SELECT 'a policy of ' || tablename, 'SELECT ' || qual, NULL, NULL FROM pg_catalog.pg_policies
         WHERE tablename = ANY (ARRAY[{names}]::name[]) AND cmd IN ('ALL', 'SELECT')"
    ))?;
    let keeps_to_itself =
        |name: String| script::way_out(&format!("CREATE EXTENSION {}", escape_identifier(&name))).is_none();
    let mut found = Vec::new();
    for row in rows {
        if !row.optional(3)?.is_some_and(keeps_to_itself) {
            let text = row.optional(1)?.unwrap_or_default();
            found.push(Definition { what: row.get(0)?, text, untrusted_language: row.optional(2)? });
        }
    }
    Ok(found)
}
