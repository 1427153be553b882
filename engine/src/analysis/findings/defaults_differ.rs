//! A setting that the user did not choose differs between the sides, and bears on speed.

use super::sides::{Found, all_sides, describe_groups, group_by};
use crate::store::Header;
use std::collections::BTreeSet;

/// The beginnings of pg_settings.category.
const CATEGORIES: [&str; 6] = [
    "Resource Usage",
    "Write-Ahead Log / Settings",
    "Write-Ahead Log / Checkpoints",
    "Query Tuning",
    "Autovacuum",
    "Vacuuming",
];
const ALSO: [&str; 6] = [
    "data_checksums",
    "block_size",
    "wal_block_size",
    "wal_segment_size",
    "default_toast_compression",
    "io_method",
];
/// A version that lacks one of these behaves as if it had this value.
const BEFORE_IT_EXISTED: [(&str, &str); 2] =
    [("io_method", "sync"), ("max_parallel_workers_per_gather", "0")];
/// The server works these out from other settings or from the machine, or they only sound like
/// they matter.
const NOT_WORTH_NAMING: [&str; 8] = [
    "track_activity_query_size",
    "wal_buffers",
    "commit_timestamp_buffers",
    "subtransaction_buffers",
    "transaction_buffers",
    "io_max_concurrency",
    "autovacuum_worker_slots",
    "max_stack_depth",
];

pub fn find(header: &Header) -> Found {
    let names: BTreeSet<&String> = header.sides.iter().flat_map(|side| side.settings.keys()).collect();
    let mut differences: Vec<(bool, String)> = (names.into_iter())
        .filter(|name| bears_on_speed(header, name))
        .filter_map(|name| {
            let groups = group_by(header, |side| default_value(header, side, name));
            (groups.len() > 1).then(|| {
                (!ALSO.contains(&name.as_str()), format!("{name} is {}", describe_groups(header, &groups)))
            })
        })
        .collect();
    if differences.is_empty() {
        return Vec::new();
    }
    differences.sort();
    let differences: Vec<String> = differences.into_iter().map(|(_, text)| text).collect();
    let what = if header.sides.iter().any(|side| side.existing.is_some()) {
        "The servers' own settings"
    } else {
        "Defaults"
    };
    let message = format!("{what} differ, and are part of what was compared: {}.", differences.join("; "));
    vec![(all_sides(header).collect(), message)]
}

pub fn bears_on_speed(header: &Header, name: &str) -> bool {
    let mut categories =
        header.sides.iter().filter_map(|side| side.settings.get(name)).map(|setting| &setting.category);
    !NOT_WORTH_NAMING.contains(&name)
        && (ALSO.contains(&name)
            || categories.any(|category| CATEGORIES.iter().any(|start| category.starts_with(start))))
}

/// None if the side lacks the setting, or the user chose it there.
fn default_value(header: &Header, side: usize, name: &str) -> Option<String> {
    let initdb = &header.experiment.sides[side].initdb;
    let chosen_at_initdb = match name {
        "data_checksums" => initdb.iter().any(|word| word == "-k" || word.contains("checksum")),
        "wal_segment_size" | "min_wal_size" | "max_wal_size" => {
            initdb.iter().any(|word| word.contains("wal-segsize"))
        }
        _ => false,
    };
    match header.sides[side].settings.get(name) {
        Some(setting) => (!setting.chosen && !chosen_at_initdb).then(|| setting.value.clone()),
        None => {
            BEFORE_IT_EXISTED.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned())
        }
    }
}
