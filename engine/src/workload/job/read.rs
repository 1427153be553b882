//! From a description to a job.

use crate::bad_input;
use crate::experiment::description::{Description, List, WorkloadTable, points};
use crate::experiment::{Experiment, Files, Job, Protocol, ScriptSource, Workload, WorkloadKind, only_sets};
use crate::workload::reader::{Reader, choice_for_scripts, refuse_any};
use anyhow::Result;

pub const READER: Reader = Reader {
    read: |description, table, files| Ok(read(description, table, files)?.map(|workload| vec![workload])),
    refuse_unheeded,
};

pub fn read(description: &Description, table: &WorkloadTable, files: &mut Files) -> Result<Option<Workload>> {
    let has_scripts = !List::items(&table.builtin).is_empty() || !List::items(&table.file).is_empty();
    let (name, scripts) = match (&table.job, &table.job_command) {
        (None, None) => return Ok(None),
        (Some(name), None) if !has_scripts => {
            let script = ScriptSource::file(name, files)?;
            (script.file_name().to_owned(), vec![script])
        }
        (None, Some(command)) if !has_scripts => (check_command(command)?, Vec::new()),
        _ => return Err(bad_input!("{}", WorkloadTable::IS_OF_ONE_KIND)),
    };
    let before_each = table.before_each.as_ref().or(description.before_each.as_ref());
    let job = Job {
        command: table.job_command.clone(),
        before_each: before_each
            .map(|name| ScriptSource::file(name, files).and_then(require_more_than_sets))
            .transpose()?,
        fresh: table.fresh.or(description.fresh) == Some(true),
        cold: table.cold.or(description.cold) == Some(true),
        timeout: description.chosen_timeout(),
    };
    let in_sequence = description.is_in_sequence(table);
    let is_alone = !in_sequence && !description.is_a_soak(table);
    if is_alone && (table.clients.is_some() || table.threads.is_some() || table.time.is_some()) {
        return Err(bad_input!(
            "clients, threads and time are for scripts, and a job runs to its end on one connection"
        ));
    }
    Ok(Some(Workload {
        name: table.name.clone().unwrap_or(name),
        kind: WorkloadKind::Job(job),
        points: points::of(table, description, is_alone)?,
        protocol: description.protocol_of(table).unwrap_or(Protocol::Simple),
        scripts,
        in_sequence,
        suite: None,
    }))
}

fn refuse_unheeded(description: &Description, Experiment { workloads, .. }: &Experiment) -> Result<()> {
    let jobs = workloads.iter().filter(|workload| workload.job().is_some()).count();
    let is_for_jobs =
        description.before_each.is_some() || [description.fresh, description.cold].contains(&Some(true));
    match choice_for_scripts(description).filter(|_| jobs == workloads.len()) {
        Some(flag) => Err(bad_input!(
            "{flag} is for scripts, and a job runs to its end on one connection\nhint: --rounds or --budget says how often"
        )),
        None if is_for_jobs && jobs == 0 => Err(bad_input!("{}", WorkloadTable::ONLY_FOR_JOBS)),
        None => Ok(()),
    }
}

fn check_command(command: &str) -> Result<String> {
    refuse_any([
        (
            crate::password::hide_in_command(command) != command,
            "the job's command holds a password\nhint: it needs none, since PG* variables aim it at each side; \
             pass any other in a variable, as in --password \"$NAME\"",
        ),
        (command.trim().is_empty(), "the job's command is empty"),
    ])?;
    Ok(command.to_owned())
}

fn require_more_than_sets(script: ScriptSource) -> Result<ScriptSource> {
    let text = script.text.to_ascii_lowercase();
    let mut lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--")).peekable();
    match lines.peek().is_some() && lines.all(only_sets) {
        true => Err(bad_input!(
            "{} holds only SET statements, which end with its own connection\nhint: put them in the job, or use --set",
            script.name
        )),
        false => Ok(script),
    }
}
