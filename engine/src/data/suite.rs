//! Loads a suite's tables side by side, and then builds their indexes. Each table has one connection, so that its rows
//! lie in the same order on every side.

use crate::host::cpus::Cpus;
use crate::host::threads;
use crate::progress::Status;
use crate::suite::{Suite, TableRows};
use crate::wire::Connection;
use crate::words;
use anyhow::{Context, Result};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// No more than a server of ours has to spare.
const MOST_CONNECTIONS: usize = 8;

pub fn load(
    suite: &Suite,
    scale: f64,
    can_freeze: bool,
    connect: &(dyn Fn() -> Result<Connection> + Sync),
) -> Result<()> {
    let status = Mutex::new(Status::start());
    let show = |done: f64, text: &str| status.lock().unwrap_or_else(PoisonError::into_inner).show(done, text);
    connect()?.query(suite.schema).with_context(|| format!("cannot make the tables of {}", suite.name))?;
    (suite.rows)(scale, &mut |tables| {
        let (total, sent) = (tables.iter().map(|table| table.count).sum::<u64>() as f64, AtomicU64::new(0));
        on_all_cpus(tables, connect, |session, TableRows { table, mut writer, .. }| {
            session.query(&format!("BEGIN; TRUNCATE {table}"))?;
            let freeze = if can_freeze { ", FREEZE" } else { "" };
            session.copy_in(&format!("COPY {table} FROM STDIN (FORMAT csv{freeze})"), |data| {
                let count = writer(data);
                let sent = (sent.fetch_add(count, Relaxed) + count) as f64;
                show(sent / total, &format!("{} of about {} rows", words::whole(sent), words::whole(total)));
                count > 0
            })?;
            Ok(session.query("COMMIT").map(drop)?)
        })
    })?;
    let (indexes, built) = (Vec::from_iter(suite.indexes.lines()), AtomicU64::new(0));
    let count = indexes.len();
    on_all_cpus(indexes, connect, |session, sql| {
        let done = built.fetch_add(1, Relaxed);
        show(done as f64 / count as f64, &format!("index {} of {count}", done + 1));
        Ok(session.query(sql).map(drop)?)
    })
}

fn on_all_cpus<T: Send>(
    items: Vec<T>,
    connect: &(dyn Fn() -> Result<Connection> + Sync),
    work: impl Fn(&mut Connection, T) -> Result<()> + Sync,
) -> Result<()> {
    let connections = Cpus::allowed()?.count().min(MOST_CONNECTIONS).min(items.len());
    let queue = Mutex::new(items.into_iter());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let worker = |_| {
        let mut session = connect()?;
        std::iter::from_fn(next).try_for_each(|item| work(&mut session, item))
    };
    threads::map(0..connections, worker).into_iter().collect()
}
