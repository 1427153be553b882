//! A setting was left out because it would reach outside the scratch server or is unknown, or it can have no effect.

use super::sides::{Found, all_sides};
use crate::experiment::{Experiment, Settings, Side};
use crate::store::Header;
use crate::words;
use std::collections::BTreeMap;

pub fn find(header: &Header) -> Found {
    select(header, false)
}

/// About settings that describe a server's surroundings, such as its port.
pub fn find_harmless(header: &Header) -> Found {
    select(header, true)
}

fn select(header: &Header, harmless: bool) -> Found {
    let selected = by_message(header).into_iter().filter(|((_, is_harmless), _)| *is_harmless == harmless);
    selected.map(|((message, _), sides)| (sides, message)).collect()
}

fn by_message(header: &Header) -> BTreeMap<(String, bool), Vec<usize>> {
    let experiment = &header.experiment;
    let mut sides_by_message: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for side in all_sides(header) {
        let (settings, record) = (experiment.settings_of(&experiment.sides[side]), &header.sides[side]);
        let named = |name: &String| {
            settings.places.get(name).map_or(name.clone(), |place| format!("{name} ({place})"))
        };
        let mut left_out: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for name in &settings.ignored {
            let reason = Settings::reason_it_was_ignored(name);
            left_out.entry(reason.to_owned()).or_default().push(named(name));
        }
        for name in &experiment.sides[side].skipped {
            left_out
                .entry(format!("unknown to PostgreSQL {}", record.build.version))
                .or_default()
                .push(named(name));
        }
        for (name, reason) in overridden(&header.experiment, &header.experiment.sides[side]) {
            left_out.entry(reason.to_owned()).or_default().push(name.clone());
        }
        let dumped = record.restored.iter().flat_map(|restored| &restored.settings.left_out);
        for (name, reason) in dumped.filter(|(name, _)| !settings.values.contains_key(*name)) {
            left_out
                .entry(words::printable(reason))
                .or_default()
                .push(format!("{} (in the dump)", words::printable(name)));
        }
        // Production waits for its synchronous standbys at every commit.
        let is_harmless = |reason: &str| {
            let mut own = settings
                .ignored
                .iter()
                .filter(|name| Settings::reason_it_was_ignored(name) == reason)
                .peekable();
            own.peek().is_some() && own.all(|name| name != "synchronous_standby_names")
        };
        let left_out = left_out.iter().map(|(reason, names)| {
            let verb = if names.len() == 1 { "was" } else { "were" };
            (format!("{} {verb} left out: {reason}.", words::list(names, "and")), is_harmless(reason))
        });
        let inert = record
            .inert
            .iter()
            .map(|(name, reason)| (format!("{} had no effect: {reason}.", named(name)), false));
        for message in left_out.chain(inert) {
            sides_by_message.entry(message).or_default().push(side);
        }
    }
    sides_by_message
}

/// Those that were chosen one by one, and that stronger ones beat throughout. In a configuration file,
/// that is the usual way of things.
fn overridden<'a>(
    experiment: &'a Experiment,
    side: &'a Side,
) -> impl Iterator<Item = (&'a String, &'static str)> {
    let chosen = |settings: &'a Settings| {
        settings
            .values
            .keys()
            .filter(|name| !settings.places.get(*name).is_some_and(|place| place.contains(".conf:")))
    };
    let is_swept = |name: &&String| experiment.cases().all(|case| case.point.settings.contains_key(*name));
    let every_side_has =
        |name: &&String| experiment.sides.iter().all(|side| side.settings.values.contains_key(*name));
    let by_sides = chosen(&experiment.settings)
        .filter(every_side_has)
        .map(|name| (name, "every side has a value of its own"));
    by_sides.chain(
        chosen(&side.settings)
            .filter(is_swept)
            .map(|name| (name, "the sweep's values replace the side's own")),
    )
}
