//! The checked description of what to run. Every run stores its experiment, so these types are
//! part of the store's format: a new field needs a default.

mod additions;
mod build;
mod conf;
mod conflicts;
pub mod description;
mod doings;
mod driving;
pub mod dump;
mod files;
mod identity;
pub mod inquiry;
pub mod insert_benchmark;
mod method;
mod parameters;
mod passwords;
mod point;
mod published;
mod query;
mod role;
mod setting;
mod setup;
mod shard;
mod side;
pub mod soak;
mod storage;
mod text;
pub mod values;
mod workload;

pub use additions::{Extension, Patch};
pub use build::{BuildSource, Compilation};
pub use driving::{Access, Driver, Driving};
pub use dump::{Dump, DumpFormat};
pub use files::{Files, is_a_plain_file};
pub use insert_benchmark::Step;
pub use method::{Method, Placement, Schedule};
pub use parameters::{Kind as ParameterKind, Kinds, ParameterFile};
pub use point::{Load, Param, Point};
pub use published::{Figures, Published, Unit};
pub use query::Query;
pub use role::{SUPERUSER, require_role};
pub use setting::{Setting, Settings};
pub use setup::{DATABASE, Includes, SetupFile, refuse_program};
pub use shard::Shard;
pub use side::Side;
pub use storage::{Storage, Tablespace};
pub use workload::{InitSteps, Job, Protocol, ScriptSource, Tables, Workload};

use crate::password;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Experiment {
    pub title: Option<String>,
    pub about: Option<String>,
    /// The first is the baseline.
    pub sides: Vec<Side>,
    /// For every side. A side's own settings win.
    pub settings: Settings,
    pub skip_unknown_settings: bool,
    /// "FILE:LINE" for the settings that a file sweeps.
    pub sweep_places: BTreeMap<String, String>,
    /// What a percentage of memory refers to.
    pub memory_bytes: u64,
    /// Restored before any setup runs.
    pub dump: Option<Dump>,
    /// Data from earlier runs is not used, and none is kept.
    pub no_keep: bool,
    /// For every side, before the side's own.
    pub setup: Vec<SetupFile>,
    pub tables: Option<Tables>,
    pub no_settle: bool,
    pub tcp: bool,
    pub allow_shell: bool,
    /// The servers that we start may connect to others.
    pub allow_network: bool,
    /// Whom the workload runs as. None is the superuser.
    pub role: Option<String>,
    pub workloads: Vec<Workload>,
    /// Script variables, as `-D` gives them.
    pub variables: Vec<(String, String)>,
    pub driving: Driving,
    pub driver: Driver,
    pub access: Access,
    pub method: Method,
    pub published: Option<Published>,
    /// Set if it confirms what `attribute` or `bisect` found.
    pub inquiry: Option<inquiry::Inquiry>,
    /// Set if only a share of it is run.
    pub shard: Option<Shard>,
    /// The checksums of the small files on disk that it was read from.
    pub files_read: BTreeMap<PathBuf, String>,
    /// The real paths of all its files on disk, of any size.
    #[serde(skip)]
    pub files_named: Vec<PathBuf>,
    /// All of this as a file that `run` takes. Early stores have none.
    pub file: Option<String>,
}

/// A workload at one point of its sweep.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub workload: &'a Workload,
    pub point: &'a Point,
}

impl Case<'_> {
    pub fn connections(self) -> usize {
        /// Two for locks, one each for sizes and memory contexts, and one that comes and goes.
        const PROBES: usize = 5;
        self.point.load.clients * self.workload.step.map_or(1, Step::connections_per_client)
            + self.workload.soak.map_or(0, |_| PROBES)
    }
}

impl Experiment {
    /// The store refers to a case by its position here.
    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        self.workloads
            .iter()
            .flat_map(|workload| workload.points.iter().map(move |point| Case { workload, point }))
    }

    /// In sentences, for whoever would run `file` elsewhere.
    pub fn what_its_file_lacks(&self) -> Vec<String> {
        let setups = self.setup.iter().chain(self.sides.iter().flat_map(|side| &side.setup));
        let setups = setups.filter(|setup| !setup.is_carried).map(|setup| {
            format!(
                "The setup {} is not included, since it is large, reads other files or may hold a password. Its SHA-256 is {}.",
                setup.path.display(),
                setup.sha256
            )
        });
        let patches = self.sides.iter().flat_map(|side| &side.compilation.patches);
        let setups = setups.chain(patches.map(|patch| format!("The patch {patch} is not included.")));
        let others = [
            self.dump.as_ref().map(|dump| format!("The dump {} is not included.", dump.path.display())),
            (self.dump.as_ref().and_then(|dump| dump.globals.as_ref()))
                .map(|path| format!("The roles in {} are not included.", path.display())),
            self.has_queries().then(|| "The queries and their parameters are not included.".to_owned()),
            self.has_job_commands()
                .then(|| "Any files that a job's command reads are not included.".to_owned()),
            (self.file.as_ref().filter(|file| file.contains(password::HIDDEN)))
                .map(|_| format!("{} stands where a password was.", password::HIDDEN)),
        ];
        std::collections::BTreeSet::from_iter(setups)
            .into_iter()
            .chain(others.into_iter().flatten())
            .collect()
    }

    /// The flags that running its file takes.
    pub fn leave(&self) -> Vec<&'static str> {
        let flags = [
            (self.allow_shell || self.has_job_commands(), "--allow-shell"),
            (self.access == Access::WriteInPlace, "--allow-writes"),
            (self.allow_network, "--allow-network"),
        ];
        flags.into_iter().filter_map(|(is_needed, flag)| is_needed.then_some(flag)).collect()
    }

    pub fn has_queries(&self) -> bool {
        self.workloads.iter().any(Workload::is_a_query)
    }

    /// For one query. They pool it, and what the clear ones leave goes to the others.
    pub fn budget_of_a_query(&self) -> Duration {
        const LEAST: Duration = Duration::from_secs(4);
        let count = self.workloads.iter().filter(|workload| workload.is_a_query()).count().max(1);
        self.method.budget.unwrap_or(LEAST.max(Method::DEFAULT_BUDGET / count as u32))
    }

    /// Whether the workload can do without a copy of the data, as far as its text tells.
    pub fn seems_to_read(&self, workload: &Workload) -> bool {
        let lifts_the_guard = |script: &ScriptSource| {
            let text = script.text.to_ascii_lowercase();
            text.contains("read_only") || text.split_whitespace().collect::<String>().contains("readwrite")
        };
        let is_plain = workload.job.is_none() && workload.soak.is_none() && workload.ddl.is_none();
        is_plain
            && !workload.in_sequence
            && self.driver != Driver::Pgbench
            && workload.only_queries()
            && !workload.scripts.iter().any(lifts_the_guard)
    }

    pub fn has_job_commands(&self) -> bool {
        self.workloads.iter().flat_map(|workload| &workload.job).any(|job| job.command.is_some())
    }

    /// The experiment with the point's scale, settings and time in place of its own.
    pub fn at(&self, point: &Point) -> Experiment {
        let mut at = Experiment { file: None, ..self.clone() };
        let mut places = self.sweep_places.clone();
        places.retain(|name, _| point.settings.contains_key(name));
        let swept = Settings { values: point.settings.clone(), places, ..Settings::default() };
        at.sides.iter_mut().for_each(|side| side.settings = side.settings.overridden_by(&swept));
        at.tables.iter_mut().for_each(|tables| tables.scale = point.scale.unwrap_or(tables.scale));
        at.method.time = point.time;
        at
    }

    /// The same experiment on other sides.
    pub fn with_sides(&self, mut sides: Vec<Side>) -> anyhow::Result<Experiment> {
        description::name_apart(sides.iter_mut().map(|side| &mut side.name));
        let file = self.file.as_ref().map(|file| description::with_sides(file, &sides)).transpose()?;
        Ok(Experiment { sides, file, ..self.clone() })
    }

    /// What the user chose for `side`, the common settings included, as its server is to get them.
    pub fn settings_of(&self, side: &Side) -> Settings {
        let mut settings = self.settings.overridden_by(&side.settings);
        settings.values.retain(|name, _| !side.skipped.contains(name));
        for (name, value) in &mut settings.values {
            if let Some(share) = Setting::share_of_memory(name, value) {
                *value = match (self.memory_bytes as f64 * share) as u64 >> 10 {
                    kilobytes @ ..65_536 => format!("{kilobytes}kB"),
                    kilobytes => format!("{}MB", kilobytes >> 10),
                };
            }
        }
        settings
    }

    /// Those that have scripts, and the scripts that run before jobs.
    pub fn scripted_workloads(&self) -> impl Iterator<Item = Workload> {
        let all = self
            .workloads
            .iter()
            .flat_map(|workload| workload.preparation().into_iter().chain([workload.clone()]));
        all.filter(|workload| !workload.scripts.is_empty())
    }

    /// Rates, limits and retries are for scripts.
    pub fn driving_of(&self, workload: &Workload) -> Driving {
        match (&workload.job, workload.step) {
            _ if workload.is_a_query() => Driving { timeout: self.driving.timeout, ..Driving::default() },
            (Some(job), _) => {
                Driving { timeout: job.timeout, per_command: self.driving.per_command, ..Driving::default() }
            }
            (_, Some(step)) => Driving { timeout: step.benchmark.timeout, ..Driving::default() },
            _ => workload.soak.map_or(self.driving, |soak| Driving { timeout: soak.timeout, ..self.driving }),
        }
    }

    pub fn setup_of<'a>(&'a self, side: &'a Side) -> impl Iterator<Item = &'a SetupFile> {
        self.setup.iter().chain(&side.setup)
    }

    /// Whether the sides cannot take turns, whatever the pilot sees.
    pub fn needs_whole_schedule(&self, Case { workload, point }: Case) -> bool {
        point.time.is_some()
            || workload.in_sequence
            || workload.soak.is_some()
            || workload.ddl.is_some()
            || workload.job.as_ref().is_some_and(|job| job.cold)
            || self.driving_of(workload).rate.is_some()
            || self.driver == Driver::Pgbench
    }

    /// Whether no case ever has two sides running together.
    pub fn runs_one_at_a_time(&self) -> bool {
        self.method.schedule == Some(Schedule::Whole)
            || self.cases().all(|case| self.needs_whole_schedule(case))
    }

    /// Whether the side's setup or the baseline's may load other data each time.
    pub fn has_random_setup(&self, side: usize) -> bool {
        [0, side].iter().flat_map(|side| self.setup_of(&self.sides[*side])).any(|file| file.is_random)
    }

    pub fn is_sampled(&self, side: usize) -> bool {
        self.sides[side].sampling.unwrap_or(self.method.sampling) && !self.method.hasty
    }

    /// "on 17": the context for an error on that side.
    pub fn on(&self, side: usize) -> String {
        format!("on {}", self.sides[side].name)
    }

    /// The value of `:scale`.
    pub fn scale(&self) -> u32 {
        self.tables.as_ref().map_or(1, |tables| tables.scale)
    }

    pub fn most_connections(&self) -> usize {
        self.cases().map(Case::connections).max().unwrap_or(1)
    }

    /// As the user would name them.
    pub fn workload_names(&self) -> Vec<&str> {
        let mut names = Vec::from_iter(self.workloads.iter().map(|workload| match workload.step {
            Some(_) => insert_benchmark::NAME,
            None if workload.is_a_query() => "queries",
            None => &workload.name,
        }));
        names.dedup();
        if names.is_empty() { vec!["live catalogs"] } else { names }
    }

    pub fn insert_benchmark(&self) -> Option<insert_benchmark::Benchmark> {
        self.workloads.iter().find_map(|workload| Some(workload.step?.benchmark))
    }

    /// What tells the case from the workload's others. A script's clients are always among them.
    pub fn params(&self, Case { workload, point }: Case) -> Vec<Param> {
        let loads = || workload.points.iter().map(|point| point.load);
        let mut threads = BTreeMap::new();
        let sweeps_threads =
            loads().any(|load| *threads.entry(load.clients).or_insert(load.threads) != load.threads);
        let has_clients = (workload.job.is_none() || workload.in_sequence)
            && workload.ddl.is_none()
            && !workload.is_a_query();
        let of_ours = [
            has_clients.then(|| Param::new("clients", point.load.clients)),
            sweeps_threads.then(|| Param::new("threads", point.load.threads)),
            point.scale.map(|scale| Param::new("scale", scale)),
        ];
        of_ours
            .into_iter()
            .flatten()
            .chain(point.settings.iter().map(|(name, value)| Param::new(name, value)))
            .collect()
    }

    /// "select-only, 4 clients".
    pub fn title(&self, case: Case) -> String {
        let params = self.params(case).into_iter().map(|param| format!(", {param}"));
        case.workload.name.clone() + &String::from_iter(params)
    }
}
