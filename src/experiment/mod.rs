//! The checked description of what to run. Every run stores its experiment, so these types are
//! part of the store's format: a new field needs a default.

mod driving;
mod method;
mod setting;
mod setup;
mod side;
mod text;
mod workload;

pub use driving::{Access, Driver, Driving};
pub use method::{Method, Placement, Schedule};
pub use setting::{Setting, Settings};
pub use setup::{Includes, SetupFile, refuse_program};
pub use side::{BuildSource, Side};
pub use workload::{InitSteps, Protocol, ScriptSource, Tables, Workload};

use crate::bad_input;
use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Experiment {
    /// The first is the baseline.
    pub sides: Vec<Side>,
    /// For every side. A side's own settings win.
    pub settings: Settings,
    /// For every side, before the side's own.
    pub setup: Vec<SetupFile>,
    pub tables: Option<Tables>,
    pub no_settle: bool,
    pub tcp: bool,
    pub allow_shell: bool,
    pub workloads: Vec<Workload>,
    /// Script variables, as `-D` gives them.
    pub variables: Vec<(String, String)>,
    pub loads: Vec<Load>,
    pub driving: Driving,
    pub driver: Driver,
    pub access: Access,
    pub method: Method,
}

/// One point of the sweep over clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub clients: usize,
    pub threads: usize,
}

impl Load {
    /// A socket for each client, an event loop and a timer for each thread, and a few for the server.
    pub fn open_files(self) -> usize {
        self.clients + 2 * self.threads + 8
    }
}

/// A workload at one point of the sweep.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub workload: &'a Workload,
    pub load: Load,
}

impl Experiment {
    /// Refuses choices that contradict each other.
    pub fn check(&self) -> Result<()> {
        let existing = || self.sides.iter().filter(|side| side.server().is_some());
        let (in_place, by_pgbench) = (self.access != Access::Scratch, self.driver == Driver::Pgbench);
        let has_stray_setup = existing().any(|side| !side.setup.is_empty())
            || (!self.setup.is_empty() && existing().count() == self.sides.len());
        let conflicts = [
            (
                self.driving
                    .rate
                    .zip(self.method.time)
                    .is_some_and(|(rate, time)| rate * time.as_secs_f64() < 5.0),
                "at this rate, a measurement would hold fewer than 5 operations\nhint: raise -T, or leave it out",
            ),
            (
                self.needs_whole_schedule() && self.method.schedule == Some(Schedule::Sliced),
                "-T, -R and --driver pgbench each need unsliced measurements, and --schedule sliced asks for the opposite\n\
                 hint: leave one out; --budget sets the time of a sliced run",
            ),
            (
                in_place && existing().count() == 0,
                "--in-place is for existing servers, and no side is one\nhint: give one as postgres://host/database",
            ),
            (
                in_place && has_stray_setup,
                "--in-place uses the tables that are there, so no setup runs\nhint: leave one of the two out",
            ),
            (
                by_pgbench && self.driving.per_command,
                "-r needs our own driver\nhint: leave out --driver pgbench",
            ),
            (
                by_pgbench && self.method.time.is_some_and(|time| time.subsec_nanos() > 0),
                "pgbench runs for whole seconds\nhint: round -T",
            ),
        ];
        conflicts.iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, message)| Err(bad_input!("{message}")))
    }

    /// In the order they are measured. The store refers to a case by its position here.
    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        (self.workloads.iter())
            .flat_map(|workload| self.loads.iter().map(move |&load| Case { workload, load }))
    }

    /// What the user chose for `side`, the common settings included.
    pub fn settings_of(&self, side: &Side) -> Settings {
        self.settings.overridden_by(&side.settings)
    }

    pub fn setup_of<'a>(&'a self, side: &'a Side) -> impl Iterator<Item = &'a SetupFile> {
        self.setup.iter().chain(&side.setup)
    }

    /// Whether the sides cannot take turns, whatever the pilot sees.
    pub fn needs_whole_schedule(&self) -> bool {
        self.method.time.is_some() || self.driving.rate.is_some() || self.driver == Driver::Pgbench
    }

    /// "on 17": the context for an error on that side.
    pub fn on(&self, side: usize) -> String {
        format!("on {}", self.sides[side].name)
    }

    /// The value of `:scale`.
    pub fn scale(&self) -> u32 {
        self.tables.as_ref().map_or(1, |tables| tables.scale)
    }

    pub fn most_clients(&self) -> usize {
        self.loads.iter().map(|load| load.clients).max().unwrap_or(1)
    }

    /// Whether two loads can be told apart only by their threads.
    pub fn sweeps_threads(&self) -> bool {
        let twins = |a: &Load, b: &Load| a.clients == b.clients && a.threads != b.threads;
        self.loads.iter().any(|a| self.loads.iter().any(|b| twins(a, b)))
    }

    /// "select-only, 4 clients".
    pub fn title(&self, case: Case) -> String {
        let mut parts = vec![case.workload.name.clone(), crate::words::count(case.load.clients, "client")];
        if self.sweeps_threads() {
            parts.push(crate::words::count(case.load.threads, "thread"));
        }
        parts.join(", ")
    }
}
