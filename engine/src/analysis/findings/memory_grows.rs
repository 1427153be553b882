//! The backends' private memory kept growing in a soak, or reached its limit.

use super::sides::{Found, all_sides, group_by, names};
use crate::analysis::case::JudgedCase;
use crate::analysis::{Soaked, Whereabouts};
use crate::store::Header;
use crate::version::Version;
use crate::words;
use std::time::Duration;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let on_side = |side: usize| {
        let soaked = case.soaked(side).filter(|soaked| soaked.leaks())?;
        let (growth, time) = (soaked.growth()?, words::span(Duration::from_secs_f64(soaked.seconds())));
        let rates = [
            growth.per_operation.map(|trend| format!("{} an operation", words::amount(trend.slope))),
            growth.per_second.map(|trend| format!("{} an hour", words::amount(trend.slope * 3600.0))),
        ];
        let sentences = [
            Some(format!(
                "On {}, the backends' private memory went from {} to {} in {time}.",
                names(header, &[side]),
                words::bytes(growth.first),
                words::bytes(growth.last)
            )),
            Some(Vec::from_iter(rates.into_iter().flatten()).join(", or "))
                .filter(|rates| !rates.is_empty())
                .map(|rates| format!("After warming up, that is {rates}.")),
            soaked.record.limit_bytes.filter(|_| soaked.record.reached_limit).map(|limit| {
                format!(
                    "The soak was stopped there, since the server had passed its --memory-limit of {}.",
                    words::bytes(limit)
                )
            }),
            soaked.seconds_until_full().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).map(
                |time| {
                    format!(
                        "At that pace, this machine's memory would run out in another {}.",
                        words::span(time)
                    )
                },
            ),
            Some(whereabouts(header, soaked, side)),
            Some(
                "Closing a connection frees its memory, so a pool's limit on their lifetime bounds it."
                    .to_owned(),
            ),
        ];
        Some((vec![side], Vec::from_iter(sentences.into_iter().flatten()).join(" ")))
    };
    all_sides(header).filter_map(on_side).collect()
}

fn whereabouts(header: &Header, soaked: Soaked, side: usize) -> String {
    match soaked.whereabouts() {
        Some(Whereabouts::In(contexts)) => {
            // Contexts count pages that were never touched too, so their bytes can exceed the backend's.
            let whole = soaked.growth_of_contexts().max(contexts.iter().map(|(_, bytes)| bytes).sum()).max(1);
            let each = contexts
                .iter()
                .map(|(name, bytes)| format!("{} ({} %)", words::printable(name), bytes * 100 / whole));
            format!(
                "In the largest backend, the memory contexts with most of the growth are {}.",
                words::list(&Vec::from_iter(each), "and")
            )
        }
        Some(Whereabouts::Outside { contexts, backend }) => format!(
            "The growth lies outside the memory contexts, which took {} of the largest backend's {}. \
             That points to a library that calls malloc itself, such as LLVM or a procedural language.",
            words::bytes(contexts),
            words::bytes(backend)
        ),
        None if header.sides[side].build.version.parse().is_ok_and(Version::logs_memory_contexts) => {
            "The memory contexts were not read twice, which takes a few seconds and a log on stderr."
                .to_owned()
        }
        None => "Only from 14 on can a server name its memory contexts.".to_owned(),
    }
}

/// It is reported as `not-measured`.
pub fn find_unknown(header: &Header, case: &JudgedCase) -> Found {
    let reason = |side: usize| match case.soaked(side).filter(|soaked| !soaked.leaks())?.growth() {
        None if header.sides[side].existing.is_some() => Some("memory cannot be seen, nor limited"),
        Some(growth) if growth.course.is_some() => None,
        _ => Some("the soak was too short to tell whether memory grows"),
    };
    let describe = |(reason, sides): (&str, Vec<usize>)| {
        let message = format!("On {}, {reason}.", names(header, &sides));
        (sides, message)
    };
    group_by(header, reason).into_iter().map(describe).collect()
}
