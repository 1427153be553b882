//! What follows for an experiment from the needs of its cases.

use crate::experiment::{Case, Driver, Experiment, Param, ScriptSource, Workload};
use crate::measure::{DataUse, Needs};
use crate::workload::kinds::runner;
use std::collections::BTreeMap;

impl Experiment {
    pub fn needs(&self, case: Case) -> Needs {
        runner(case.workload).needs(self, case)
    }

    /// For what is the same at all its points.
    pub fn needs_of(&self, workload: &Workload) -> Needs {
        self.needs(Case { workload, point: &workload.points[0] })
    }

    /// Whether the workload can do without a copy of the data, as far as its text tells.
    pub fn seems_to_read(&self, workload: &Workload) -> bool {
        let lifts_the_guard = |script: &ScriptSource| {
            let text = script.text.to_ascii_lowercase();
            text.contains("read_only") || text.split_whitespace().collect::<String>().contains("readwrite")
        };
        let own_texts = || self.sides.iter().map(|side| workload.on(side));
        matches!(self.needs_of(workload).data, DataUse::AsTried | DataUse::RolledBack)
            && !workload.in_sequence
            && self.driver != Driver::Pgbench
            && own_texts().all(|own| own.only_queries() && !own.scripts.iter().any(lifts_the_guard))
            && workload.suite.as_ref().and_then(|part| part.definition()?.check).is_none()
            && self.backgrounds().all(|background| background.as_a_workload().only_queries())
    }

    /// The most sides that any case has running at the same time.
    pub fn most_running_together(&self) -> usize {
        let together = |case| {
            self.needs(case).obstacles.choose(self.method.schedule).0.running_together(self.sides.len())
        };
        self.cases().map(together).max().unwrap_or(1)
    }

    pub fn most_connections(&self) -> usize {
        self.cases().map(|case| self.needs(case).connections).max().unwrap_or(1)
    }

    /// What tells the case from the workload's others. A script's clients are always among them.
    pub fn params(&self, case @ Case { workload, point }: Case) -> Vec<Param> {
        let mut threads = BTreeMap::new();
        let sweeps_threads = (workload.points.iter().map(|point| point.load))
            .any(|load| *threads.entry(load.clients).or_insert(load.threads) != load.threads);
        let of_ours = [
            self.needs(case).has_clients.then(|| Param::new("clients", point.load.clients)),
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
