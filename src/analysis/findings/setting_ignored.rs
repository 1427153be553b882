//! A setting was left out because it would reach outside the scratch server or is unknown, or it can have no effect.

use super::{Found, all_sides};
use crate::experiment::Settings;
use crate::store::Header;
use crate::words;
use std::collections::BTreeMap;

pub fn find(header: &Header) -> Found {
    let experiment = &header.experiment;
    let mut sides_by_message: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for side in all_sides(header) {
        let (settings, record) = (experiment.settings_of(&experiment.sides[side]), &header.sides[side]);
        let named = |name: &String| {
            settings.places.get(name).map_or(name.clone(), |place| format!("{name} ({place})"))
        };
        let mut left_out: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for name in &settings.ignored {
            let reason = Settings::reason_to_ignore(name).unwrap_or("a scratch server keeps to its own log");
            left_out.entry(reason.to_owned()).or_default().push(named(name));
        }
        for name in &experiment.sides[side].skipped {
            left_out
                .entry(format!("unknown to PostgreSQL {}", record.build.version))
                .or_default()
                .push(named(name));
        }
        let left_out = left_out.iter().map(|(reason, names)| {
            format!(
                "{} {} left out: {reason}.",
                words::list(names, "and"),
                if names.len() == 1 { "was" } else { "were" }
            )
        });
        let inert =
            record.inert.iter().map(|(name, reason)| format!("{} had no effect: {reason}.", named(name)));
        for message in left_out.chain(inert) {
            sides_by_message.entry(message).or_default().push(side);
        }
    }
    sides_by_message.into_iter().map(|(message, sides)| (sides, message)).collect()
}
