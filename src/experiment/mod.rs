//! The checked description of what to run. Every run stores its experiment, so these types are
//! part of the store's format: a new field needs a default.

mod method;
mod setting;
mod setup;
mod side;
mod text;
mod workload;

pub use method::{Method, Placement, Schedule};
pub use setting::{Setting, Settings};
pub use setup::SetupFile;
pub use side::{BuildSource, Side};
pub use workload::{InitSteps, Protocol, ScriptSource, Tables, Workload};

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
    pub method: Method,
}

/// One point of the sweep over clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub clients: usize,
    pub threads: usize,
}

/// A workload at one point of the sweep.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub workload: &'a Workload,
    pub load: Load,
}

impl Experiment {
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
