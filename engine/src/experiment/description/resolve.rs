//! From a description to the checked experiment: files are read, and defaults filled in.

use super::{Description, List, WorkloadTable, write};
use crate::experiment::driving::Driver;
use crate::experiment::files::refuse_program;
use crate::experiment::names::DATABASE;
use crate::experiment::protocol::Protocol;
use crate::experiment::{
    Access, Driving, Dump, Experiment, Files, Method, Scale, Settings, SetupFile, SuiteData, Tables, Workload,
};
use crate::host::machine::Machine;
use crate::{bad_input, password, script, words};
use anyhow::Result;
use std::collections::BTreeSet;
use std::time::Duration;

const DEFAULT_SCALE: u32 = 10;

impl Description {
    /// Around the `workloads` that have been read from it.
    pub fn experiment(
        &self,
        mut workloads: Vec<Workload>,
        mut files: Files,
        allow_writes: bool,
    ) -> Result<Experiment> {
        self.at("variables", self.protect_secret_variables())?;
        let mut settings = Settings::default();
        self.add_settings("", &self.conf, &self.settings, &files, &mut settings)?;
        let setup =
            List::items(&self.setup).iter().map(|name| self.at("setup", SetupFile::read(name, &mut files)));
        let (setup, setup_names) = setup.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let (tables, suite) = self.at("scale", self.built_in_data(&mut workloads))?;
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
            dump: self.dump(&mut files)?,
            no_keep: self.no_keep == Some(true),
            setup,
            method: self.method(workloads.iter().all(Workload::is_a_query)),
            tables,
            suite,
            no_settle: self.no_settle == Some(true),
            tcp: self.tcp == Some(true),
            allow_shell: files.allow_shell,
            allow_network: false,
            role: self.role.clone(),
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
            published: self.published.clone(),
            inquiry: None,
            shard: None,
            files_read: files.checksums(),
            files_named: files.on_disk(),
            file: None,
        };
        for (index, side) in experiment.sides.iter_mut().enumerate() {
            let fitted = crate::experiment::rewrites::fit(side, &experiment.workloads);
            fitted.map_err(|error| error.context(format!("side {}", index + 1)))?;
        }
        let defaults =
            experiment.suite.iter().flat_map(SuiteData::definition).flat_map(|suite| suite.variables);
        let unset = defaults.filter(|(name, _)| experiment.variables.iter().all(|(own, _)| own != name));
        experiment
            .variables
            .extend(Vec::from_iter(unset.map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))));
        self.at("published", check_published(&experiment))?;
        let contents = experiment.dump.as_ref().map(|dump| dump.contents_if_quick(files.allow_shell));
        let contents = self.at("restore", contents.transpose())?.flatten();
        self.at("role", experiment.check_role(contents.as_ref()))?;
        self.at("setup", check_setups(&experiment))?;
        experiment.file = Some(write::file(self, &experiment, setup_names, files)?);
        Ok(experiment)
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

    pub fn protocol_of(&self, table: &WorkloadTable) -> Option<Protocol> {
        table.protocol.as_ref().or(self.protocol.as_ref()).map(|written| written.value)
    }

    pub fn is_in_sequence(&self, table: &WorkloadTable) -> bool {
        table.sequence.or(self.sequence) == Some(true)
    }

    pub fn is_a_soak(&self, table: &WorkloadTable) -> bool {
        table.soak.or(self.soak) == Some(true) && table.ddl.is_none()
    }

    /// For the kinds that have none unless the user asks.
    pub fn chosen_timeout(&self) -> Option<Duration> {
        self.timeout.as_ref().and_then(|written| written.value.0)
    }

    pub fn seed(&self) -> Option<u64> {
        Some(self.method.as_ref()?.random_seed.as_ref()?.value)
    }

    fn dump(&self, files: &mut Files) -> Result<Option<Dump>> {
        if self.locale.is_some() && self.restore.is_none() {
            return Err(bad_input!(
                "--locale goes with --restore\nhint: a side's own is '18 --initdb=--locale=NAME'"
            ));
        }
        let Some(name) = &self.restore else {
            let stray = [
                ("globals", &self.globals),
                ("database", &self.database),
                ("before-upgrade", &self.before_upgrade),
            ]
            .into_iter()
            .find(|(_, it)| it.is_some());
            return stray
                .map_or(Ok(None), |(key, _)| self.at(key, Err(bad_input!("--{key} goes with --restore"))));
        };
        let mut dump = Dump { locale: self.locale.clone(), ..self.at("restore", Dump::find(name, files))? };
        if dump.is_a_backup() && (self.globals.is_some() || self.locale.is_some()) {
            return Err(bad_input!(
                "a base backup has its own roles and locale\nhint: leave out --globals and --locale"
            ));
        }
        match &self.before_upgrade {
            Some(_) if !dump.is_a_backup() => {
                return Err(bad_input!(
                    "--before-upgrade is for a base backup\nhint: after a dump, --setup runs"
                ));
            }
            Some(name) => {
                dump =
                    dump.with_file_before_upgrade(self.at("before-upgrade", SetupFile::read(name, files))?.0)?
            }
            None => {}
        }
        if let Some(name) = &self.globals {
            dump =
                self.at("globals", Dump::find(name, files).and_then(|globals| dump.with_globals(globals)))?;
        }
        self.database.iter().try_fold(dump, |dump, name| dump.with_database(name)).map(Some)
    }

    /// The points keep a scale only if they have several. Beside a suite, `-s` alone makes no tables of pgbench's.
    fn built_in_data(&self, workloads: &mut [Workload]) -> Result<(Option<Tables>, Option<SuiteData>)> {
        let suites = Vec::from_iter(workloads.iter().filter_map(|it| it.suite.as_ref()?.definition()));
        let suite = suites.first().copied();
        if suites.windows(2).any(|two| two[0].name != two[1].name) {
            return Err(bad_input!("a run takes one suite\nhint: give each a run of its own"));
        }
        let has_builtin =
            workloads.iter().any(|it| it.suite.is_none() && it.scripts.iter().any(|script| script.builtin));
        let mut points = Vec::from_iter(workloads.iter_mut().flat_map(|workload| &mut workload.points));
        let is_scaled = points.iter().any(|point| point.scale.is_some());
        let has_tables = has_builtin || self.init_steps.is_some() || (is_scaled && suite.is_none());
        let usual = Scale::of(suite.map_or(DEFAULT_SCALE.into(), |suite| suite.usual_scale));
        let scales = BTreeSet::from_iter(points.iter().map(|point| point.scale.unwrap_or(usual)));
        let takes_fractions = suite.is_some_and(|suite| suite.takes_fractions) && !has_tables;
        if is_scaled && !takes_fractions && scales.iter().any(|scale| scale.whole().is_none()) {
            return Err(bad_input!(
                "the scale must be a whole number here\nhint: only tpch-like, by itself, takes a fraction"
            ));
        }
        for point in &mut points {
            point.scale = (scales.len() > 1).then(|| point.scale.unwrap_or(usual));
        }
        let (scale, steps) =
            (scales.last().copied().unwrap_or(usual), self.init_steps.clone().map(|it| it.value));
        let of_tables = scale.whole().filter(|_| is_scaled).unwrap_or(DEFAULT_SCALE);
        Ok((
            has_tables.then(|| Tables { scale: of_tables, steps: steps.unwrap_or_default() }),
            suite.map(|suite| SuiteData { name: suite.name.to_owned(), scale }),
        ))
    }

    pub(super) fn variables(&self) -> Result<Vec<(String, String)>> {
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

    fn method(&self, is_for_queries: bool) -> Method {
        let (method, usual) = (self.method.clone().unwrap_or_default(), Method::default());
        let usual_margin = if is_for_queries { Method::MARGIN_FOR_QUERIES } else { usual.margin };
        let margin = method.margin.map_or(usual_margin, |written| written.value.0);
        let usual_precision = if is_for_queries { margin / 2.0 } else { usual.precision };
        Method {
            budget: method.budget.map(|written| written.value.0),
            precision: method.precision.map_or(usual_precision, |written| written.value.0),
            margin,
            layouts: method.layouts.map(|written| written.value.0),
            time: None,
            rounds: method.rounds.map(|written| written.value.0),
            schedule: method.schedule.and_then(|written| written.value.0),
            placement: method.cpus.and_then(|written| written.value.0),
            sampling: method.sampling.unwrap_or(usual.sampling),
            plans: method.plans.unwrap_or(usual.plans),
            keeps_rows: method.keep_rows == Some(true),
            profile: method.profile.unwrap_or(usual.profile),
            fail_if_slower: method.fail_if_slower.map(|written| written.value.0),
            is_sharpening: false,
            is_shared: false,
            for_search: false,
            other_points: 0,
        }
    }
}

fn check_setups(experiment: &Experiment) -> Result<()> {
    // An existing server has a stricter guard.
    let own = experiment.sides.iter().filter(|side| side.server().is_none());
    for file in own.flat_map(|side| experiment.setup_of(side)) {
        // A job's command can follow it there.
        if let Some((place, database)) =
            file.goes_elsewhere.as_ref().filter(|_| !experiment.has_job_commands())
        {
            return Err(bad_input!(
                "{place}: the setup goes to another database, {database}, and makes its tables there, but the workload runs in {DATABASE}\n\
                 hint: leave out CREATE DATABASE and \\connect, or give the file to --restore; if you need both databases, end with \\connect {DATABASE}"
            ));
        }
        for (name, value) in experiment.variables.iter().filter(|(name, _)| file.variables.contains(name)) {
            let meta = value.find('\\').map_or("", |at| &value[at..]);
            if !experiment.allow_shell && [value, meta].into_iter().any(script::psql::runs_a_program) {
                return Err(refuse_program().context(format!("-D {name}")));
            }
        }
    }
    Ok(())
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
