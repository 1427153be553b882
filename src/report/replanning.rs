//! The answer of `attribute` between two builds: which planner setting brings a query's old speed back.

use super::effect::{self, Answer, against};
use crate::analysis::Analysis;
use crate::analysis::inquiry::{JudgedReplanned, ReplanOutcome};
use crate::experiment::inquiry::Replanning;
use crate::words::{self, quoted};
use serde_json::{Value, json};

pub fn answer(analysis: &Analysis, search: &Replanning, cases: &[JudgedReplanned]) -> Answer {
    let [old, new] = [0, 1].map(|side| quoted(&analysis.run.header.experiment.sides[side].name));
    let sentence = |case: &JudgedReplanned| {
        let told = |effect: Option<_>, other: &str| {
            effect.map_or("was not measured".to_owned(), |it| against(it, other))
        };
        let (name, setting, against_old) =
            (&case.found.workload, &case.found.setting, told(case.against_old, &old));
        let lead = format!("{name} has another plan on {new}, which {}.", told(case.change, &old));
        let plan =
            if case.found.has_old_plan { "the old plan and speed" } else { "the old speed, by a third plan" };
        match case.outcome {
            ReplanOutcome::NotSlower => lead,
            ReplanOutcome::Restored => {
                format!("{lead} {setting} brings back {plan}: with it, {new} {against_old}.")
            }
            ReplanOutcome::Helped => {
                format!("{lead} {setting} helps, but with it {new} {against_old}.")
            }
            ReplanOutcome::NoCure if !case.found.was_searched => {
                format!("{lead} That was too small to search for a cure.")
            }
            ReplanOutcome::NoCure => format!(
                "{lead} None of {} brings the old speed back.",
                words::count(search.tried, "planner setting")
            ),
        }
    };
    let is_cured =
        |case: &JudgedReplanned| matches!(case.outcome, ReplanOutcome::Restored | ReplanOutcome::Helped);
    let last = match cases.iter().any(is_cured) {
        true => Some("Set it for that query alone, with SET LOCAL in its transaction: other queries may need what it takes away.".to_owned()),
        false => cases.is_empty().then(|| {
            format!("{new} has the same plans as {old}, so no planner setting was tried. `compare --profile` names the functions that changed.")
        }),
    };
    Answer { sentences: cases.iter().map(sentence).chain(last).collect(), ..Answer::default() }
}

pub fn json(cases: &[JudgedReplanned]) -> Value {
    let of_case = |case: &JudgedReplanned| {
        let (outcome, is_cured) = match case.outcome {
            ReplanOutcome::NotSlower => ("not-slower", false),
            ReplanOutcome::Restored => ("restored", true),
            ReplanOutcome::Helped => ("helped", true),
            ReplanOutcome::NoCure => ("no-cure", false),
        };
        json!({
            "workload": case.found.workload,
            "outcome": outcome,
            "change": effect::json(case.change),
            "setting": is_cured.then_some(&case.found.setting),
            "with_the_setting": effect::json(case.against_old.filter(|_| is_cured)),
        })
    };
    cases.iter().map(of_case).collect()
}
