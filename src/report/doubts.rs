//! The words for a case that cannot simply pass.

use crate::analysis::{Analysis, Doubt, JudgedCase};
use crate::words;
use std::collections::BTreeSet;

pub struct Wording {
    /// In JSON.
    pub name: &'static str,
    /// Of one case, and of several.
    pub said: [&'static str; 2],
    /// In a table.
    pub remark: &'static str,
    pub cure: &'static str,
}

pub const fn wording(doubt: Doubt) -> Wording {
    match doubt {
        Doubt::MaybeOtherRows => Wording {
            name: "maybe-other-rows",
            said: ["returns other rows that may be right", "return other rows that may be right"],
            remark: "other rows, maybe rightly",
            cure: "Where other rows may be right, check them yourself, or leave the server no choice.",
        },
        Doubt::BypassesRowSecurity => Wording {
            name: "bypasses-row-security",
            said: ["was run without its row security", "were run without their row security"],
            remark: "run without row security",
            cure: "For row security to apply, run as the application's role, with --role NAME.",
        },
        Doubt::NoRows => Wording {
            name: "no-rows",
            said: ["finds no rows", "find no rows"],
            remark: "no rows",
            cure: "Where no rows are found, give other parameters, or the role and settings that policies expect.",
        },
        Doubt::NotCompared => Wording {
            name: "not-compared",
            said: ["was only timed", "were only timed"],
            remark: "only timed",
            cure: "The finding not-measured says why rows and plans were not compared.",
        },
    }
}

/// Each once.
pub fn cures(doubts: impl IntoIterator<Item = Doubt>) -> Vec<&'static str> {
    BTreeSet::from_iter(doubts).into_iter().map(|doubt| wording(doubt).cure).collect()
}

/// "But q.sql finds no rows. ...", to follow a verdict.
pub fn caution(analysis: &Analysis, case: &JudgedCase, sides: impl Iterator<Item = usize>) -> Option<String> {
    let doubts = BTreeSet::from_iter(sides.flat_map(|side| case.doubts(&analysis.run.header, side)));
    let said = Vec::from_iter(doubts.iter().map(|doubt| wording(*doubt).said[0]));
    (!doubts.is_empty()).then(|| {
        format!("But {} {}. {}", case.case.workload.name, words::list(&said, "and"), cures(doubts).join(" "))
    })
}
