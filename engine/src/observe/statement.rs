//! Asks a server how it would run one statement, and what the statement returns.

use super::checksum::Summing;
use super::execution::Source;
use super::plan;
use crate::script::ordering::{HEED_ORDER, Ordering, PICK_BY_ORDER};
use crate::script::words_of;
use crate::store::{Checksum, Choice, Execution, Shape};
use crate::wire::{self, Connection, Frame, row_values, tag};
use anyhow::Result;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use std::collections::{BTreeMap, BTreeSet};

const QUERIES: [&str; 5] = ["select", "with", "table", "values", "execute"];
const CHANGES: [&str; 4] = ["insert", "update", "delete", "merge"];
/// A prepared statement is planned afresh five times before it may switch to a generic plan.
pub const EXECUTIONS_TO_SETTLE_A_PLAN: u32 = 6;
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
    /// Each with its schema.
    pub fn tables(&self) -> BTreeSet<(String, String)> {
        plan::tables(&self.verbose)
    }
}

/// An exact checksum of each table, by its name.
pub fn sum_tables(
    session: &mut Connection,
    tables: BTreeSet<(String, String)>,
) -> Result<BTreeMap<String, Checksum>, wire::Error> {
    let mut sums = BTreeMap::new();
    for (schema, name) in tables {
        let (sql, mut summing) = (
            format!("SELECT * FROM ONLY {}.{}", escape_identifier(&schema), escape_identifier(&name)),
            Summing::exact(),
        );
        session.stream(&sql, |frame| summing.take(frame))?;
        sums.insert(name, summing.checksum);
    }
    Ok(sums)
}

/// The rows that a statement returned or changed. One row that stands for none, as a sum of NULL does, is none.
#[derive(Default)]
pub struct RowCount {
    /// So are a count of 0 and an EXISTS that is false.
    sums_up: bool,
    is_blank: bool,
    pub rows: u64,
}

impl RowCount {
    pub fn new(request: &Request, explained: &Explained) -> Self {
        let sums_up = explained.shape.aggregates() || words_of(&request.text).any(|word| word == "exists");
        RowCount { sums_up, ..RowCount::default() }
    }

    pub fn take(&mut self, frame: Frame) {
        let is_blank = |value: Option<&[u8]>| {
            value.is_none_or(|value| self.sums_up && matches!(value, b"0" | b"f" | b"[]" | b"{}"))
        };
        match frame.tag {
            tag::DATA_ROW => {
                self.is_blank =
                    row_values(frame.body).next().is_some() && row_values(frame.body).all(is_blank);
            }
            tag::COMMAND_COMPLETE => {
                let text = String::from_utf8_lossy(frame.body);
                let rows = words_of(&text).last().and_then(|rows| rows.parse().ok()).unwrap_or(1);
                self.rows = if self.is_blank && text.starts_with("SELECT 1\0") { 0 } else { rows };
            }
            _ => {}
        }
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
        let verbose = self.explained_with("VERBOSE, COSTS OFF", session, is_prepared)?;
        Ok(Shape::of(&verbose).map(|shape| Explained { shape, verbose }))
    }

    /// If it `is_run`, the caller undoes that.
    pub fn execution(
        &self,
        session: &mut Connection,
        source: &Source,
        is_prepared: bool,
        is_run: bool,
    ) -> Result<Option<Execution>, wire::Error> {
        let explained =
            self.explained_with(if is_run { "ANALYZE, BUFFERS" } else { "COSTS" }, session, is_prepared)?;
        Ok(Execution::of(&explained, source))
    }

    fn explained_with(
        &self,
        options: &str,
        session: &mut Connection,
        is_prepared: bool,
    ) -> Result<String, wire::Error> {
        let explain = format!("EXPLAIN ({options}, FORMAT JSON)");
        let mut verbose = String::new();
        let keep = |frame: Frame| {
            if let (tag::DATA_ROW, Some(Some(text))) = (frame.tag, row_values(frame.body).next()) {
                verbose = String::from_utf8_lossy(text).into_owned();
            }
        };
        if is_prepared {
            let literal = |value: &Option<String>| value.as_deref().map_or("NULL".to_owned(), escape_literal);
            let arguments = Vec::from_iter(self.parameters.iter().map(literal)).join(", ");
            session.stream_one(&format!("PREPARE pgversus_plan AS {}", self.text), &[], |_| {})?;
            for _ in 1..EXECUTIONS_TO_SETTLE_A_PLAN {
                session.stream(&format!("EXPLAIN EXECUTE pgversus_plan({arguments})"), |_| {})?;
            }
            session.stream(&format!("{explain} EXECUTE pgversus_plan({arguments})"), keep)?;
        } else {
            session.stream_one(&format!("{explain} {}", self.text), &self.parameters, keep)?;
        }
        Ok(verbose)
    }

    /// The server refuses a text with several statements, unless `may_be_several`. `also` sees every message.
    pub fn run(
        &self,
        session: &mut Connection,
        may_be_several: bool,
        mut also: impl FnMut(Frame),
    ) -> Result<Checksum, wire::Error> {
        let mut summing = Summing::in_order(Ordering::of(&self.text).is_sorted);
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

    pub fn choice(&self, explained: &Explained) -> Choice {
        let words = Vec::from_iter(words_of(&self.text).chain(words_of(&explained.verbose)));
        let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
        let limits = Vec::from_iter(explained.shape.0.iter().filter(|line| line.trim_start() == "Limit"));
        // A Limit that the planner made for min() or max() leaves nothing open.
        let says = |list: &[&str]| words_of(&self.text).any(|word| list.contains(&word.as_str()));
        let limits =
            if says(&["limit", "fetch", "offset"]) || !says(&["min", "max"]) { &limits[..] } else { &[] };
        if has(&PICK_BY_ORDER)
            || words.windows(2).any(|pair| pair == ["distinct", "on"])
            || limits.iter().any(|line| line.starts_with(' '))
        {
            Choice::OfRowsAndTheirNumber
        } else if has(&HEED_ORDER) || !limits.is_empty() {
            Choice::OfRows
        } else {
            Choice::None
        }
    }

    /// Whether a view or an inlined function chooses among rows. `limits` are those that the text accounts for.
    pub fn hides_a_choice(&self, explained: &Explained, limits: usize) -> bool {
        let own = called(&self.text);
        let chooses = |name: &str| HEED_ORDER.contains(&name) || PICK_BY_ORDER.contains(&name);
        explained.shape.0.iter().filter(|line| line.trim_start() == "Limit").count() > limits
            || called(&explained.verbose).iter().any(|name| chooses(name) && !own.contains(name))
    }

    /// A function of the user's that was inlined is judged by its body.
    pub fn volatility(&self, explained: &Explained, volatile: &Volatile) -> Volatility {
        let in_the_plan = called(&explained.verbose);
        if words_of(&self.text).any(|word| UNSTEADY.contains(&word.as_str()))
            || called(&self.text).iter().chain(&in_the_plan).any(|name| volatile.built_in.contains(name))
        {
            Volatility::Certain
        } else if in_the_plan.iter().any(|name| volatile.all.contains(name)) {
            Volatility::Declared
        } else {
            Volatility::None
        }
    }
}

fn called(text: &str) -> Vec<String> {
    let name = |before: &str| {
        before.trim_end().rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().map(str::to_lowercase)
    };
    text.split('(').rev().skip(1).filter_map(name).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Volatility {
    None,
    /// It calls a volatile function of the user's, as every one is whose author did not say otherwise.
    Declared,
    Certain,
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
