//! The answer of a search, in words and as JSON.

use super::effect::{Answer, against, change, interval, json as effect, size};
use super::table::{Column, Table};
use super::{replanning, tuning};
use crate::analysis::Analysis;
use crate::analysis::effect::Effect;
use crate::analysis::inquiry::{BisectOutcome, Conclusion, JudgedAttribution, JudgedBisection};
use crate::analysis::safety::risk_of;
use crate::experiment::BuildSource;
use crate::experiment::inquiry::{ChangedWorking, Changes, Group, Inquiry};
use crate::server;
use crate::words::{self, quoted};
use serde_json::{Value, json};

/// Empty unless the run confirms a search.
pub fn answer(analysis: &Analysis) -> Answer {
    let mut answer = match analysis.conclusion() {
        Some(Conclusion::Attribution(found)) => of_attribution(analysis, &found),
        Some(Conclusion::Bisection(found)) => {
            Answer { sentences: of_bisection(analysis, &found), ..Answer::default() }
        }
        Some(Conclusion::Tuning(found)) => tuning::answer(analysis, &found),
        Some(Conclusion::Replanning(search, cases)) => replanning::answer(analysis, search, &cases),
        None => return Answer::default(),
    };
    answer.sentences.extend(super::workload::about_the_planned(analysis));
    answer
}

fn name(analysis: &Analysis, side: usize) -> String {
    quoted(&analysis.run.header.experiment.sides[side].name)
}

fn names(changes: &Changes) -> String {
    Vec::from_iter(changes.keys().cloned()).join(" with ")
}

fn risks(changes: &Changes) -> Vec<&'static str> {
    changes.iter().filter_map(|(name, value)| risk_of(name, value.as_ref()?)).collect()
}

fn of_attribution(analysis: &Analysis, found: &JudgedAttribution) -> Answer {
    let (base, changed, among) =
        (name(analysis, 0), name(analysis, 1), words::count(found.search.differing, "differing setting"));
    let causes = Vec::from_iter(found.causes.iter().map(|(group, _)| names(&group.changes)));
    let whole = found.whole.map(|whole| format!("{changed} {}.", against(whole, &base)));
    let verdict = match found.causes.iter().map(|(group, _)| group.changes.len()).sum() {
        0 if found.of_the_settings.is_some_and(|all| all.is_sure) => format!(
            "Together the {among} make a difference, but it could not be traced to any. It may be spread over many, \
             or a larger --budget may find it."
        ),
        0 => format!(
            "Together the {among} make no sure difference, so none is named. Gains and losses that cancel would look the same."
        ),
        1 => format!("Of {among}, one matters: {}.", causes[0]),
        count => format!("Of {among}, {count} matter: {}.", words::list(&causes, "and")),
    };
    // What the plans show stands without timing.
    let verdict = Some(verdict)
        .filter(|_| !found.causes.is_empty() || found.unconfirmed.iter().all(|it| it.workings.is_empty()));
    let workings = found.search.groups.iter().filter_map(|group| {
        let is_sure = found.causes.iter().any(|(cause, _)| std::ptr::eq(*cause, group));
        let timing =
            if is_sure { "" } else { " In fresh rounds, that made no sure difference to the speed." };
        let each = Vec::from_iter(group.workings.iter().map(working));
        (!each.is_empty())
            .then(|| format!("{} changes {}.{timing}", names(&group.changes), words::list(&each, "and")))
    });
    let timed = found.unconfirmed.iter().filter(|group| group.workings.is_empty());
    let unconfirmed = Vec::from_iter(timed.map(|group| names(&group.changes)));
    let unconfirmed = (!unconfirmed.is_empty()).then(|| {
        let outcome = match analysis.cases[0].record.dropouts.is_empty() {
            true => "in fresh rounds that added nothing sure to the rest. It does nothing, or what another setting does too",
            false => "a timeout cut short the rounds that were to confirm it. A longer --timeout would tell",
        };
        format!("The search also suspected {}, but {outcome}.", words::list(&unconfirmed, "and"))
    });
    let rest = found.rest.filter(|rest| rest.is_sure && !found.causes.is_empty()).map(|rest| {
        format!("A change of {} remains unexplained. It may be spread over many settings, or a larger --budget may find more.", size(rest))
    });

    let remark = |group: &Group| {
        let bond = if group.is_inseparable { "they cannot start apart" } else { "they work only together" };
        let risks = risks(&group.changes).into_iter().map(|risk| format!("gives up durability: {risk}"));
        Vec::from_iter((group.changes.len() > 1).then(|| bond.to_owned()).into_iter().chain(risks)).join("; ")
    };
    let shown = |(name, value): (&String, &Option<String>)| {
        value.as_ref().map_or(format!("{name} unset"), |value| format!("{name}={value}"))
    };
    let causes = found.causes.iter().map(|(group, effect)| {
        (Vec::from_iter(group.changes.iter().map(shown)).join(" "), *effect, remark(group))
    });
    let others = [
        ("unexplained: the other settings", found.rest),
        ("unexplained: the build and side options", found.of_the_build),
    ];
    let rows = Vec::from_iter(causes.chain(
        others.into_iter().filter_map(|(label, effect)| Some((label.to_owned(), effect?, String::new()))),
    ));
    let table = Table::of([
        Column::new("cause", rows.iter().map(|row| row.0.clone())).left(),
        Column::new("change", rows.iter().map(|row| change(row.1))),
        Column::new("95 % interval", rows.iter().map(|row| interval(row.1).unwrap_or_default())),
        Column::new("", rows.iter().map(|row| row.2.clone())).left(),
    ]);
    let what = match (found.is_a_gain(), found.rest.is_some_and(|rest| rest.is_sure)) {
        (true, false) => "keeps the gain",
        (false, false) => "shows the loss",
        (_, true) => "keeps the part that is explained",
    };
    let configuration = Some(configuration(found)).filter(|lines| !lines.is_empty());
    Answer {
        sentences: [whole, verdict]
            .into_iter()
            .flatten()
            .chain(workings)
            .chain(unconfirmed)
            .chain(rest)
            .collect(),
        table,
        configuration: configuration.map(|lines| {
            (format!("The smallest configuration that {what}, on top of the settings of {base}:"), lines)
        }),
    }
}

fn working(changed: &ChangedWorking) -> String {
    let buffers = match changed.buffers.map(|it| it.map(|count| words::whole(count as f64))) {
        [Some(from), Some(to)] => format!(" (buffers: from {from} to {to})"),
        _ => String::new(),
    };
    let what = if changed.has_another_plan { "the plan" } else { "the buffers or temporary files" };
    format!("{what} of {}{buffers}", changed.workload)
}

fn configuration(found: &JudgedAttribution) -> String {
    let line = |(name, value): (String, Option<String>)| match value {
        Some(value) => {
            let risk = risk_of(&name, &value).map(|risk| format!("  # gives up durability: {risk}"));
            format!("{name} = {}{}\n", server::quote(&value), risk.unwrap_or_default())
        }
        None => format!("# remove {name}\n"),
    };
    found.smallest_configuration().into_iter().map(line).collect()
}

fn of_bisection(analysis: &Analysis, found: &JudgedBisection) -> Vec<String> {
    let ([before, after, first, last], search) =
        ([0, 1, found.search.first, found.search.last].map(|side| name(analysis, side)), found.search);
    let (Some(whole), step) = (found.whole.map(size), found.step.map(size).unwrap_or("not known".into()))
    else {
        return vec![format!("{first} and {last} could not be compared.")];
    };
    let overall = format!("From {first} to {last}, the change in speed is {whole}.");
    let subject = search.subject.as_ref().map(|subject| format!(" (\"{subject}\")")).unwrap_or_default();
    let suspects = (!search.skipped.is_empty()).then(|| {
        format!(
            "Between them, {} could not be built or measured, and may be the cause too.",
            words::list(&search.skipped, "and")
        )
    });
    let sentences = match found.outcome {
        BisectOutcome::Found => vec![
            Some(format!("The change comes between {before} and {after}{subject}: {step}.")),
            suspects,
            (analysis.run.header.sides.len() > 2).then_some(overall),
        ],
        BisectOutcome::Undone => vec![
            Some(format!(
                "Between {before} and {after}{subject} the change in speed is {step}, but much of that is undone elsewhere. {overall}"
            )),
            Some(format!(
                "What lasts may have another cause. To look for it, bisect from {after} to {last}, and from {first} to {before}."
            )),
        ],
        BisectOutcome::Gradual => vec![
            Some(format!("The change is gradual, or comes in several steps. {overall}")),
            Some(format!(
                "The largest step that the search found, from {before} to {after}{subject}, is {step}."
            )),
        ],
        BisectOutcome::Unconfirmed => {
            vec![Some(format!(
                "{overall} No one step was confirmed to hold it, so it is gradual or the noise hid where. A larger --budget may find it."
            ))]
        }
        BisectOutcome::Absent if found.whole.is_some_and(|whole| whole.is_same) => vec![Some(format!(
            "There is no change to find: {last} is as fast as {first}, at {whole}. One that was later undone would look the same."
        ))],
        BisectOutcome::Absent if found.whole.is_some_and(|whole| whole.is_masked) => vec![Some(format!(
            "No change was confirmed: {last} against {first} is {whole}, but the driver or the rate set the pace, which hides differences."
        ))],
        BisectOutcome::Absent => vec![Some(format!(
            "No change was confirmed: {last} against {first} is {whole}, which may be noise. A larger --budget would tell."
        ))],
    };
    sentences.into_iter().flatten().collect()
}

/// The keys that the run's JSON gains.
pub fn json(analysis: &Analysis) -> Vec<(&'static str, Value)> {
    match (analysis.conclusion(), &analysis.run.header.experiment.inquiry) {
        (Some(Conclusion::Attribution(found)), _) => {
            let cause = |(group, size): &(&Group, Effect)| {
                let mut cause = effect(Some(*size));
                cause["settings"] = json!(Vec::from_iter(group.changes.keys()));
                cause["gives_up_durability"] = json!(!risks(&group.changes).is_empty());
                cause
            };
            vec![
                ("attribution", found.causes.iter().map(cause).collect()),
                (
                    "unexplained",
                    json!({ "settings": effect(found.rest), "build": effect(found.of_the_build) }),
                ),
                ("plan_changes", found.search.groups.iter().flat_map(plan_changes).collect()),
                ("smallest_configuration", json!(found.smallest_configuration())),
            ]
        }
        (Some(Conclusion::Bisection(found)), _) => {
            let (outcome, [before, after]) = match found.outcome {
                BisectOutcome::Absent => return vec![("bisect", Value::Null)],
                BisectOutcome::Found => ("found", [0, 1]),
                BisectOutcome::Undone => ("undone", [found.search.first, found.search.last]),
                BisectOutcome::Gradual => ("gradual", [found.search.first, found.search.last]),
                BisectOutcome::Unconfirmed => ("unconfirmed", [found.search.first, found.search.last]),
            };
            let bisect = json!({
                "outcome": outcome,
                "last_before": identity(analysis, before),
                "first_after": identity(analysis, after),
                "skipped": found.search.skipped,
                "step": effect(found.step),
                "whole": effect(found.whole),
            });
            vec![("bisect", bisect)]
        }
        (None, Some(Inquiry::Attribution(_))) => vec![("attribution", Value::Null)],
        (None, Some(Inquiry::Bisection(_))) => vec![("bisect", Value::Null)],
        (Some(Conclusion::Tuning(found)), _) => vec![("tuned", tuning::json(&found))],
        (Some(Conclusion::Replanning(_, cases)), _) => vec![("planner_settings", replanning::json(&cases))],
        (None, _) => Vec::new(),
    }
}

fn plan_changes(group: &Group) -> impl Iterator<Item = Value> {
    group.workings.iter().map(|ChangedWorking { workload, has_another_plan, buffers: [from, to] }| {
        json!({
            "settings": Vec::from_iter(group.changes.keys()), "workload": workload,
            "other_plan": has_another_plan, "baseline_buffers": from, "buffers": to,
        })
    })
}

/// Its exact version or commit, unless it takes its name to tell it from another side.
fn identity(analysis: &Analysis, side: usize) -> String {
    let header = &analysis.run.header;
    let exact = |side: usize| match (&header.experiment.sides[side].build, &header.sides[side].build) {
        (BuildSource::Git { .. }, build) => {
            build.source.as_ref().and_then(|source| source.rsplit('#').next()).unwrap_or(&build.version)
        }
        (_, build) => &build.version,
    };
    let is_unique = (0..header.sides.len()).all(|other| other == side || exact(other) != exact(side));
    if is_unique { exact(side).to_owned() } else { header.experiment.sides[side].name.clone() }
}
