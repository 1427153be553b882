//! The rows that some DDL has added to the system catalogs of a database where nothing else goes on.

use super::relations::IS_A_CATALOG;
use crate::store::{Addition, NewRelation};
use crate::wire::Connection;
use anyhow::Result;
use std::collections::BTreeMap;

/// Longer values move to a TOAST table.
const WIDEST_ROW: u32 = 2000;
/// For a catalog whose rows could not be seen.
const USUAL_ROW: f64 = 100.0;

/// Catalogs whose rows belong to a relation, with the column that says which.
const BY_RELATION: [(&str, &str); 10] = [
    ("pg_attribute", "attrelid"),
    ("pg_index", "indexrelid"),
    ("pg_sequence", "seqrelid"),
    ("pg_statistic", "starelid"),
    ("pg_inherits", "inhrelid"),
    ("pg_partitioned_table", "partrelid"),
    ("pg_foreign_table", "ftrelid"),
    ("pg_description", "objoid"),
    ("pg_shdepend", "objid"),
    ("pg_init_privs", "objoid"),
];
/// Likewise, for those whose rows have an id, by which pg_depend refers to them.
const OBJECTS: [(&str, &str); 7] = [
    ("pg_class", "oid"),
    (
        "pg_type",
        "CASE typrelid WHEN 0 THEN (SELECT typrelid FROM pg_catalog.pg_type e WHERE e.oid = it.typelem) ELSE typrelid END",
    ),
    ("pg_attrdef", "adrelid"),
    ("pg_constraint", "conrelid"),
    ("pg_trigger", "tgrelid"),
    ("pg_rewrite", "ev_class"),
    ("pg_policy", "polrelid"),
];

/// The state before the DDL.
pub struct Baseline {
    last_relation: u32,
    first_transaction: u64,
    counts: BTreeMap<String, RowCounts>,
}

/// A catalog's rows now, and those that the statistics know were ever inserted and updated.
#[derive(Clone, Copy, Default)]
struct RowCounts {
    rows: u64,
    inserted: u64,
    updated: u64,
}

fn count_all(session: &mut Connection) -> Result<BTreeMap<String, RowCounts>> {
    let names = session.query(&format!("SELECT relname FROM pg_catalog.pg_class WHERE {IS_A_CATALOG}"))?;
    let count = |row: &crate::wire::Row| {
        let name: String = row.get(0)?;
        // The schemas for temporary tables are made once for each slot of the server, and then used again.
        let once = if name == "pg_namespace" {
            "(SELECT count(*) FROM pg_catalog.pg_namespace WHERE nspname ~ '^pg_(toast_)?temp_')"
        } else {
            "0"
        };
        Ok(format!(
            "SELECT '{name}'::text, count(*) - {once}, greatest(pg_stat_get_tuples_inserted('pg_catalog.{name}'::regclass) - {once}, 0),
                    pg_stat_get_tuples_updated('pg_catalog.{name}'::regclass)
             FROM pg_catalog.{name}"
        ))
    };
    let rows = session.query(&names.iter().map(count).collect::<Result<Vec<_>>>()?.join(" UNION ALL "))?;
    rows.iter()
        .map(|row| {
            Ok((row.get(0)?, RowCounts { rows: row.get(1)?, inserted: row.get(2)?, updated: row.get(3)? }))
        })
        .collect()
}

impl Baseline {
    pub fn take(session: &mut Connection) -> Result<Self> {
        let row = session.query_row("SELECT max(oid), txid_current() FROM pg_catalog.pg_class")?;
        Ok(Baseline {
            last_relation: row.get(0)?,
            first_transaction: row.get(1)?,
            counts: count_all(session)?,
        })
    }

    /// In the session that ran the DDL, whose temporary tables are still there. Every catalog is among the additions.
    pub fn what_stands(
        &self,
        session: &mut Connection,
    ) -> Result<(BTreeMap<String, Addition>, Vec<NewRelation>)> {
        let mut additions = BTreeMap::new();
        for (name, now) in count_all(session)? {
            // Aligned, and with its line pointer.
            let room = format!("(least(pg_column_size(it.*), {WIDEST_ROW}) + 7) / 8 * 8 + 4");
            let widths = session.query_row(&format!(
                "SELECT coalesce(avg(CASE WHEN xmin::text::bigint > {} THEN {room} END), avg({room})) FROM pg_catalog.{name} it",
                self.first_transaction
            ))?;
            let rows = now.rows.saturating_sub(self.counts_of(&name).rows);
            additions.insert(
                name,
                Addition { rows, updates: 0, row_bytes: widths.optional(0)?.unwrap_or(USUAL_ROW) },
            );
        }
        Ok((additions, self.new_relations(session)?))
    }

    /// Once that session has left and the statistics have caught up: adds what it updated or deleted again, and drops the untouched catalogs.
    pub fn complete(
        &self,
        session: &mut Connection,
        additions: &mut BTreeMap<String, Addition>,
    ) -> Result<()> {
        for (name, now) in count_all(session)? {
            let before = self.counts_of(&name);
            additions.entry(name).and_modify(|addition| {
                addition.rows = addition.rows.max(now.inserted.saturating_sub(before.inserted));
                addition.updates = now.updated.saturating_sub(before.updated);
            });
        }
        additions.retain(|_, addition| addition.rows > 0);
        Ok(())
    }

    fn counts_of(&self, catalog: &str) -> RowCounts {
        self.counts.get(catalog).copied().unwrap_or_default()
    }

    fn new_relations(&self, session: &mut Connection) -> Result<Vec<NewRelation>> {
        let exists = |(name, _): &&(&str, &str)| self.counts.contains_key(*name);
        let objects = OBJECTS.iter().filter(exists).map(|(name, relation)| {
            format!("SELECT '{name}'::text AS catalog, tableoid AS class, oid AS object, {relation} AS relation FROM pg_catalog.{name} it")
        });
        let others = (BY_RELATION.iter().filter(exists))
            .map(|(name, relation)| format!(" UNION ALL SELECT '{name}', {relation} FROM pg_catalog.{name}"));
        let rows = session.query(&format!(
            "WITH objects AS ({})
             SELECT c.oid, relname, relkind, catalog, count(*)
             FROM (SELECT catalog, relation FROM objects
                   UNION ALL SELECT 'pg_depend', relation FROM objects JOIN pg_catalog.pg_depend ON (classid, objid) = (class, object){}
                  ) owned JOIN pg_catalog.pg_class c ON c.oid = relation
             WHERE c.oid > {} GROUP BY 1, 2, 3, 4 ORDER BY 1",
            Vec::from_iter(objects).join(" UNION ALL "),
            String::from_iter(others),
            self.last_relation
        ))?;
        let mut relations = BTreeMap::<u32, NewRelation>::new();
        for row in rows {
            let blank = NewRelation { name: row.get(1)?, kind: row.get(2)?, rows: BTreeMap::new() };
            relations.entry(row.get(0)?).or_insert(blank).rows.insert(row.get(3)?, row.get(4)?);
        }
        Ok(relations.into_values().collect())
    }
}
