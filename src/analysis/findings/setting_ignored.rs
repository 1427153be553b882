//! A setting that would have pointed a scratch server at real things was left out.

use super::{Found, all_sides};
use crate::experiment::Settings;
use crate::store::Header;
use std::collections::BTreeMap;

pub fn find(header: &Header) -> Found {
    let experiment = &header.experiment;
    let mut sides_by_name: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for side in all_sides(header) {
        for name in experiment.settings_of(&experiment.sides[side]).ignored {
            sides_by_name.entry(name).or_default().push(side);
        }
    }
    let finding = |(name, sides): (String, _)| {
        let reason = Settings::reason_to_ignore(&name).unwrap_or("it is never obeyed");
        (sides, format!("{name} was left out: {reason}."))
    };
    sides_by_name.into_iter().map(finding).collect()
}
