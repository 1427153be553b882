//! A whole run in a few words, for a list of runs.

use super::figures;
use crate::analysis::inquiry::{BisectOutcome, Conclusion, ReplanOutcome};
use crate::analysis::tuning::TuningOutcome;
use crate::analysis::{Analysis, Code, Comparison, Decision, JudgedCase, Verdict};
use crate::store::Totals;
use crate::words;

const WATCHED_FOR: [Code; 4] = [Code::MemoryGrows, Code::CatalogGrows, Code::CatalogBloated, Code::Stalled];
const WORST_FIRST: [&str; 7] = ["broken", "invalid", "other rows", "slower", "faster", "undecided", "same"];

pub fn in_brief(analysis: &Analysis) -> String {
    let gate = analysis.ruling().map(|ruling| match ruling.decision {
        Decision::Pass => "gate passes",
        Decision::Fail => "gate fails",
        Decision::Undecided => "gate cannot tell",
    });
    let watched = WATCHED_FOR.into_iter().filter(|code| analysis.findings.iter().any(|it| it.code == *code));
    let states = (!analysis.run.complete)
        .then_some("incomplete")
        .into_iter()
        .chain(gate)
        .chain(watched.map(Code::name));
    let result = analysis.conclusion().map_or_else(|| of_cases(analysis), of_a_search);
    let parts = Vec::from_iter(states.map(str::to_owned).chain(result));
    if parts.is_empty() { "complete".to_owned() } else { parts.join(", ") }
}

fn of_a_search(conclusion: Conclusion) -> Option<String> {
    Some(match conclusion {
        Conclusion::Tuning(found) => match found.outcome {
            TuningOutcome::Proved => format!("tuned: {}", words::speed_difference(found.gain?.ratio)),
            TuningOutcome::Unfinished => return None,
            _ => "keep what you have".to_owned(),
        },
        Conclusion::Attribution(found) => format!("{} found", words::count(found.causes.len(), "cause")),
        Conclusion::Bisection(found) if found.outcome == BisectOutcome::Found => "step found".to_owned(),
        Conclusion::Bisection(_) => "no single step".to_owned(),
        Conclusion::Replanning(_, cases) => {
            let cured = cases.iter().filter(|it| it.outcome == ReplanOutcome::Restored).count();
            format!("{} found", words::count(cured, "cure"))
        }
    })
}

fn of_cases(analysis: &Analysis) -> Option<String> {
    let name = |case: &JudgedCase, comparison: Option<&Comparison>| match comparison {
        _ if case.cause_of_invalidity().is_some()
            || comparison.is_some_and(|it| it.verdict == Verdict::Invalid) =>
        {
            Some(if case.case.workload.is_a_query() { "broken" } else { "invalid" })
        }
        Some(it) if case.returns_other_rows(it.side) => Some("other rows"),
        // One round of a soak is not about speed.
        Some(it) if it.interval.is_none() && case.record.is_a_soak() => None,
        other => other.map(|it| it.verdict.name()),
    };
    let sides = analysis.run.header.sides.len();
    let sides = usize::from(sides > 1)..sides;
    let names = analysis
        .cases
        .iter()
        .flat_map(|case| sides.clone().filter_map(|side| name(case, case.comparison(side))));
    match (&analysis.cases[..], &Vec::from_iter(names)[..]) {
        ([case], []) if sides.start == 0 && !case.record.is_a_soak() => {
            Some(figures::speed(case, case.record.value(0, Totals::speed)?))
        }
        (_, []) => None,
        ([case], ["faster" | "slower"]) if case.record.dropouts.is_empty() => {
            Some(words::speed_difference(case.comparison(1)?.ratio?))
        }
        (_, [only]) => Some((*only).to_owned()),
        (_, names) => {
            let counted =
                |name: &str| Some(names.iter().filter(|it| **it == name).count()).filter(|count| *count > 0);
            let parts = WORST_FIRST.iter().filter_map(|name| Some(format!("{} {name}", counted(name)?)));
            Some(Vec::from_iter(parts).join(", "))
        }
    }
}
