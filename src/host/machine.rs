//! What kind of machine this is, and how much of it we may use.

use super::cpus::Cpus;
use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use procfs::{CpuInfo, Current, Meminfo};
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    pub cpu_model: Option<String>,
    pub cpus: usize,
    pub memory_bytes: u64,
    pub architecture: String,
    pub kernel: String,
}

impl Machine {
    pub fn describe() -> Result<Self> {
        let system = nix::sys::utsname::uname()?;
        Ok(Machine {
            cpu_model: (CpuInfo::current().ok()).and_then(|info| info.model_name(0).map(str::to_owned)),
            cpus: Cpus::allowed()?.count(),
            memory_bytes: within_container_limit(memory()?.mem_total),
            architecture: system.machine().to_string_lossy().into_owned(),
            kernel: system.release().to_string_lossy().into_owned(),
        })
    }
}

/// "glibc 2.36", if the system tells.
pub fn c_library() -> Option<String> {
    String::from_utf8(std::process::Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout)
        .ok()
}

/// Memory that is free, or holds caches that can be dropped.
pub fn available_memory() -> Result<u64> {
    let memory = memory()?;
    Ok(within_container_limit(memory.mem_available.unwrap_or(memory.mem_free)))
}

/// Raises the limit on open files as far as we may, which must leave room for `connections`.
pub fn require_open_files(connections: usize) -> Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
    match connections as u64 + 32 {
        needed if needed > hard => Err(crate::bad_input!(
            "the clients need {needed} open files, and the limit is {hard}\n\
             hint: raise the hard limit (ulimit -Hn), or use fewer clients"
        )),
        _ => Ok(()),
    }
}

fn memory() -> Result<Meminfo> {
    Meminfo::current().context("cannot read /proc/meminfo")
}

/// /proc/meminfo describes the host, even inside a container.
fn within_container_limit(bytes: u64) -> u64 {
    ["memory.max", "memory/memory.limit_in_bytes"]
        .iter()
        .filter_map(|name| std::fs::read_to_string(Path::new("/sys/fs/cgroup").join(name)).ok())
        .filter_map(|limit| limit.trim().parse().ok())
        .fold(bytes, u64::min)
}
