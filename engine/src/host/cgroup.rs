//! The limits that a container, a service or a scheduler has put on us.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = "/sys/fs/cgroup";

/// The folders of our own cgroup and those above it, in either version of cgroups.
fn groups(controller: &str) -> Vec<PathBuf> {
    groups_in(&fs::read_to_string("/proc/self/cgroup").unwrap_or_default(), controller)
}

fn groups_in(memberships: &str, controller: &str) -> Vec<PathBuf> {
    let own = memberships.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        match controllers {
            "" => Some(Path::new(ROOT).join(path)),
            _ => controllers
                .split(',')
                .any(|it| it == controller)
                .then(|| Path::new(ROOT).join(controller).join(path)),
        }
    });
    let with_ancestors =
        |own: PathBuf| Vec::from_iter(own.ancestors().filter(|it| it.starts_with(ROOT)).map(Path::to_owned));
    own.flat_map(with_ancestors).collect()
}

/// Up to the first that is no number, such as "max" or -1.
fn numbers(file: PathBuf) -> Vec<u64> {
    fs::read_to_string(file)
        .unwrap_or_default()
        .split_whitespace()
        .map_while(|word| word.parse().ok())
        .collect()
}

pub fn memory_limit() -> Option<u64> {
    let files = groups("memory")
        .into_iter()
        .flat_map(|it| ["memory.max", "memory.limit_in_bytes"].map(|name| it.join(name)));
    files.flat_map(numbers).min()
}

/// In cores.
pub fn cpu_quota() -> Option<f64> {
    let share = |group: PathBuf| match ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"]
        .map(|name| numbers(group.join(name)))
        .concat()[..]
    {
        [quota, period] => Some(quota as f64 / period as f64),
        _ => None,
    };
    groups("cpu").into_iter().filter_map(share).reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_group_is_bound_by_all_above_it() {
        let found = groups_in("5:cpu,cpuacct:/x\n4:memory:/slurm\n0::/system.slice/job", "memory");
        assert_eq!(
            found,
            ["memory/slurm", "memory", "", "system.slice/job", "system.slice", ""]
                .map(|it| Path::new(ROOT).join(it))
        );
    }
}
