//! What kind of machine this is, and how much of it we may use.

use super::cpus::Cpus;
use crate::words;
use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use procfs::{CpuInfo, Current, Meminfo};

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub cpu_model: Option<String>,
    pub cpus: usize,
    pub memory_bytes: u64,
    pub architecture: String,
    pub kernel: String,
    /// New with each boot, since cloned machines have the same names and ids.
    pub id: String,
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
            id: std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
                .unwrap_or_default()
                .chars()
                .take(13)
                .collect(),
        })
    }

    /// In its hardware. The memory that the kernel leaves varies a little from boot to boot.
    pub fn is_like(&self, other: &Machine) -> bool {
        (&self.cpu_model, self.cpus, &self.architecture)
            == (&other.cpu_model, other.cpus, &other.architecture)
            && self.memory_bytes.abs_diff(other.memory_bytes) <= self.memory_bytes / 20
    }
}

impl std::fmt::Display for Machine {
    /// "2 CPUs (Xeon), 25 GB of memory, Linux 6.1 on x86_64".
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let model = self.cpu_model.as_ref().map(|model| format!(" ({model})")).unwrap_or_default();
        let (cpus, memory) = (words::count(self.cpus, "CPU"), words::bytes(self.memory_bytes));
        write!(f, "{cpus}{model}, {memory} of memory, Linux {} on {}", self.kernel, self.architecture)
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

/// A server takes those for all of its buffers at once.
pub fn has_huge_pages() -> bool {
    memory().is_ok_and(|memory| memory.hugepages_total > Some(0))
}

/// With more than about this waiting to be written, the kernel writes it out as fast as it can.
pub fn dirty_bytes_held_back() -> Result<u64> {
    Ok(available_memory()? / 10)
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
    super::cgroup::memory_limit().map_or(bytes, |limit| limit.min(bytes))
}
