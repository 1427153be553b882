//! From a description to its scripts and jobs.

use super::resolve::name_apart;
use super::{Description, List, WorkloadTable, points};
use crate::experiment::values::Count;
use crate::experiment::{
    Driver, Files, Job, Protocol, ScriptSource, Workload, insert_benchmark, refuse_program, setup,
};
use crate::{bad_input, password};
use anyhow::Result;

impl Description {
    pub(super) fn workloads(&self, files: &mut Files, commands_are_trusted: bool) -> Result<Vec<Workload>> {
        let by_default =
            [WorkloadTable { builtin: List::of(["select-only".to_owned()]), ..WorkloadTable::default() }];
        if self.restore.is_some() && self.workloads.as_ref().is_none_or(Vec::is_empty) {
            return Err(bad_input!(
                "nothing would use the restored data\nhint: add --queries FOLDER, or -f SCRIPT"
            ));
        }
        let tables = self.workloads.as_deref().filter(|tables| !tables.is_empty()).unwrap_or(&by_default);
        let (mut workloads, mut are_named) = (Vec::<Workload>::new(), Vec::new());
        for (index, table) in tables.iter().enumerate() {
            if table.job_command.is_some() && !(commands_are_trusted || files.allow_shell) {
                return self.at(&format!("workloads.{index}.job-command"), Err(refuse_program()));
            }
            let more = match (&table.queries, &table.ddl) {
                (Some(name), _) => self.queries(table, name, files),
                _ if table.is_the_insert_benchmark() => self.steps(table),
                (_, Some(name)) => self.ddl(table, name, files).map(|workload| vec![workload]),
                (None, None) => self.workload(table, files).and_then(|workload| {
                    workloads.last().map_or(Ok(()), |last| check_steps(last, &workload))?;
                    Ok(vec![if self.is_a_soak(table) { self.soaked(workload)? } else { workload }])
                }),
            };
            workloads.extend(self.at(&format!("workloads.{index}"), more)?);
            are_named.resize(workloads.len(), table.name.is_some() || table.queries.is_some());
            points::require_few(workloads.iter().map(|workload| workload.points.len()).sum())?;
        }
        self.refuse_unused_choices(&workloads)?;
        self.at("variables", self.protect_secret_variables())?;
        self.check_beside_steps(&workloads)?;
        self.check_beside_soaks(&workloads)?;
        name_after_paths_where_needed(&mut workloads, &are_named);
        name_apart(workloads.iter_mut().map(|workload| &mut workload.name));
        Ok(workloads)
    }

    fn workload(&self, table: &WorkloadTable, files: &mut Files) -> Result<Workload> {
        let builtins = List::items(&table.builtin).iter().map(|name| {
            ScriptSource::builtin(name).map_err(|error| bad_input!("{error}, {}", insert_benchmark::NAME))
        });
        let own = List::items(&table.file).iter().map(|name| ScriptSource::weighted_file(name, files));
        let mut scripts = builtins.chain(own).collect::<Result<Vec<_>>>()?;
        if [!scripts.is_empty(), table.job.is_some(), table.job_command.is_some()]
            .map(usize::from)
            .iter()
            .sum::<usize>()
            != 1
        {
            return Err(bad_input!(
                "a workload is either scripts (builtin, file), or queries, a job, a job-command or ddl"
            ));
        }
        let job = if scripts.is_empty() {
            scripts.extend(table.job.as_ref().map(|name| ScriptSource::file(name, files)).transpose()?);
            Some(self.job(table, files)?)
        } else if table.before_each.is_some() || table.fresh.or(table.cold) == Some(true) {
            return Err(only_for_jobs());
        } else if scripts.len() > 1 && scripts.iter().all(|script| script.weight.is_none()) {
            return Err(bad_input!(
                "several scripts in one workload are mixed\nhint: give each an @weight, or a [[workloads]] of its own"
            ));
        } else {
            ScriptSource::require_some_weight(&scripts)?;
            None
        };
        let in_sequence = table.sequence.or(self.sequence) == Some(true);
        let has_a_load = table.clients.is_some() || table.threads.is_some() || table.time.is_some();
        let is_a_lone_job = job.is_some() && !in_sequence && !self.is_a_soak(table);
        if is_a_lone_job && has_a_load {
            return Err(bad_input!(
                "clients, threads and time are for scripts, and a job runs to its end on one connection"
            ));
        }
        let are_built_in = job.is_none() && scripts.iter().all(|script| script.builtin);
        let protocol = table.protocol.as_ref().or(self.protocol.as_ref()).map(|written| written.value);
        Ok(Workload {
            name: (table.name.as_ref().or(table.job_command.as_ref()).cloned())
                .unwrap_or_else(|| name_of(&scripts, ScriptSource::file_name)),
            points: points::of(table, self, is_a_lone_job)?,
            protocol: protocol.unwrap_or(if are_built_in { Protocol::Prepared } else { Protocol::Simple }),
            scripts,
            job,
            in_sequence,
            step: None,
            soak: None,
            ddl: None,
        })
    }

    fn job(&self, table: &WorkloadTable, files: &mut Files) -> Result<Job> {
        match table.job_command.as_deref() {
            Some(command) if password::hide_in_command(command) != command => Err(bad_input!(
                "the job's command holds a password\nhint: it needs none, since PG* variables aim it at each side; pass any other in a variable, as in --password \"$NAME\""
            )),
            Some(command) if command.trim().is_empty() => Err(bad_input!("the job's command is empty")),
            command => Ok(Job {
                command: command.map(str::to_owned),
                before_each: (table.before_each.as_ref().or(self.before_each.as_ref()))
                    .map(|name| ScriptSource::file(name, files).and_then(require_more_than_sets))
                    .transpose()?,
                fresh: table.fresh.or(self.fresh) == Some(true),
                cold: table.cold.or(self.cold) == Some(true),
                timeout: self.timeout.as_ref().and_then(|written| written.value.0),
            }),
        }
    }

    fn protect_secret_variables(&self) -> Result<()> {
        let driver = self.method.as_ref().and_then(|method| method.driver);
        for (name, value) in self.variables()? {
            if password::is_a_secrets_name(&name) {
                password::remember(&value);
            }
            if driver == Some(Driver::Pgbench) && password::hide_value(&name, &value) != value {
                return Err(bad_input!(
                    "the variable {name} seems to hold a password, which pgbench would show in the process list\n\
                     hint: leave out --driver pgbench, or rename the variable if it holds none"
                ));
            }
        }
        Ok(())
    }

    /// A choice that no workload heeds would mislead whoever made it.
    fn refuse_unused_choices(&self, workloads: &[Workload]) -> Result<()> {
        let jobs = workloads.iter().filter(|workload| workload.job.is_some()).count();
        let for_jobs = self.before_each.is_some() || [self.fresh, self.cold].contains(&Some(true));
        let for_scripts = [
            ("-c", List::items(&self.clients).iter().any(|count| count.value != Count::Exactly(1))),
            ("-j", List::items(&self.threads).iter().any(|count| count.value != Count::Exactly(1))),
            (
                "a sweep over clients",
                self.sweep
                    .iter()
                    .flatten()
                    .any(|(name, _)| ["clients", "threads"].contains(&name.to_ascii_lowercase().as_str())),
            ),
            ("--max-tries", self.max_tries.is_some()),
            ("-T", self.method.as_ref().is_some_and(|method| method.time.is_some())),
            ("-R", self.rate.is_some()),
            ("-L", self.latency_limit.is_some()),
            ("-C", self.connect == Some(true)),
        ];
        let queries = workloads.iter().filter(|workload| workload.is_a_query()).count();
        match for_scripts.iter().find(|(_, given)| *given && jobs + queries == workloads.len()) {
            Some((flag, _)) if queries > 0 => Err(bad_input!(
                "{flag} is for scripts, and queries take turns on one connection\n\
                 hint: --rounds or --budget says for how long"
            )),
            Some((flag, _)) => Err(bad_input!(
                "{flag} is for scripts, and a job runs to its end on one connection\n\
                 hint: --rounds or --budget says how often"
            )),
            None if for_jobs && jobs == 0 => Err(only_for_jobs()),
            None => Ok(()),
        }
    }
}

fn require_more_than_sets(script: ScriptSource) -> Result<ScriptSource> {
    let text = script.text.to_ascii_lowercase();
    let mut lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--")).peekable();
    match lines.peek().is_some() && lines.all(setup::only_sets) {
        true => Err(bad_input!(
            "{} holds only SET statements, which end with its own connection\nhint: put them in the job, or use --set",
            script.name
        )),
        false => Ok(script),
    }
}

fn only_for_jobs() -> anyhow::Error {
    bad_input!("--before-each, --fresh and --cold are for jobs\nhint: give the file with --job instead of -f")
}

fn check_steps(first: &Workload, next: &Workload) -> Result<()> {
    let servers = |step: &Workload| {
        Vec::from_iter(step.points.iter().map(|point| (point.scale, point.settings.clone())))
    };
    match first.in_sequence && next.in_sequence && servers(first) != servers(next) {
        true => Err(bad_input!(
            "the steps of a sequence share a server, so they need the same scales and sweep, and as many points"
        )),
        false => Ok(()),
    }
}

/// "a.sql", or "a.sql@9 + b.sql@1".
fn name_of(scripts: &[ScriptSource], label: impl Fn(&ScriptSource) -> &str) -> String {
    let mixed = scripts.len() > 1 || scripts.iter().any(|script| script.weight.is_some());
    let name = |script: &ScriptSource| match mixed {
        true => format!("{}@{}", label(script), script.weight.unwrap_or(1)),
        false => label(script).to_owned(),
    };
    Vec::from_iter(scripts.iter().map(name)).join(" + ")
}

/// For files of the same name in different folders.
fn name_after_paths_where_needed(workloads: &mut [Workload], are_named: &[bool]) {
    let all = Vec::from_iter(workloads.iter().flat_map(|workload| workload.scripts.clone()));
    let is_ambiguous = |script: &ScriptSource| {
        all.iter().any(|other| other.name != script.name && other.file_name() == script.file_name())
    };
    for (workload, is_named) in workloads.iter_mut().zip(are_named) {
        if !is_named && workload.scripts.iter().any(is_ambiguous) {
            workload.name = name_of(&workload.scripts, |script| &script.name);
        }
    }
}
