//! From a description to its workloads, and on to the checked experiment.

use super::kinds::READERS;
use super::{conflicts, scripts};
use crate::bad_input;
use crate::experiment::description::{Description, List, WorkloadTable, name_apart, points};
use crate::experiment::{Experiment, Files, ScriptSource, Workload, refuse_program};
use anyhow::Result;

impl Description {
    /// `commands_are_trusted` if the job commands were typed just now, or are built in.
    pub fn resolve(
        &self,
        mut files: Files,
        commands_are_trusted: bool,
        allow_writes: bool,
    ) -> Result<Experiment> {
        files.embedded = self.files.clone().unwrap_or_default();
        let workloads = read_all(self, &mut files, commands_are_trusted)?;
        let mut experiment = self.experiment(workloads, files, allow_writes)?;
        super::queries::commit_updates_under_a_setup(&mut experiment);
        READERS.iter().try_for_each(|reader| (reader.refuse_unheeded)(self, &experiment))?;
        experiment.cases().try_for_each(|case| conflicts::check(&experiment, case))?;
        Ok(experiment)
    }
}

fn read_all(
    description: &Description,
    files: &mut Files,
    commands_are_trusted: bool,
) -> Result<Vec<Workload>> {
    let by_default =
        [WorkloadTable { builtin: List::of(["select-only".to_owned()]), ..WorkloadTable::default() }];
    let tables = description.workloads.as_deref().filter(|tables| !tables.is_empty());
    if description.restore.is_some() && tables.is_none() {
        return Err(bad_input!(
            "nothing would use the restored data\nhint: add --queries FOLDER, or -f SCRIPT"
        ));
    }
    let (mut workloads, mut are_named) = (Vec::<Workload>::new(), Vec::new());
    for (index, table) in tables.unwrap_or(&by_default).iter().enumerate() {
        if table.job_command.is_some() && !(commands_are_trusted || files.allow_shell) {
            return description.at(&format!("workloads.{index}.job-command"), Err(refuse_program()));
        }
        let more = READERS.iter().find_map(|reader| (reader.read)(description, table, files).transpose());
        let more = more.unwrap_or_else(|| Err(bad_input!("{}", WorkloadTable::IS_OF_ONE_KIND)));
        let more = more.and_then(|more| check_steps(workloads.last(), &more).map(|()| more));
        workloads.extend(description.at(&format!("workloads.{index}"), more)?);
        are_named.resize(workloads.len(), table.name.is_some() || table.queries.is_some());
        points::require_few(workloads.iter().map(|workload| workload.points.len()).sum())?;
    }
    name_after_paths_where_needed(&mut workloads, &are_named);
    name_apart(workloads.iter_mut().map(|workload| &mut workload.name));
    Ok(workloads)
}

fn check_steps(last: Option<&Workload>, next: &[Workload]) -> Result<()> {
    let servers = |step: &Workload| {
        Vec::from_iter(step.points.iter().map(|point| (point.scale, point.settings.clone())))
    };
    match (last, next) {
        (Some(last), [next]) if last.in_sequence && next.in_sequence && servers(last) != servers(next) => {
            Err(bad_input!(
                "the steps of a sequence share a server, so they need the same scales and sweep, and as many points"
            ))
        }
        _ => Ok(()),
    }
}

/// For files of the same name in different folders.
fn name_after_paths_where_needed(workloads: &mut [Workload], are_named: &[bool]) {
    let all = Vec::from_iter(workloads.iter().flat_map(|workload| workload.scripts.clone()));
    let is_ambiguous = |script: &ScriptSource| {
        all.iter().any(|other| other.name != script.name && other.file_name() == script.file_name())
    };
    for (workload, is_named) in workloads.iter_mut().zip(are_named) {
        if !is_named && workload.scripts.iter().any(is_ambiguous) {
            workload.name = scripts::name_of(&workload.scripts, |script| &script.name);
        }
    }
}
