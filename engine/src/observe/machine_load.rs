//! How the CPUs that we may use spent their time, whoever was using them.

use crate::host::cpus::Cpus;
use anyhow::{Context, Result};
use std::time::{Duration, Instant};

pub struct CpuTimes {
    at: Instant,
    cpus: usize,
    idle: Duration,
    stolen: Duration,
}

/// CPU time between two readings, summed over the CPUs.
pub struct Spent {
    pub capacity: Duration,
    pub busy: Duration,
    /// Given by the hypervisor to other machines.
    pub stolen: Duration,
}

impl CpuTimes {
    pub fn take(cpus: &Cpus) -> Result<Self> {
        let stat = std::fs::read_to_string("/proc/stat").context("cannot read /proc/stat")?;
        Ok(CpuTimes::parse(&stat, cpus, Instant::now()))
    }

    /// Parsed here because procfs drops the CPUs' numbers, which have gaps when one is offline.
    pub fn parse(stat: &str, cpus: &Cpus, at: Instant) -> Self {
        let row = |line: &str| {
            let numbers: Vec<u64> = line.split(' ').filter_map(|field| field.parse().ok()).collect();
            let [cpu, _, _, _, idle, awaiting_io, _, _, stolen, ..] = numbers[..] else { return None };
            Some((cpu as usize, idle + awaiting_io, stolen))
        };
        let mut rows =
            Vec::from_iter(stat.lines().filter_map(|line| line.strip_prefix("cpu")).skip(1).filter_map(row));
        // LXC lists only a container's CPUs, or as many as its quota is worth, and may number them anew.
        // All of those then stand for ours.
        if rows.iter().filter(|(cpu, ..)| cpus.contains(*cpu)).count() == cpus.count() {
            rows.retain(|(cpu, ..)| cpus.contains(*cpu));
        }
        let time = |ticks: u64| Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64);
        CpuTimes {
            at,
            cpus: rows.len(),
            idle: time(rows.iter().map(|(_, idle, _)| idle).sum()),
            stolen: time(rows.iter().map(|(.., stolen)| stolen).sum()),
        }
    }

    /// Busy time is what remains: the kernel measures idle time exactly, but only samples the rest.
    pub fn since(&self, earlier: &CpuTimes) -> Spent {
        let capacity = (self.at - earlier.at) * self.cpus as u32;
        let stolen = self.stolen.saturating_sub(earlier.stolen);
        Spent {
            capacity,
            busy: capacity.saturating_sub(self.idle.saturating_sub(earlier.idle) + stolen),
            stolen,
        }
    }
}
