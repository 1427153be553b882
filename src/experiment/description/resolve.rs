//! From a description to the checked experiment: files are read, and defaults filled in.

use super::{Description, List, SideEntry, SideTable, Values, WorkloadTable, points, read, write};
use crate::experiment::values::Count;
use crate::experiment::{
    Access, Driving, Experiment, Files, Job, Method, Protocol, ScriptSource, Setting, Settings, SetupFile,
    Side, Tables, Workload, conf, refuse_program, setup,
};
use crate::host::machine::Machine;
use crate::{bad_input, password, script, words};
use anyhow::{Context, Result};
use std::collections::BTreeSet;

const DEFAULT_SCALE: u32 = 10;
const MOST_SIDES: usize = 64;

impl Description {
    /// `commands_are_trusted` if the job commands were typed just now, or are built in.
    pub fn resolve(
        &self,
        mut files: Files,
        commands_are_trusted: bool,
        allow_writes: bool,
    ) -> Result<Experiment> {
        files.embedded = self.files.clone().unwrap_or_default();
        let mut workloads = self.workloads(&mut files, commands_are_trusted)?;
        let mut settings = Settings::default();
        self.add_settings("", &self.conf, &self.settings, &files, &mut settings)?;
        let setup =
            List::items(&self.setup).iter().map(|name| self.at("setup", SetupFile::read(name, &mut files)));
        let (setup, setup_names) = setup.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let mut experiment = Experiment {
            title: self.title.as_deref().map(words::printable),
            about: self.about.clone(),
            sides: self.sides(&mut files)?,
            settings,
            skip_unknown_settings: self.skip_unknown_settings == Some(true),
            sweep_places: (self.places.iter())
                .filter_map(|(path, place)| {
                    Some((path.split_once("sweep.")?.1.to_ascii_lowercase(), place.clone()))
                })
                .collect(),
            memory_bytes: Machine::describe()?.memory_bytes,
            setup,
            tables: self.tables(&mut workloads),
            no_settle: self.no_settle == Some(true),
            tcp: self.tcp == Some(true),
            allow_shell: files.allow_shell,
            workloads,
            variables: self.at("variables", self.variables())?,
            driving: self.driving(),
            driver: self.method.as_ref().and_then(|method| method.driver).unwrap_or_default(),
            access: match (self.in_place == Some(true), allow_writes) {
                (false, false) => Access::Scratch,
                (false, true) => return Err(bad_input!("--allow-writes goes with --in-place")),
                (true, false) => Access::ReadInPlace,
                (true, true) => Access::WriteInPlace,
            },
            method: self.method(),
            published: self.published.clone(),
            file: None,
        };
        self.at("published", check_published(&experiment))?;
        experiment.cases().try_for_each(|case| experiment.check(case))?;
        experiment.file = Some(write::file(self, &experiment, setup_names, files)?);
        Ok(experiment)
    }

    pub fn seed(&self) -> Option<u64> {
        Some(self.method.as_ref()?.random_seed.as_ref()?.value)
    }

    fn sides(&self, files: &mut Files) -> Result<Vec<Side>> {
        let entries = List::items(&self.sides);
        if entries.len() > MOST_SIDES {
            return Err(bad_input!("a run takes at most {MOST_SIDES} sides"));
        }
        let mut sides = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let path = if self.places.contains_key("sides.0") {
                format!("sides.{index}")
            } else {
                "sides".to_owned()
            };
            sides.push(match entry {
                SideEntry::LeftOut => continue,
                SideEntry::Line(line) => {
                    let mut side = self.at(&path, Side::parse(&line.0, files))?;
                    for (name, place) in
                        side.settings.values.keys().zip(self.places.get(&path).into_iter().cycle())
                    {
                        side.settings.places.entry(name.clone()).or_insert(place.clone());
                    }
                    side
                }
                SideEntry::Table(table) => self.side(&path, table, files)?,
                SideEntry::Argument(argument) => {
                    let folder = std::mem::take(&mut files.folder);
                    let side = Side::parse(argument, files);
                    files.folder = folder;
                    side.with_context(|| format!("side {}", index + 1))?
                }
            });
        }
        name_apart(sides.iter_mut().map(|side| &mut side.name));
        match sides.is_empty() {
            true => Err(bad_input!(
                "the experiment has no sides\nhint: add a line such as sides = [\"17\", \"18\"]"
            )),
            false => Ok(sides),
        }
    }

    fn side(&self, path: &str, table: &SideTable, files: &mut Files) -> Result<Side> {
        let side = Side::new(&table.build.0, files).map_err(|error| match table.build.0.contains(' ') {
            true => {
                bad_input!("`build` takes the build alone\nhint: settings and options have keys of their own")
            }
            false => error,
        });
        let mut side = self.at(&format!("{path}.build"), side)?;
        self.add_settings(&format!("{path}."), &table.conf, &table.settings, files, &mut side.settings)?;
        let settings = table
            .settings
            .iter()
            .flatten()
            .filter(|(name, _)| !side.settings.ignored.contains(&name.to_ascii_lowercase()));
        let mut description = [vec![side.name.clone()], List::items(&table.conf).to_vec()].concat();
        description.extend(settings.map(|(name, written)| format!("{name}={}", written.value)));

        let protocol = table.protocol.as_ref().map(|written| written.value.to_string());
        let options = [
            ("configure", &table.configure),
            ("cflags", &table.cflags),
            ("initdb", &table.initdb),
            ("protocol", &protocol),
            ("data-dir", &table.data_dir),
            ("tablespace", &table.tablespace),
        ];
        let given = options.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        for (key, value) in given.chain(List::items(&table.setup).iter().map(|name| ("setup", name))) {
            self.at(&format!("{path}.{key}"), side.set_option(&format!("--{key}"), value, files))?;
            description.push(format!("--{key}={value}"));
        }
        side.name = table
            .name
            .clone()
            .filter(|name| !name.trim().is_empty())
            .unwrap_or_else(|| description.join(" "));
        Ok(side)
    }

    /// `owner` is the beginning of the two keys' paths.
    fn add_settings(
        &self,
        owner: &str,
        conf: &Option<List<String>>,
        values: &Option<Values>,
        files: &Files,
        settings: &mut Settings,
    ) -> Result<()> {
        for name in List::items(conf) {
            self.at(&format!("{owner}conf"), conf::read(name, files, settings))?;
        }
        for (key, written) in values.iter().flatten() {
            let path = format!("{owner}settings.{key}");
            if let Some(home) = read::home_of(key).filter(|_| self.places.contains_key(&path)) {
                return self.at(
                    &path,
                    Err(bad_input!("{key} is no setting of the server\nhint: it belongs {home}")),
                );
            }
            let name = self.at(&path, Setting::name_from(key).map_err(|reason| bad_input!("{reason}")))?;
            let setting = Setting { name, value: written.value.clone() };
            match self.places.get(&path) {
                Some(place) => settings.set_at(setting, place.clone())?,
                None => settings.set(setting)?,
            };
        }
        Ok(())
    }

    fn workloads(&self, files: &mut Files, commands_are_trusted: bool) -> Result<Vec<Workload>> {
        let by_default =
            [WorkloadTable { builtin: List::of(["select-only".to_owned()]), ..WorkloadTable::default() }];
        let tables = self.workloads.as_deref().filter(|tables| !tables.is_empty()).unwrap_or(&by_default);
        let (mut workloads, mut cases) = (Vec::<Workload>::new(), 0);
        for (index, table) in tables.iter().enumerate() {
            if table.job_command.is_some() && !(commands_are_trusted || files.allow_shell) {
                return self.at(&format!("workloads.{index}.job-command"), Err(refuse_program()));
            }
            let workload = self.workload(table, files).and_then(|workload| {
                workloads.last().map_or(Ok(()), |last| check_steps(last, &workload)).map(|()| workload)
            });
            workloads.push(self.at(&format!("workloads.{index}"), workload)?);
            cases += workloads[index].points.len();
            points::require_few(cases)?;
        }
        self.refuse_unused_choices(&workloads)?;
        name_after_paths_where_needed(&mut workloads, tables);
        name_apart(workloads.iter_mut().map(|workload| &mut workload.name));
        Ok(workloads)
    }

    fn workload(&self, table: &WorkloadTable, files: &mut Files) -> Result<Workload> {
        let builtins = List::items(&table.builtin).iter().map(|name| ScriptSource::builtin(name));
        let own = List::items(&table.file).iter().map(|name| ScriptSource::weighted_file(name, files));
        let mut scripts = builtins.chain(own).collect::<Result<Vec<_>>>()?;
        if [!scripts.is_empty(), table.job.is_some(), table.job_command.is_some()]
            .map(usize::from)
            .iter()
            .sum::<usize>()
            != 1
        {
            return Err(bad_input!(
                "a workload is either scripts (builtin, file), or a job, or a job-command"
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
        if job.is_some() && has_a_load && !in_sequence {
            return Err(bad_input!(
                "clients, threads and time are for scripts, and a job runs to its end on one connection"
            ));
        }
        let are_built_in = job.is_none() && scripts.iter().all(|script| script.builtin);
        let protocol = table.protocol.as_ref().or(self.protocol.as_ref()).map(|written| written.value);
        Ok(Workload {
            name: (table.name.as_ref().or(table.job_command.as_ref()).cloned())
                .unwrap_or_else(|| name_of(&scripts, ScriptSource::file_name)),
            points: points::of(table, self, job.is_some() && !in_sequence)?,
            protocol: protocol.unwrap_or(if are_built_in { Protocol::Prepared } else { Protocol::Simple }),
            scripts,
            job,
            in_sequence,
        })
    }

    fn job(&self, table: &WorkloadTable, files: &mut Files) -> Result<Job> {
        match table.job_command.as_deref() {
            Some(command) if password::is_in(command) => Err(bad_input!(
                "the job's command holds a password\nhint: it needs none, since PG* variables aim it at each side"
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

    /// A choice that no workload heeds would mislead whoever made it.
    fn refuse_unused_choices(&self, workloads: &[Workload]) -> Result<()> {
        let jobs = workloads.iter().filter(|workload| workload.job.is_some()).count();
        let for_jobs = self.before_each.is_some() || [self.fresh, self.cold].contains(&Some(true));
        let for_scripts = [
            ("-c", List::items(&self.clients).iter().any(|count| count.value != Count::Exactly(1))),
            ("-T", self.method.as_ref().is_some_and(|method| method.time.is_some())),
            ("-R", self.rate.is_some()),
            ("-L", self.latency_limit.is_some()),
            ("-C", self.connect == Some(true)),
        ];
        match for_scripts.iter().find(|(_, given)| *given && jobs == workloads.len()) {
            Some((flag, _)) => Err(bad_input!(
                "{flag} is for scripts, and a job runs to its end on one connection\n\
                 hint: --rounds or --budget says how often"
            )),
            None if for_jobs && jobs == 0 => Err(only_for_jobs()),
            None => Ok(()),
        }
    }

    /// The points keep a scale only if they have several.
    fn tables(&self, workloads: &mut [Workload]) -> Option<Tables> {
        let has_builtin =
            workloads.iter().flat_map(|workload| &workload.scripts).any(|script| script.builtin);
        let mut points = Vec::from_iter(workloads.iter_mut().flat_map(|workload| &mut workload.points));
        let needed =
            has_builtin || self.init_steps.is_some() || points.iter().any(|point| point.scale.is_some());
        let scales = BTreeSet::from_iter(points.iter().map(|point| point.scale.unwrap_or(DEFAULT_SCALE)));
        for point in &mut points {
            point.scale = (scales.len() > 1).then(|| point.scale.unwrap_or(DEFAULT_SCALE));
        }
        let steps = self.init_steps.clone().map(|written| written.value).unwrap_or_default();
        scales.last().filter(|_| needed).map(|largest| Tables { scale: *largest, steps })
    }

    fn variables(&self) -> Result<Vec<(String, String)>> {
        let variable = |(name, written): (&String, &super::Written<String>)| match script::is_valid_name(name)
        {
            true => Ok((name.clone(), written.value.clone())),
            false => Err(bad_input!("`{name}` cannot name a variable\nhint: use letters, digits and _")),
        };
        self.variables.iter().flatten().map(variable).collect()
    }

    pub fn driving(&self) -> Driving {
        Driving {
            rate: self.rate.as_ref().map(|written| written.value.0),
            latency_limit: self.latency_limit.as_ref().map(|written| written.value.0),
            max_tries: self.max_tries.unwrap_or(1),
            reconnect: self.connect == Some(true),
            per_command: self.report_per_command == Some(true),
            timeout: self.timeout.as_ref().map_or(Some(Driving::DEFAULT_TIMEOUT), |written| written.value.0),
        }
    }

    fn method(&self) -> Method {
        let (method, usual) = (self.method.clone().unwrap_or_default(), Method::default());
        Method {
            budget: method.budget.map(|written| written.value.0),
            precision: method.precision.map_or(usual.precision, |written| written.value.0),
            margin: method.margin.map_or(usual.margin, |written| written.value.0),
            time: None,
            rounds: method.rounds.map(|written| written.value.0),
            schedule: method.schedule.and_then(|written| written.value.0),
            placement: method.cpus.and_then(|written| written.value.0),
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

fn check_published(experiment: &Experiment) -> Result<()> {
    for figures in experiment.published.iter().flat_map(|published| &published.figures) {
        let expected = if figures.over.is_some() { figures.at.len() } else { 1 };
        if figures.values.len() != expected {
            return Err(bad_input!(
                "the published figures for {} need `over` with one `at` for each value, or else a single value",
                figures.side
            ));
        }
    }
    Ok(())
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
fn name_after_paths_where_needed(workloads: &mut [Workload], tables: &[WorkloadTable]) {
    let all = Vec::from_iter(workloads.iter().flat_map(|workload| workload.scripts.clone()));
    let is_ambiguous = |script: &ScriptSource| {
        all.iter().any(|other| other.name != script.name && other.file_name() == script.file_name())
    };
    for (workload, table) in workloads.iter_mut().zip(tables) {
        if table.name.is_none() && workload.scripts.iter().any(is_ambiguous) {
            workload.name = name_of(&workload.scripts, |script| &script.name);
        }
    }
}

/// Numbers those that would be the same.
fn name_apart<'a>(names: impl Iterator<Item = &'a mut String>) {
    let mut taken = BTreeSet::new();
    for name in names {
        let (plain, mut number) = (words::printable(name), 1);
        name.clone_from(&plain);
        while !taken.insert(name.clone()) {
            number += 1;
            *name = format!("{plain} ({number})");
        }
    }
}
