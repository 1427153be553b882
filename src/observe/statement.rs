//! Asks a server how it would run one statement, and what the statement returns.

use super::checksum::{Checksum, Summing};
use super::plan::{self, Shape};
use crate::script::words_of;
use crate::wire::{self, Connection, Frame, row_values, tag};
use anyhow::Result;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use std::collections::BTreeSet;

const QUERIES: [&str; 5] = ["select", "with", "table", "values", "execute"];
const CHANGES: [&str; 4] = ["insert", "update", "delete", "merge"];
/// A prepared statement is planned afresh five times before it may switch to a generic plan.
pub const EXECUTIONS_TO_SETTLE_A_PLAN: u32 = 6;
/// What they return depends on the order in which the rows came.
const HEED_ORDER: [&str; 15] = [
    "string_agg",
    "array_agg",
    "array",
    "json_agg",
    "jsonb_agg",
    "json_object_agg",
    "jsonb_object_agg",
    "xmlagg",
    "any_value",
    "row_number",
    "ntile",
    "lag",
    "lead",
    "first_value",
    "last_value",
];
/// They differ from one server to the next, though the catalog does not call them volatile.
const UNSTEADY: [&str; 7] =
    ["tablesample", "ctid", "xmin", "xmax", "txid_current", "pg_current_xact_id", "pg_backend_pid"];

/// A statement as a client would send it.
pub struct Request {
    pub text: String,
    pub parameters: Vec<Option<String>>,
}

pub struct Explained {
    pub shape: Shape,
    /// With the expressions of views and inlined functions.
    verbose: String,
}

impl Explained {
    /// For each table in the plan, its name and the request for all its rows.
    pub fn inputs(&self) -> impl Iterator<Item = (String, Request)> {
        plan::tables(&self.verbose).into_iter().map(|(schema, name)| {
            let text =
                format!("SELECT * FROM ONLY {}.{}", escape_identifier(&schema), escape_identifier(&name));
            (name, Request { text, parameters: Vec::new() })
        })
    }
}

pub fn begins_with(sql: &str, words: &[&str]) -> bool {
    words_of(sql).next().is_some_and(|first| words.contains(&first.as_str()))
}

pub fn is_a_query(sql: &str) -> bool {
    begins_with(sql, &QUERIES)
}

pub fn can_have_a_plan(sql: &str) -> bool {
    is_a_query(sql) || begins_with(sql, &CHANGES)
}

/// After [`Request::explain`] as a prepared statement.
pub fn deallocate(session: &mut Connection) -> Result<(), wire::Error> {
    session.query("DEALLOCATE pgversus_plan").map(drop)
}

impl Request {
    /// Nothing is run: the server refuses a text with a second statement, to which EXPLAIN would not apply.
    pub fn explain(
        &self,
        session: &mut Connection,
        is_prepared: bool,
    ) -> Result<Option<Explained>, wire::Error> {
        const EXPLAIN: &str = "EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON)";
        let mut verbose = String::new();
        let mut keep = |frame: Frame| {
            if let (tag::DATA_ROW, Some(Some(text))) = (frame.tag, row_values(frame.body).next()) {
                verbose = String::from_utf8_lossy(text).into_owned();
            }
        };
        if is_prepared {
            let literal = |value: &Option<String>| value.as_deref().map_or("NULL".to_owned(), escape_literal);
            let arguments = Vec::from_iter(self.parameters.iter().map(literal)).join(", ");
            session.stream_one(&format!("PREPARE pgversus_plan AS {}", self.text), &[], |_| {})?;
            for _ in 0..EXECUTIONS_TO_SETTLE_A_PLAN {
                session.stream(&format!("{EXPLAIN} EXECUTE pgversus_plan({arguments})"), &mut keep)?;
            }
        } else {
            session.stream_one(&format!("{EXPLAIN} {}", self.text), &self.parameters, keep)?;
        }
        Ok(Shape::of(&verbose).map(|shape| Explained { shape, verbose }))
    }

    /// The server refuses a text with several statements, unless `may_be_several`. `also` sees every message.
    pub fn run(
        &self,
        session: &mut Connection,
        may_be_several: bool,
        mut also: impl FnMut(Frame),
    ) -> Result<Checksum, wire::Error> {
        let mut summing = Summing::default();
        let take = |frame: Frame| {
            summing.take(frame);
            also(frame);
        };
        match may_be_several && self.parameters.is_empty() {
            true => session.stream(&self.text, take)?,
            false => session.stream_one(&self.text, &self.parameters, take)?,
        }
        Ok(summing.checksum)
    }

    /// Whether two right answers may differ, as with a LIMIT among equal rows.
    pub fn leaves_a_choice(&self, explained: &Explained) -> bool {
        let words = Vec::from_iter(words_of(&self.text).chain(words_of(&explained.verbose)));
        explained.shape.cuts_rows_off()
            || words.iter().any(|word| HEED_ORDER.contains(&word.as_str()))
            || words.windows(2).any(|pair| pair == ["distinct", "on"])
    }

    /// A function of the user's that was inlined is judged by its body.
    pub fn is_volatile(&self, explained: &Explained, volatile: &Volatile) -> bool {
        let called = |text: &str| {
            Vec::from_iter(text.split('(').rev().skip(1).filter_map(|before| {
                before
                    .trim_end()
                    .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
                    .next()
                    .map(str::to_lowercase)
            }))
        };
        words_of(&self.text).any(|word| UNSTEADY.contains(&word.as_str()))
            || called(&self.text).iter().any(|name| volatile.built_in.contains(name))
            || called(&explained.verbose).iter().any(|name| volatile.all.contains(name))
    }
}

/// Names of functions.
pub struct Volatile {
    built_in: BTreeSet<String>,
    all: BTreeSet<String>,
}

pub fn volatile_functions(session: &mut Connection) -> Result<Volatile> {
    let mut volatile = Volatile { built_in: BTreeSet::new(), all: BTreeSet::new() };
    for row in session
        .query("SELECT lower(proname), (oid < 16384)::text FROM pg_catalog.pg_proc WHERE provolatile = 'v'")?
    {
        volatile.built_in.extend(row.get::<bool>(1)?.then_some(row.get(0)?));
        volatile.all.insert(row.get(0)?);
    }
    Ok(volatile)
}
