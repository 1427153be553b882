//! Which sides would end up with the same data. They share one template, so that the luck of one load, such as
//! ANALYZE's sample, cannot pass for a difference between them.

use crate::experiment::{Experiment, Side};
use std::collections::BTreeMap;

/// Settings that change what loading stores, and not only how fast it goes.
pub const SHAPE_THE_DATA: [&str; 17] = [
    "default_tablespace",
    "default_statistics_target",
    "default_toast_compression",
    "default_table_access_method",
    "default_text_search_config",
    "default_with_oids",
    "gin_pending_list_limit",
    "search_path",
    "shared_preload_libraries",
    "session_preload_libraries",
    "datestyle",
    "timezone",
    "standard_conforming_strings",
    "vacuum_freeze_min_age",
    "vacuum_freeze_table_age",
    "vacuum_truncate",
    "password_encryption",
];

/// The first side of each group that shares a template, and each side's group.
pub fn group(experiment: &Experiment, same_build: impl Fn(usize, usize) -> bool) -> (Vec<usize>, Vec<usize>) {
    let (sides, mut loaders, mut of_side) = (&experiment.sides, Vec::new(), Vec::new());
    for (index, side) in sides.iter().enumerate() {
        let group = loaders
            .iter()
            .position(|&loader| same_build(loader, index) && load_alike(experiment, &sides[loader], side));
        of_side.push(group.unwrap_or(loaders.len()));
        loaders.extend(group.is_none().then_some(index));
    }
    (loaders, of_side)
}

pub fn shapes_the_data(experiment: &Experiment, side: &Side, setting: &str) -> bool {
    // An extension's settings have a dot in their name, and we cannot know what they do.
    SHAPE_THE_DATA.contains(&setting)
        || experiment.setup_of(side).any(|file| file.reads_settings || setting.contains('.'))
}

pub fn shaping_settings(experiment: &Experiment, side: &Side) -> BTreeMap<String, String> {
    let mut chosen = experiment.settings_of(side).values;
    chosen.retain(|name, _| shapes_the_data(experiment, side, name));
    chosen
}

pub fn load_alike(experiment: &Experiment, a: &Side, b: &Side) -> bool {
    let shaping = |side| shaping_settings(experiment, side);
    a.initdb == b.initdb && a.storage == b.storage && a.setup == b.setup && shaping(a) == shaping(b)
}
