//! A build has assertions or no optimisation, so its speed says little about a release.

use super::sides::{Found, group_by, names};
use crate::store::{Header, SideRecord};

pub fn find(header: &Header) -> Found {
    let groups = group_by(header, |side| flaw(&header.sides[side]));
    let finding = |(flaw, sides): (_, Vec<usize>)| {
        let message = format!(
            "The build of {} has {flaw}, which distorts its speed. Build with -O2 and without --enable-cassert.",
            names(header, &sides)
        );
        (sides, message)
    };
    groups.into_iter().map(finding).collect()
}

fn flaw(side: &SideRecord) -> Option<&'static str> {
    if side.settings.get("debug_assertions").is_some_and(|setting| setting.value == "on") {
        return Some("assertions");
    }
    // Meson keeps the level out of pg_config, so a missing -O proves something only with configure.
    let by_configure = side.build.configure.as_ref().is_some_and(|options| !options.is_empty());
    match side.build.cflags.as_ref()?.split_whitespace().rfind(|flag| flag.starts_with("-O")) {
        Some("-O0" | "-Og") => Some("no optimisation"),
        None if by_configure => Some("no optimisation"),
        _ => None,
    }
}
