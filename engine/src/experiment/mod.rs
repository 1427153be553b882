//! The checked description of what to run. `store/experiment.rs` says how it is stored.

pub use additions::{Compilation, Extension, Patch};
pub use background::Background;
pub use build::BuildSource;
pub use driving::{Access, Driver, Driving};
pub use dump::{Dump, DumpFormat};
pub use files::{Files, MOST_QUERIES, is_a_plain_file, refuse_program};
pub use insert_benchmark::InsertStep;
pub use method::{Method, Placement};
pub use names::{DATABASE, SUPERUSER};
pub use parameters::{ParameterFile, ParameterKind, ParameterKinds};
pub use point::{Load, Param, Point};
pub use protocol::Protocol;
pub use published::{Published, PublishedFigures, Unit};
pub use query::{Query, QueryNotes};
pub use role::require_role;
pub use scale::Scale;
pub use schedule::{Obstacles, Schedule, ScheduleReason};
pub use script_source::ScriptSource;
pub use setting::{Setting, Settings};
pub use setup::{Includes, SetupFile, only_sets};
pub use shard::Shard;
pub use side::Side;
pub use storage::{Storage, Tablespace};
pub use suite::{SuiteData, SuitePart};
pub use workload::{InitSteps, Job, Tables, Workload, WorkloadKind};

use crate::{bad_input, password};
use anyhow::Result;
use insert_benchmark::InsertBenchmark;
use std::collections::BTreeMap;
use std::path::PathBuf;

mod additions;
mod background;
mod build;
mod conf;
pub mod description;
mod doings;
mod driving;
pub mod dump;
mod files;
mod inputs;
pub mod inquiry;
pub mod insert_benchmark;
pub mod library;
mod method;
mod names;
mod parameters;
mod passwords;
mod point;
mod protocol;
mod published;
mod query;
mod rewrites;
mod role;
mod scale;
mod schedule;
mod script_source;
mod setting;
mod setup;
mod shard;
mod side;
pub mod soak;
mod storage;
mod suite;
mod text;
pub mod tuning;
pub mod values;
mod workload;

#[derive(Clone, Debug, Default)]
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
    pub suite: Option<SuiteData>,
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
    /// Set if it confirms what `attribute`, `bisect` or `tune` found.
    pub inquiry: Option<inquiry::Inquiry>,
    /// Set if only a share of it is run.
    pub shard: Option<Shard>,
    /// The checksums of the small files on disk that it was read from.
    pub files_read: BTreeMap<PathBuf, String>,
    /// The real paths of all its files on disk, of any size.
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
            self.workloads
                .iter()
                .any(|it| it.has_queries() && (it.suite.is_none() || self.has_rewrites()))
                .then(|| "The queries and their parameters are not included.".to_owned()),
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
    pub fn required_flags(&self) -> Vec<&'static str> {
        let flags = [
            (self.allow_shell || self.has_job_commands(), "--allow-shell"),
            (self.access == Access::WriteInPlace, "--allow-writes"),
            (self.allow_network, "--allow-network"),
        ];
        flags.into_iter().filter_map(|(is_needed, flag)| is_needed.then_some(flag)).collect()
    }

    pub fn tuning(&self) -> Option<&tuning::Tuning> {
        if let Some(inquiry::Inquiry::Tuning(tuning)) = &self.inquiry { Some(tuning) } else { None }
    }

    /// Whether its rounds only guide a search.
    pub fn is_searching(&self) -> bool {
        self.method.for_search || self.tuning().is_some_and(|tuning| tuning.is_searching)
    }

    pub fn has_existing_sides(&self) -> bool {
        self.sides.iter().any(|side| side.server().is_some())
    }

    /// Apart from the other checks, since a baseline may be added after those.
    pub fn require_a_rival_for_the_gate(&self) -> Result<()> {
        match self.method.fail_if_slower.is_some() && self.sides.len() < 2 {
            true => Err(bad_input!("--fail-if-slower needs a side beside the baseline")),
            false => Ok(()),
        }
    }

    pub fn has_job_commands(&self) -> bool {
        self.workloads.iter().filter_map(Workload::job).any(|job| job.command.is_some())
    }

    /// The experiment with the point's scale, settings and time in place of its own.
    pub fn at(&self, point: &Point) -> Experiment {
        let mut at = Experiment { file: None, ..self.clone() };
        let mut places = self.sweep_places.clone();
        places.retain(|name, _| point.settings.contains_key(name));
        let swept = Settings { values: point.settings.clone(), places, ..Settings::default() };
        at.sides.iter_mut().for_each(|side| side.settings = side.settings.overridden_by(&swept));
        at.tables
            .iter_mut()
            .for_each(|tables| tables.scale = point.scale.and_then(Scale::whole).unwrap_or(tables.scale));
        at.suite.iter_mut().for_each(|suite| suite.scale = point.scale.unwrap_or(suite.scale));
        at.method.time = point.time;
        at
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

    /// Those that have scripts, and the scripts that run before jobs and in the background.
    pub fn scripted_workloads(&self) -> impl Iterator<Item = Workload> {
        let all = self
            .workloads
            .iter()
            .flat_map(|workload| workload.preparation().into_iter().chain([workload.clone()]));
        all.filter(|workload| !workload.scripts.is_empty())
            .chain(self.backgrounds().map(Background::as_a_workload))
    }

    pub fn setup_of<'a>(&'a self, side: &'a Side) -> impl Iterator<Item = &'a SetupFile> {
        self.setup.iter().chain(&side.setup)
    }

    /// Whether the side's setup or the baseline's may load other data each time.
    pub fn has_random_setup(&self, side: usize) -> bool {
        [0, side].iter().flat_map(|side| self.setup_of(&self.sides[*side])).any(|file| file.is_random)
    }

    pub fn is_sampled(&self, side: usize) -> bool {
        self.sides[side].sampling.unwrap_or(self.method.sampling) && !self.method.for_search
    }

    /// "on 17": the context for an error on that side.
    pub fn on(&self, side: usize) -> String {
        format!("on {}", self.sides[side].name)
    }

    /// Of the built-in data that the workload uses.
    pub fn scale_of(&self, workload: &Workload) -> Option<Scale> {
        let of_tables = self.tables.as_ref().map(|tables| Scale::of(tables.scale.into()));
        let of_suite = self.suite.as_ref().map(|suite| suite.scale);
        if workload.suite.is_some() { of_suite } else { of_tables.or(of_suite) }
    }

    /// The value of `:scale`.
    pub fn scale_variable(&self, workload: &Workload) -> u32 {
        self.scale_of(workload).and_then(Scale::whole).unwrap_or(1)
    }

    pub fn has_rewrites(&self) -> bool {
        self.sides.iter().any(|side| !side.rewrites.is_empty())
    }

    pub fn has_a_background(&self) -> bool {
        self.sides.iter().any(|side| side.background.is_some())
    }

    pub fn backgrounds(&self) -> impl Iterator<Item = &Background> {
        self.sides.iter().filter_map(|side| side.background.as_ref())
    }

    /// As the user would name them.
    pub fn workload_names(&self) -> Vec<&str> {
        let mut names = Vec::from_iter(self.workloads.iter().map(|workload| match workload.step() {
            Some(_) => InsertBenchmark::NAME,
            None if let Some(part) = &workload.suite => &part.suite,
            None if workload.is_a_query() => "queries",
            None => &workload.name,
        }));
        names.dedup();
        if names.is_empty() { vec!["live catalogs"] } else { names }
    }

    pub fn insert_benchmark(&self) -> Option<insert_benchmark::InsertBenchmark> {
        self.workloads.iter().find_map(|workload| Some(workload.step()?.benchmark))
    }
}

impl Experiment {
    /// What a setup's psql is given. Later ones win.
    pub fn variables_for_setups(&self) -> Vec<(String, String)> {
        let scale = self.tables.iter().map(|tables| ("scale".to_owned(), tables.scale.to_string()));
        scale.chain(self.variables.clone()).collect()
    }
}
