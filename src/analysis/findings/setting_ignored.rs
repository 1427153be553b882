//! A setting was left out because it would reach outside the scratch server, or can have no effect.

use super::{Found, all_sides};
use crate::experiment::Settings;
use crate::store::Header;
use std::collections::BTreeMap;

pub fn find(header: &Header) -> Found {
    let experiment = &header.experiment;
    let mut sides_by_message: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for side in all_sides(header) {
        let left_out = experiment.settings_of(&experiment.sides[side]).ignored.into_iter().map(|name| {
            format!(
                "{name} was left out: {}.",
                Settings::reason_to_ignore(&name).unwrap_or("it is never obeyed")
            )
        });
        let inert =
            header.sides[side].inert.iter().map(|(name, reason)| format!("{name} had no effect: {reason}."));
        for message in left_out.chain(inert) {
            sides_by_message.entry(message).or_default().push(side);
        }
    }
    sides_by_message.into_iter().map(|(message, sides)| (sides, message)).collect()
}
