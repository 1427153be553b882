//! What the store holds of a soak. However long that is, none of it grows past a fixed size.

use super::catalog::Relation;
use super::{Reading, Series};
use crate::words;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const MOST_STALLS: usize = 100;
/// Beside the catalogs. Tables that come and go could be any number.
const MOST_TABLES: usize = 20;

/// Of one side in one round. Times are seconds from its start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SoakRecord {
    pub samples: Series<Sample>,
    /// Each client's backend's private memory at the first sample, and at the last.
    pub backends: Vec<[u64; 2]>,
    /// Early on, and when the backend was largest.
    pub contexts: Vec<Contexts>,
    /// What each backend's buffers for temporary tables may take, if there were such tables and no contexts.
    pub temp_buffers_bytes: u64,
    pub limit_bytes: Option<u64>,
    pub reached_limit: bool,
    /// What the machine had left at the last sample.
    pub available_bytes: Option<u64>,
    pub catalogs: BTreeMap<String, Series<Relation>>,
    pub tables: BTreeMap<String, Series<Relation>>,
    pub checkpoints: Series<u64>,
    /// The time to connect and read the catalogs.
    pub probes: Series<Worst>,
    /// The longest, in their order; and the number of the others.
    pub stalls: Vec<Stall>,
    pub shorter_stalls: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub operations: u64,
    /// None on an existing server.
    pub memory: Option<Memory>,
}

/// In seconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Worst(pub f64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stall {
    pub start: f64,
    pub end: f64,
    pub held_up: BTreeSet<Victim>,
    pub blockage: Option<Blockage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Victim {
    NewConnections,
    OpenConnections,
    Workload,
}

impl Reading for Sample {
    const MOST_POINTS: usize = 1000;

    fn followed_by(self, later: Self) -> Self {
        let both = |(earlier, later): (Memory, Memory)| Memory {
            private: earlier.private.min(later.private),
            peak: earlier.peak.max(later.peak),
            ..later
        };
        Sample { memory: self.memory.zip(later.memory).map(both), ..later }
    }
}

impl Reading for Worst {
    const MOST_POINTS: usize = 400;

    fn followed_by(self, later: Self) -> Self {
        Worst(self.0.max(later.0))
    }
}

impl Reading for Relation {
    const MOST_POINTS: usize = 400;

    fn followed_by(self, later: Self) -> Self {
        Relation { dead_rows: self.dead_rows.max(later.dead_rows), ..later }
    }
}

impl Stall {
    pub fn seconds(&self) -> f64 {
        self.end - self.start
    }

    /// "new connections and the workload".
    pub fn victims(&self) -> String {
        let name = |victim: &Victim| match victim {
            Victim::NewConnections => "new connections",
            Victim::OpenConnections => "open connections",
            Victim::Workload => "the workload",
        };
        crate::words::list(&Vec::from_iter(self.held_up.iter().map(name)), "and")
    }
}

impl SoakRecord {
    /// One that several probes met at the same time is one stall.
    pub fn note_stall(&mut self, mut stall: Stall) {
        let (start, end) = (stall.start, stall.end);
        for other in self.stalls.extract_if(.., |other| other.start <= end && start <= other.end) {
            (stall.start, stall.end) = (stall.start.min(other.start), stall.end.max(other.end));
            stall.held_up.extend(other.held_up);
            stall.blockage = other.blockage.or(stall.blockage);
        }
        self.stalls.push(stall);
        if self.stalls.len() > MOST_STALLS {
            self.stalls.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
            self.stalls.pop();
            self.shorter_stalls += 1;
        }
        self.stalls.sort_by(|a, b| a.start.total_cmp(&b.start));
    }

    pub fn note_relation(&mut self, seconds: f64, name: &str, is_catalog: bool, relation: Relation) {
        let known = if is_catalog { &mut self.catalogs } else { &mut self.tables };
        if is_catalog || known.len() < MOST_TABLES || known.contains_key(name) {
            known.entry(name.to_owned()).or_default().push(seconds, relation);
        }
    }

    /// Without the catalogs that nothing happened to.
    pub fn for_the_store(&self) -> Self {
        let mut kept = self.clone();
        kept.catalogs.retain(|_, series| series.points.windows(2).any(|pair| pair[0].1 != pair[1].1));
        kept
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contexts {
    pub seconds: f64,
    /// The backend's private memory at that moment.
    pub private_bytes: u64,
    pub total_bytes: u64,
    /// The largest, with those of one name added up.
    pub bytes: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Blockage {
    pub mode: String,
    /// A relation's name, or else the lock's type.
    pub object: String,
    pub is_a_catalog: bool,
    /// None for a prepared transaction.
    pub holder_pid: Option<i32>,
    /// Its number from 1, if it is one of the workload's.
    pub holder_client: Option<usize>,
    /// What it was running, or had last run.
    pub holder_statement: Option<String>,
    /// A stronger lock that was waiting for the holder, and that the others queued behind.
    pub queued_mode: Option<String>,
}

impl Blockage {
    /// "AccessExclusiveLock on pg_attribute".
    pub fn lock(&self) -> String {
        format!("{} on {}", self.mode, words::printable(&self.object))
    }

    /// "process 4711 (client 2) at `SELECT pg_sleep(2)`".
    pub fn holder(&self) -> String {
        let client = self.holder_client.map(|number| format!(" (client {number})")).unwrap_or_default();
        let statement =
            self.holder_statement.as_ref().map(|text| format!(" at `{text}`")).unwrap_or_default();
        self.holder_pid
            .map_or("a prepared transaction".to_owned(), |pid| format!("process {pid}{client}{statement}"))
    }
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Of the clients' backends together, swapped out or not. Over several readings, their lowest and highest.
    pub private: u64,
    pub peak: u64,
    /// Of the server's other processes.
    pub others: u64,
    /// The most that one backend has touched.
    pub shared: u64,
}

impl Memory {
    pub fn of_the_server(self) -> u64 {
        self.peak + self.others
    }
}
