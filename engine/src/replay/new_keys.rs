//! An INSERT with the values of the log, or of the data, would meet its own row in a unique index.

use super::generic_plan::{GenericPlan, table_of};
use crate::script::{NewKey, QueryValues};
use crate::wire::Connection;
use anyhow::Result;
use postgres_protocol::escape::escape_literal;
use std::collections::BTreeMap;

/// Of each unique index, the columns from last to first, with whether one may get any value.
const UNIQUE_COLUMNS: &str = "
    SELECT i.indexrelid, a.attnum, quote_ident(a.attname), t.typname, t.typcategory,
           (NOT EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = i.indrelid AND contype = 'f' AND a.attnum = ANY (conkey)))::text
    FROM pg_catalog.pg_index i
    JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum > 0 AND (a.attnum = ANY (i.indkey) OR (0 = ANY (i.indkey) AND
         EXISTS (SELECT FROM pg_catalog.pg_depend WHERE (objid, refobjid, refobjsubid) = (i.indexrelid, i.indrelid, a.attnum::int))))
    JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
    WHERE i.indisunique AND i.indrelid =";

/// By the query's parameter, from 0. An upsert is meant to meet its row, and a DELETE before it makes room for one.
pub fn find(session: &mut Connection, plans: &[GenericPlan]) -> Result<Vec<(usize, NewKey)>> {
    let mut keys = BTreeMap::new();
    let insertions = plans.iter().enumerate();
    let insertions =
        insertions.flat_map(|(place, plan)| plan.insertions().into_iter().map(move |it| (place, it)));
    for (place, (node, row)) in insertions {
        let Some(table) = table_of(node).filter(|_| node["Conflict Resolution"].is_null()) else { continue };
        let (plan, mut earlier) = (&plans[place], plans[..place].iter().flat_map(GenericPlan::nodes));
        if earlier.any(|node| node["Operation"] == "Delete" && table_of(node).as_ref() == Some(&table)) {
            continue;
        }
        let mut indexes = BTreeMap::<u32, Vec<_>>::new();
        for column in session
            .query(&format!("{UNIQUE_COLUMNS} {}::regclass ORDER BY a.attnum DESC", escape_literal(&table)))?
        {
            let value = row.get(column.get::<usize>(1)? - 1).copied().unwrap_or_default();
            indexes.entry(column.get(0)?).or_default().push((value, column));
        }
        for columns in indexes.values() {
            let is_new = |value: &str| {
                ["nextval(", "uuid"].iter().any(|maker| value.contains(maker) && !value.contains('$'))
                    || plan.bare_parameter(value).is_some_and(|parameter| keys.contains_key(&parameter))
            };
            if columns.iter().any(|(value, _)| is_new(value)) {
                continue;
            }
            for (value, column) in columns {
                let (Some(parameter), true) = (plan.bare_parameter(value), column.get(5)?) else { continue };
                let key = match (column.get::<String>(3)?.as_str(), column.get(4)?) {
                    ("int4" | "int8" | "numeric", _) => {
                        NewKey::Above(free_number(session, &table, &column.get::<String>(2)?)?)
                    }
                    ("uuid", _) | (_, 'S') => NewKey::OtherEnding,
                    _ => continue,
                };
                keys.insert(parameter, key);
                break;
            }
        }
    }
    Ok(keys.into_iter().collect())
}

/// Well above the highest, since other queries may take theirs from a sequence. It fits an int if that has room.
fn free_number(session: &mut Connection, table: &str, column: &str) -> Result<i64> {
    const GAP: i64 = 1 << 26;
    let highest: i64 =
        session.query_row(&format!("SELECT coalesce(max({column}), 0)::bigint FROM {table}"))?.get(0)?;
    Ok(highest.saturating_add(GAP))
}

/// The rows that a transaction adds to a new one, or reads back, have its key in parameters of their own.
pub fn add_their_copies(values: &mut QueryValues, width: usize) {
    let rows = &values.rows;
    let column = |index: usize| (0..rows.count()).map(move |row| rows.get(row, width).nth(index).flatten());
    for (parameter, key) in values.new_keys.clone() {
        // Short values can be equal by chance.
        let is_telling = rows.count() > 2 || column(parameter).flatten().any(|value| value.len() > 2);
        let copies = (0..width)
            .filter(|other| is_telling && *other != parameter && column(*other).eq(column(parameter)));
        for copy in copies {
            values.new_keys.retain(|(own, _)| *own != copy);
            values.new_keys.push((copy, key));
        }
    }
}
