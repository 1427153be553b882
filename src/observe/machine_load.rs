//! How the CPUs that we may use spent their time, whoever was using them.

use crate::host::cpus::Cpus;
use anyhow::{Context, Result};
use std::time::{Duration, Instant};

pub struct Reading {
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

impl Reading {
    /// Parsed here because procfs drops the CPUs' numbers, which have gaps when one is offline.
    pub fn take(cpus: &Cpus) -> Result<Self> {
        let stat = std::fs::read_to_string("/proc/stat").context("cannot read /proc/stat")?;
        let (mut idle_ticks, mut stolen_ticks) = (0, 0);
        for line in stat.lines().filter_map(|line| line.strip_prefix("cpu")).skip(1) {
            let numbers: Vec<u64> = line.split(' ').filter_map(|field| field.parse().ok()).collect();
            if let [cpu, _, _, _, idle, awaiting_io, _, _, stolen, ..] = numbers[..]
                && cpus.contains(cpu as usize)
            {
                idle_ticks += idle + awaiting_io;
                stolen_ticks += stolen;
            }
        }
        let time = |ticks| Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64);
        Ok(Reading {
            at: Instant::now(),
            cpus: cpus.count(),
            idle: time(idle_ticks),
            stolen: time(stolen_ticks),
        })
    }

    /// Busy time is what remains: the kernel measures idle time exactly, but only samples the rest.
    pub fn since(&self, earlier: &Reading) -> Spent {
        let capacity = (self.at - earlier.at) * self.cpus as u32;
        let stolen = self.stolen.saturating_sub(earlier.stolen);
        Spent {
            capacity,
            busy: capacity.saturating_sub(self.idle.saturating_sub(earlier.idle) + stolen),
            stolen,
        }
    }
}
