//! Who is waiting for a lock, and who holds it.
//!
//! This has to work while a system catalog is locked. So it calls only functions, has called them
//! before, and learns the catalogs' names beforehand. Heavy DDL can still empty its session's caches,
//! so where possible it looks from another database, which has catalogs of its own.

use crate::store::Blockage;
use crate::version::Version;
use crate::wire::Connection;
use crate::{password, words};
use anyhow::Result;
use std::collections::BTreeMap;

/// Weakest first.
const MODES: [&str; 8] = [
    "AccessShareLock",
    "RowShareLock",
    "RowExclusiveLock",
    "ShareUpdateExclusiveLock",
    "ShareLock",
    "ShareRowExclusiveLock",
    "ExclusiveLock",
    "AccessExclusiveLock",
];
/// The columns of pg_lock_status() that say what is locked. Its type comes first, and its relation third.
const OBJECT_COLUMNS: usize = 10;
/// In place of the statement of another role.
const WITHHELD: &str = "<insufficient privilege>";
const LONGEST_STATEMENT: usize = 120;

struct Lock {
    object: Vec<Option<String>>,
    relation: Option<u32>,
    pid: Option<i32>,
    strength: usize,
    is_granted: bool,
}

/// At one moment.
pub struct Locks {
    all: Vec<Lock>,
    statements: BTreeMap<i32, String>,
}

pub struct LockMonitor {
    /// In the workload's database.
    session: Connection,
    elsewhere: Option<Connection>,
    version: Version,
    catalogs: BTreeMap<u32, String>,
    /// The process ids of the workload's clients.
    clients: Vec<i32>,
}

impl LockMonitor {
    pub fn new(
        mut session: Connection,
        elsewhere: Option<Connection>,
        version: Version,
        clients: Vec<i32>,
    ) -> Result<Self> {
        let names = session.query("SELECT oid, relname FROM pg_catalog.pg_class WHERE oid < 16384")?;
        let catalogs = names.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<_>>()?;
        let mut monitor = LockMonitor { session, elsewhere, version, catalogs, clients };
        monitor.look().map(|_| monitor)
    }

    pub fn session(&mut self) -> &mut Connection {
        self.elsewhere.as_mut().unwrap_or(&mut self.session)
    }

    pub fn look(&mut self) -> Result<Locks> {
        let lock = |row: &crate::wire::Row| {
            let mode: String = row.get(OBJECT_COLUMNS + 2)?;
            anyhow::Ok(Lock {
                object: (0..OBJECT_COLUMNS).map(|column| row.optional(column)).collect::<Result<_, _>>()?,
                relation: row.optional(2)?,
                pid: row.optional(OBJECT_COLUMNS + 1)?,
                strength: MODES.iter().position(|known| *known == mode).unwrap_or(0),
                is_granted: row.get::<String>(OBJECT_COLUMNS + 3)? == "t",
            })
        };
        let all = self
            .session()
            .query("SELECT * FROM pg_catalog.pg_lock_status()")?
            .iter()
            .map(lock)
            .collect::<Result<_>>()?;
        let (pid, statement) = (self.version.pid_column(), self.version.statement_column());
        let running = self
            .session()
            .query(&format!("SELECT {pid}, {statement} FROM pg_catalog.pg_stat_get_activity(NULL)"))?;
        let statements =
            running.iter().filter_map(|row| Some((row.get(0).ok()?, row.get(1).ok()?))).collect();
        Ok(Locks { all, statements })
    }

    /// What a connection that is starting may be waiting for.
    pub fn on_a_catalog(&mut self, locks: &Locks) -> Option<Blockage> {
        let is_on_a_catalog = |lock: &&Lock| match lock.relation {
            Some(relation) => self.catalogs.contains_key(&relation),
            None => lock.object[0].as_deref() == Some("object"),
        };
        let waiter = locks.all.iter().filter(|lock| !lock.is_granted).find(is_on_a_catalog)?;
        self.describe(locks, waiter)
    }

    /// What the workload waits for. Of a chain of clients that wait for each other, it is the head.
    pub fn of_the_clients(&mut self, locks: &Locks) -> Option<Blockage> {
        let waiting = || locks.all.iter().filter(|lock| !lock.is_granted);
        let waiters = waiting().filter(|lock| lock.pid.is_some_and(|pid| self.clients.contains(&pid)));
        let is_behind_a_waiter = |waiter: &&Lock| {
            locks.holder(waiter).is_none_or(|holder| waiting().any(|other| other.pid == holder.pid))
        };
        let waiter = waiters.min_by_key(is_behind_a_waiter)?;
        self.describe(locks, waiter)
    }

    fn describe(&mut self, locks: &Locks, waiter: &Lock) -> Option<Blockage> {
        let holder = locks.holder(waiter)?;
        let catalog = waiter.relation.and_then(|relation| self.catalogs.get(&relation)).cloned();
        let mut name_of =
            |relation: u32| self.session.query_row(&format!("SELECT {relation}::regclass")).ok()?.get(0).ok();
        let queued = locks.all.iter().filter(|lock| !lock.is_granted && lock.object == waiter.object);
        let queued = queued.map(|lock| lock.strength).max().filter(|strength| *strength > holder.strength);
        let shown = |statement: &String| {
            let line = Vec::from_iter(statement.split_whitespace()).join(" ");
            console::truncate_str(&words::printable(&password::hide(&line)), LONGEST_STATEMENT, "...")
                .into_owned()
        };
        Some(Blockage {
            mode: MODES[holder.strength].to_owned(),
            is_a_catalog: catalog.is_some(),
            object: catalog.or_else(|| name_of(waiter.relation?)).or(waiter.object[0].clone())?,
            holder_pid: holder.pid,
            holder_client: self
                .clients
                .iter()
                .position(|pid| Some(*pid) == holder.pid)
                .map(|place| place + 1),
            holder_statement: holder
                .pid
                .and_then(|pid| locks.statements.get(&pid))
                .filter(|text| *text != WITHHELD)
                .map(shown),
            queued_mode: queued.map(|strength| MODES[strength].to_owned()),
        })
    }
}

impl Locks {
    fn holder(&self, waiter: &Lock) -> Option<&Lock> {
        let holders = self
            .all
            .iter()
            .filter(|lock| lock.is_granted && lock.object == waiter.object && lock.pid != waiter.pid);
        holders.max_by_key(|lock| lock.strength)
    }
}
