//! One point of a sweep, and how it is named.

use super::scale::Scale;
use crate::words;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    pub clients: usize,
    pub threads: usize,
}

impl Load {
    pub const ONE: Load = Load { clients: 1, threads: 1 };

    /// A socket for each client, an event loop and a timer for each thread, and a few for the server.
    pub fn open_files(self) -> usize {
        self.clients + 2 * self.threads + 8
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    pub load: Load,
    /// The length of one unsliced measurement.
    pub time: Option<Duration>,
    /// None unless the run has several.
    pub scale: Option<Scale>,
    /// They beat every side's own.
    pub settings: BTreeMap<String, String>,
}

impl From<Load> for Point {
    fn from(load: Load) -> Self {
        Point { load, time: None, scale: None, settings: BTreeMap::new() }
    }
}

/// One of the values that tell a workload's cases apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    pub name: String,
    pub value: String,
}

impl Param {
    pub fn new(name: &str, value: impl ToString) -> Self {
        Param { name: name.to_owned(), value: value.to_string() }
    }
}

impl fmt::Display for Param {
    /// "4 clients", "scale 10", "work_mem=4MB".
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.name.as_str(), self.value.parse()) {
            ("clients", Ok(count)) => f.write_str(&words::count(count, "client")),
            ("threads", Ok(count)) => f.write_str(&words::count(count, "thread")),
            ("scale", _) => write!(f, "scale {}", self.value),
            _ => write!(f, "{}={}", self.name, words::printable(&self.value)),
        }
    }
}
