//! Shortens the warm-up of a script that updates rows all over a table.
//!
//! The first change to a page after a start logs the whole page, and on a full page it moves a row. Random updates take
//! many seconds to get through that. One statement that sets a row of each page to itself takes a fraction of one.

use super::run::ScriptRun;
use crate::driver::{Extent, Tally, Threads};
use crate::measure::{ManagedServer, RunningSide};
use crate::wire::{self, Connection};
use anyhow::{Context, Result};
use postgres_protocol::escape::escape_literal;
use std::collections::BTreeMap;
use std::time::Duration;

const LOOK: Duration = Duration::from_millis(150);
/// An updated row takes less, unless its page is logged with it.
const WAL_OF_A_FIRST_UPDATE: u64 = 500;
/// The workload gets through a smaller table at once.
const FEWEST_PAGES: u64 = 128;
/// In all. With more, first changes never end between two checkpoints.
const MOST_PAGES: u64 = 65_536;

/// By their quoted names: the rows updated as far as `counter` knows, and the pages. Those where an update would run the
/// user's code are left out.
fn updates(session: &mut Connection, counter: &str) -> Result<BTreeMap<String, [u64; 2]>> {
    let rows = session.query(&format!(
        "SELECT quote_ident(nspname) || '.' || quote_ident(relname), pg_catalog.{counter}(c.oid), relpages
         FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
         WHERE c.oid >= 16384 AND relkind = 'r' AND NOT relhasrules AND relpages >= {FEWEST_PAGES}
           AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('A', 'R'))"
    ))?;
    rows.iter().map(|row| Ok((row.get(0)?, [row.get(1)?, row.get(2)?]))).collect()
}

/// From a brief run of the workload. Its clients stay, since a script may count on meeting only its own changes.
pub fn choose_tables(run: &mut ScriptRun, side: &mut RunningSide, threads: &Threads) -> Result<Vec<String>> {
    let case = side.case;
    let mentions_updates = case.workload.suite.is_some()
        || case.workload.scripts.iter().any(|it| it.text.to_ascii_lowercase().contains("update"));
    let is_wanted = case.known_writing_share > 0.0 && mentions_updates && !case.experiment.no_settle;
    // At a fixed rate, a server stays far from having changed every page.
    if !is_wanted || case.needs.driving.rate.is_some() || case.sides.iter().any(|it| it.managed().is_none()) {
        return Ok(Vec::new());
    }
    let read = |side: &mut RunningSide| {
        let reported =
            side.observe(|server| updates(&mut server.admin.lock(), "pg_stat_get_tuples_updated"))?;
        anyhow::Ok((reported.unwrap_or_default(), side.writes()?.unwrap_or_default()))
    };
    let (before, wal_before) = read(side)?;
    run.run(side, threads, Extent::Time(LOOK))?;
    run.total = Tally::default();
    let (mut tables, wal) = read(side)?;
    for (name, [rows, _]) in &mut tables {
        *rows = rows.saturating_sub(before.get(name).map_or(0, |old| old[0]));
    }
    // A backend reports its counts only now and then. A timeout that the script has set may keep it from answering.
    let unreported =
        run.clients.connections().flat_map(|client| updates(client, "pg_stat_get_xact_tuples_updated"));
    for (name, [rows, _]) in unreported.flatten() {
        tables.entry(name).and_modify(|table| table[0] += rows);
    }
    tables.retain(|_, [rows, _]| *rows > 0);
    let [rows, pages] = [0, 1].map(|figure| tables.values().map(|table| table[figure]).sum::<u64>());
    let is_worth_it = wal.since(wal_before).wal_bytes >= rows * WAL_OF_A_FIRST_UPDATE && pages <= MOST_PAGES;
    Ok(tables.into_keys().filter(|_| is_worth_it).collect())
}

/// Returns the tables, or none if the server refuses, as it would for a row that breaks a constraint which is not valid.
pub fn try_on(side: &mut RunningSide, tables: Vec<String>, seed: u64) -> Result<Vec<String>> {
    match run(side, &tables, seed) {
        Err(error) if matches!(error.downcast_ref(), Some(wire::Error::Server(_))) => Ok(Vec::new()),
        outcome => outcome.map(|()| tables),
    }
}

/// For a workload that is known to update all of them, if they are few enough pages.
pub fn run_on_all_tables(side: &mut RunningSide, seed: u64) -> Result<()> {
    let tables = side
        .observe(|server| updates(&mut server.admin.lock(), "pg_stat_get_tuples_updated"))?
        .unwrap_or_default();
    let is_worth_it = tables.values().map(|[_, pages]| pages).sum::<u64>() <= MOST_PAGES;
    run(side, &Vec::from_iter(tables.into_keys().filter(|_| is_worth_it)), seed)
}

pub fn run(side: &mut RunningSide, tables: &[String], seed: u64) -> Result<()> {
    let prime = |server: &mut ManagedServer| {
        let mut admin = server.admin.lock();
        // It spares the disk, and unlike pglz takes no longer.
        let has_lz4 = "SELECT 1 FROM pg_settings WHERE name = 'wal_compression' AND 'lz4' = ANY (enumvals)";
        let compression =
            if admin.query(has_lz4)?.is_empty() { "" } else { "SET LOCAL wal_compression = lz4;" };
        for table in tables {
            let row = admin.query_row(&format!(
                "SELECT quote_ident(attname), relpages, (reltuples / greatest(relpages, 1))::int8
                 FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid
                 WHERE attrelid = {}::regclass AND attnum > 0 AND NOT attisdropped ORDER BY atthasdef, attnum DESC LIMIT 1",
                escape_literal(table)
            ))?;
            let (column, pages): (String, u64) = (row.get(0)?, row.get(1)?);
            // The first rows of a page may be dead, or be special to the workload.
            let item = 1 + seed % (row.get::<i64>(2)? * 3 / 4).max(1) as u64;
            let one_row_a_page = format!(
                "ctid = ANY (ARRAY(SELECT ('(' || page || ',{item})')::tid FROM generate_series(0, {pages}) page))"
            );
            // No trigger fires for a replica. Coming back to each page prunes it.
            admin.query(&format!(
                "SET LOCAL session_replication_role = replica; SET LOCAL synchronous_commit = local; {compression}
                 SET LOCAL enable_seqscan = off; SET LOCAL enable_tidscan = on;
                 UPDATE ONLY {table} SET {column} = {column} WHERE {one_row_a_page}"
            ))?;
            admin.query(&format!(
                "SET LOCAL enable_seqscan = off; SET LOCAL enable_tidscan = on;
                 SELECT count(*) FROM ONLY {table} WHERE {one_row_a_page}"
            ))?;
        }
        Ok(())
    };
    if tables.is_empty() {
        return Ok(());
    }
    side.observe(prime).map(drop).context("cannot update the tables before the warm-up")
}
