//! Readings of whatever on this machine bears on a measurement. What cannot be read is None.

use super::account::Account;
use super::cpus::Cpus;
use super::scratch::Scratch;
use super::{disk, machine, page_cache};
use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

#[derive(Clone, Debug, Default)]
pub struct MachineSurvey {
    pub cpus: usize,
    /// In CPUs.
    pub cpu_quota: Option<f64>,
    /// Of the CPUs that we may use.
    pub governors: BTreeSet<String>,
    pub has_turbo: Option<bool>,
    pub has_smt: Option<bool>,
    pub is_on_battery: bool,
    pub clock: Option<String>,
    pub available_memory: u64,
    pub open_files: u64,
    pub scratch: PathBuf,
    pub free_disk: u64,
    /// The median of a few.
    pub fsync: Duration,
    /// Of test reads after eviction.
    pub share_on_device: f64,
}

impl MachineSurvey {
    pub fn take(scratch: &Path) -> Result<Self> {
        let (allowed, cpu) = (Cpus::allowed()?, Path::new("/sys/devices/system/cpu"));
        let governor = |number| word(cpu.join(format!("cpu{number}/cpufreq/scaling_governor")));
        let switch = |name: &str, on: &str| word(cpu.join(name)).map(|value| value == on);
        let supplies = fs::read_dir("/sys/class/power_supply").into_iter().flatten().flatten();
        // A mouse has a battery too, of the scope Device.
        let mut own_supplies = supplies
            .map(|entry| entry.path())
            .filter(|supply| word(supply.join("scope")).as_deref() != Some("Device"));
        let (fsync, share_on_device) = try_disk(scratch)?;
        Ok(MachineSurvey {
            cpus: allowed.count(),
            cpu_quota: super::cgroup::cpu_quota(),
            governors: allowed.numbers().filter_map(governor).collect(),
            has_turbo: switch("intel_pstate/no_turbo", "0").or_else(|| switch("cpufreq/boost", "1")),
            has_smt: switch("smt/active", "1"),
            is_on_battery: own_supplies
                .any(|supply| word(supply.join("status")).as_deref() == Some("Discharging")),
            clock: word("/sys/devices/system/clocksource/clocksource0/current_clocksource"),
            available_memory: machine::available_memory()?,
            open_files: getrlimit(Resource::RLIMIT_NOFILE)?.1,
            scratch: scratch.to_owned(),
            free_disk: disk::free(scratch)?,
            fsync,
            share_on_device,
        })
    }
}

/// Pages that have gone to swap or come back since the machine started.
pub fn pages_swapped() -> Option<i64> {
    let counters = procfs::vmstat().ok()?;
    Some(counters.get("pswpin")? + counters.get("pswpout")?)
}

fn word(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// Flushes as a commit does, in a file that is already written, and then evicts that file.
fn try_disk(root: &Path) -> Result<(Duration, f64)> {
    const PAGE: usize = 8192;
    let scratch = Scratch::create(root, &Account::Ours)?;
    // Zeros might be stored as holes.
    let contents = Vec::from_iter(std::iter::repeat_with(rand::random::<u8>).take(512 * PAGE));
    let file = File::create(scratch.new_path("probe"))?;
    file.write_all_at(&contents, 0).and_then(|()| file.sync_all())?;
    let mut times = Vec::new();
    for (index, page) in contents.chunks(PAGE).take(21).enumerate() {
        let began = Instant::now();
        file.write_all_at(page, (index * PAGE) as u64).and_then(|()| file.sync_data())?;
        times.push(began.elapsed());
    }
    times.sort();
    page_cache::evict(scratch.folder())?;
    Ok((times[times.len() / 2], page_cache::share_on_device(scratch.folder())?))
}
