//! What the store holds of a server's counters, processes and waits.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// Pages asked of the shared or local buffers. The system catalogs' are left out, since every new
    /// connection reads hundreds.
    pub buffers: u64,
    /// Those that were not there.
    pub buffer_reads: u64,
    /// None before 9.2.
    pub temp_files: Option<u64>,
    pub temp_bytes: Option<u64>,
    /// From the shared buffers, by any process.
    pub pages_written: u64,
    pub checkpoints: u64,
    pub autovacuums: u64,
    /// Tables that a VACUUM statement went through.
    pub vacuums: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub cpu_seconds: f64,
    /// The kernel tells these two apart only by sampling, so they give a proportion and no amount.
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub page_faults: u64,
    /// None if much of the work was done by processes that have exited, whose counts are lost.
    pub context_switches: Option<u64>,
    /// From a device. None if the kernel does not let us see it, as for what is written.
    pub read_bytes: Option<u64>,
    /// Bound for a device, at the moment when the page cache took it.
    pub write_bytes: Option<u64>,
    /// Private to the processes, at the later moment. Shared buffers are not in it.
    pub memory_bytes: u64,
}

impl Resources {
    /// The part of the CPU time that was spent in the kernel.
    pub fn system_seconds(&self) -> f64 {
        self.cpu_seconds * self.system_ticks as f64 / (self.user_ticks + self.system_ticks).max(1) as f64
    }

    pub fn followed_by(self, later: Resources) -> Resources {
        let both = |a: Option<u64>, b: Option<u64>| Some(a? + b?);
        Resources {
            cpu_seconds: self.cpu_seconds + later.cpu_seconds,
            user_ticks: self.user_ticks + later.user_ticks,
            system_ticks: self.system_ticks + later.system_ticks,
            page_faults: self.page_faults + later.page_faults,
            context_switches: both(self.context_switches, later.context_switches),
            read_bytes: both(self.read_bytes, later.read_bytes),
            write_bytes: both(self.write_bytes, later.write_bytes),
            memory_bytes: self.memory_bytes.max(later.memory_bytes),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Waits {
    pub samples: u64,
    /// How often a backend was seen in a statement and in no wait that its version reports.
    pub running: u64,
    /// How often each wait was seen, by "type:name" as the server spells it.
    pub events: BTreeMap<String, u64>,
}

impl Waits {
    pub fn add(&mut self, more: Waits) {
        self.samples += more.samples;
        self.running += more.running;
        more.events.into_iter().for_each(|(event, count)| *self.events.entry(event).or_default() += count);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leftover {
    pub table: String,
    /// In each of its indexes.
    pub entries: u64,
    pub by: Vacuumer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Vacuumer {
    Setup,
    Workload,
    Autovacuum,
    /// The Insert Benchmark's, before its query steps.
    Settling,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// Samples for each stack: its functions from the outermost, with semicolons between.
    pub stacks: BTreeMap<String, u64>,
    /// Without privileges, perf sees only the time outside the kernel.
    pub has_kernel: bool,
}
