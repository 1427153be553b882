//! The sizes and dead rows of the system catalogs and of the largest tables.

use crate::store::Relation;
use crate::version::Version;
use crate::wire::Connection;
use anyhow::Result;

/// A condition on pg_class. 11 is pg_catalog on every version.
pub const IS_A_CATALOG: &str = "relnamespace = 11 AND relkind = 'r'";
const MOST_TABLES: usize = 5;

pub fn catalogs(session: &mut Connection, version: Version) -> Result<Vec<(String, Relation)>> {
    read(
        session,
        version,
        &format!("SELECT oid, relname::text AS name FROM pg_catalog.pg_class WHERE {IS_A_CATALOG}"),
    )
}

/// `names` need no quoting.
pub fn some_catalogs(
    session: &mut Connection,
    version: Version,
    names: &[&str],
) -> Result<Vec<(String, Relation)>> {
    // By their ids, since pg_class may have become long.
    let ids = Vec::from_iter(names.iter().map(|name| format!("pg_catalog.{name}"))).join(",");
    read(
        session,
        version,
        &format!("SELECT id::oid AS oid, id::text AS name FROM unnest('{{{ids}}}'::regclass[]) id"),
    )
}

/// Of `schema`, which needs no quoting, or of all. They are picked by estimates, so that no other table is opened.
pub fn largest_tables(
    session: &mut Connection,
    version: Version,
    schema: Option<&str>,
) -> Result<Vec<(String, Relation)>> {
    let schemas = schema
        .map_or("nspname !~ '^pg_|^information_schema$'".to_owned(), |name| format!("nspname = '{name}'"));
    let tables = format!(
        "SELECT c.oid, CASE WHEN nspname IN ('public', '{}') THEN relname::text ELSE nspname || '.' || relname END AS name
         FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
         WHERE relkind IN ('r', 'm') AND {schemas}
         ORDER BY greatest(relpages, pg_stat_get_tuples_inserted(c.oid) / 50) DESC, c.oid LIMIT {MOST_TABLES}",
        schema.unwrap_or_default()
    );
    read(session, version, &tables)
}

fn read(session: &mut Connection, version: Version, which: &str) -> Result<Vec<(String, Relation)>> {
    let rows = session.query(&format!(
        "SELECT name, pg_relation_size(oid), pg_indexes_size(oid), pg_stat_get_dead_tuples(oid), {},
                (SELECT pg_total_relation_size(nullif(reltoastrelid, 0)) FROM pg_catalog.pg_class c WHERE c.oid = chosen.oid)
         FROM ({which}) chosen",
        version.vacuums_of_one_sql()
    ))?;
    let mut relations = Vec::new();
    for row in rows {
        // A table that has just been dropped has no size.
        if let Some((bytes, index_bytes)) = row.optional(1)?.zip(row.optional(2)?) {
            relations.push((
                row.get(0)?,
                Relation {
                    bytes,
                    index_bytes,
                    toast_bytes: row.optional(5)?.unwrap_or(0),
                    dead_rows: row.get(3)?,
                    vacuums: row.get(4)?,
                },
            ));
        }
    }
    Ok(relations)
}
