//! From `-b SUITE` or `-b SUITE:STEP` to its workloads.

use crate::experiment::description::{Description, List, WorkloadTable, points};
use crate::experiment::{
    Driver, Experiment, Files, Protocol, Query, ScriptSource, SuitePart, Workload, WorkloadKind,
};
use crate::suite::{self, StepForm, Suite, SuiteStep};
use crate::workload::reader::{Reader, refuse_any};
use crate::{bad_input, words};
use anyhow::Result;
use std::collections::BTreeSet;

pub const READER: Reader = Reader { read, refuse_unheeded };

fn read(description: &Description, table: &WorkloadTable, _: &mut Files) -> Result<Option<Vec<Workload>>> {
    let names = List::items(&table.builtin);
    let Some(suite) = names.iter().find_map(|name| suite::find(name.split([':', '@']).next()?)) else {
        return Ok(None);
    };
    let is_alone = names.len() == 1 && !names[0].contains('@') && table.file.is_none();
    let has_a_job = table.job.is_some() || table.job_command.is_some() || table.before_each.is_some();
    refuse_any([
        (
            !is_alone || has_a_job,
            "a suite has its own mix\nhint: give it no @weight, and no other script in its workload",
        ),
        (
            description.is_a_soak(table),
            "a suite cannot be soaked\nhint: measure it for long with -T, or give a script with -f",
        ),
    ])?;
    let steps = chosen_steps(suite, names[0].split_once(':').map(|(_, choice)| choice))?;
    let (in_sequence, is_one_of_several) = (description.is_in_sequence(table), (suite.steps)().len() > 1);
    let workload = |step: SuiteStep| {
        let is_a_query = step.form == StepForm::Query;
        let points = points::of(table, description, is_a_query)?;
        let has_a_pace = description.rate.is_some() || points.iter().any(|point| point.time.is_some());
        let script = |(name, text, weight)| ScriptSource {
            name,
            builtin: true,
            text,
            weight,
            query: is_a_query.then(Query::default),
        };
        let (kind, protocol) = match step.form {
            StepForm::Query => (WorkloadKind::Query, Protocol::Extended),
            form => (
                if is_one_of_several && !in_sequence && !has_a_pace {
                    WorkloadKind::SuiteStep
                } else {
                    WorkloadKind::Scripts
                },
                if form == StepForm::Prepared { Protocol::Prepared } else { Protocol::Simple },
            ),
        };
        refuse_any([(is_a_query && in_sequence, "queries cannot be put in sequence")])?;
        Ok(Workload {
            name: table.name.clone().filter(|_| !is_one_of_several).unwrap_or(step.name),
            kind,
            scripts: step.scripts.into_iter().map(script).collect(),
            protocol: description.protocol_of(table).unwrap_or(protocol),
            points,
            in_sequence,
            suite: Some(SuitePart {
                suite: suite.name.to_owned(),
                group: step.group.to_owned(),
                follows_settling: step.follows_settling,
            }),
        })
    };
    steps.into_iter().map(workload).collect::<Result<_>>().map(Some)
}

/// `choice` names steps and groups, with commas between them.
fn chosen_steps(suite: &Suite, choice: Option<&str>) -> Result<Vec<SuiteStep>> {
    let mut steps = (suite.steps)();
    let wanted =
        Vec::from_iter(choice.iter().flat_map(|it| it.split(',')).map(|name| name.trim().to_lowercase()));
    // As in q1 for q01.
    let is_meant = |step: &SuiteStep, name: &str| {
        [&step.name, &step.name.replace("q0", "q"), step.group].contains(&name)
    };
    if let Some(unknown) = wanted.iter().find(|name| !steps.iter().any(|step| is_meant(step, name))) {
        let groups =
            BTreeSet::from_iter(steps.iter().map(|step| step.group).filter(|group| !group.is_empty()));
        let known = Vec::from_iter(groups.into_iter().chain(steps.iter().map(|step| step.name.as_str())));
        let hint = words::closest(unknown, known.iter().copied()).map_or_else(
            || format!("it has {}", words::list(&known, "and")),
            |meant| format!("did you mean {meant}?"),
        );
        return Err(bad_input!("{} has no step or group `{unknown}`\nhint: {hint}", suite.name));
    }
    steps.retain(|step| wanted.is_empty() || wanted.iter().any(|name| is_meant(step, name)));
    Ok(steps)
}

fn refuse_unheeded(_: &Description, experiment: &Experiment) -> Result<()> {
    let has_one = experiment.suite.is_some();
    refuse_any([
        (
            has_one && experiment.has_existing_sides(),
            "a suite runs only on servers that pgversus starts\nhint: name versions",
        ),
        (
            has_one && experiment.driver == Driver::Pgbench,
            "a suite needs our own driver\nhint: leave out --driver pgbench",
        ),
    ])
}
