//! A server's log has warnings from while it was measured.

use super::sides::{Found, group_by, names};
use crate::analysis::case::JudgedCase;
use crate::observe::server_log::kind_of;
use crate::store::Header;
use crate::words;
use std::collections::BTreeMap;

const MOST_SHOWN: usize = 3;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let by_kind = |sides: &[usize]| {
        let mut kinds: BTreeMap<String, (u64, &str)> = BTreeMap::new();
        for (message, count) in sides
            .iter()
            .flat_map(|side| case.record.totals(*side))
            .flat_map(|totals| &totals.evidence.warnings)
        {
            kinds.entry(kind_of(message)).or_insert((0, message)).0 += count;
        }
        kinds
    };
    let kinds = |side| Some(Vec::from_iter(by_kind(&[side]).into_keys())).filter(|kinds| !kinds.is_empty());
    let describe = |(_, sides): (_, Vec<usize>)| {
        let mut warnings = Vec::from_iter(by_kind(&sides).into_values());
        warnings.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
        let shown = warnings
            .iter()
            .take(MOST_SHOWN)
            .map(|(count, message)| format!("\"{message}\" ({})", words::count(*count as usize, "time")));
        let cure = match warnings.iter().any(|(_, message)| message.starts_with("checkpoints are")) {
            true => "A larger max_wal_size spaces checkpoints out.",
            false => {
                "A statement that only warns may not have done its work, and logging takes time. Cure the cause, and measure again."
            }
        };
        let message = format!(
            "The log of {} has {}. {cure}",
            names(header, &sides),
            words::list(&Vec::from_iter(shown), "and")
        );
        (sides, message)
    };
    group_by(header, kinds).into_iter().map(describe).collect()
}
