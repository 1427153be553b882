//! What is measured: scripts and jobs, the protocol they use, and pgbench's tables.

use super::background::Background;
use super::protocol::Protocol;
use super::script_source::ScriptSource;
use super::soak::{Ddl, Soak};
use super::suite::SuitePart;
use super::{InsertStep, Point, Side};
use crate::script::{Action, Command, Names, words_of};
use serde::{Deserialize, Serialize};
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub kind: WorkloadKind,
    /// Each operation runs one of them, drawn by weight.
    pub scripts: Vec<ScriptSource>,
    pub protocol: Protocol,
    /// Each is a case.
    pub points: Vec<Point>,
    /// Neighbours that have this run back to back on the same data. They have the same points.
    pub in_sequence: bool,
    pub suite: Option<SuitePart>,
}

/// Each has a folder under `workload/`. It is stored by these names.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorkloadKind {
    Scripts,
    /// Its one script is a query file.
    Query,
    /// Scripts that share their rounds with the suite's other steps.
    SuiteStep,
    /// One whole run of its script, or of a program, is the operation.
    Job(Job),
    /// One of the Insert Benchmark's ten, which have no scripts.
    InsertStep(InsertStep),
    /// Its scripts are watched over time. At a point without a time, they run once.
    Soak(Soak),
    /// Its one script is not timed, and what it adds to the catalogs is counted.
    Ddl(Ddl),
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    /// For the shell. The workload then has no script.
    pub command: Option<String>,
    /// Untimed, on a connection of its own.
    pub before_each: Option<ScriptSource>,
    /// Every run gets the data as it was loaded.
    pub fresh: bool,
    /// Every run gets a restarted server whose files are not in the page cache.
    pub cold: bool,
    /// Unlike a script's, there is none unless the user asks.
    pub timeout: Option<Duration>,
}

/// pgbench's four tables.
#[derive(Clone, Debug)]
pub struct Tables {
    pub scale: u32,
    pub steps: InitSteps,
}

/// The letters of pgbench's `-I`.
#[derive(Clone, Debug)]
pub struct InitSteps {
    pub letters: String,
}

impl Job {
    pub const CURE_FOR_A_SECOND_RUN: &str =
        "hint: the first run worked; --fresh restores the data for each, or --before-each can undo the last";
}

impl Workload {
    pub fn protocol_on(&self, side: &Side) -> Protocol {
        side.protocol.unwrap_or(self.protocol)
    }

    pub fn is_a_query(&self) -> bool {
        matches!(self.kind, WorkloadKind::Query)
    }

    pub fn is_a_suite_step(&self) -> bool {
        matches!(self.kind, WorkloadKind::SuiteStep)
    }

    /// Query files that run together, in their shares.
    pub fn is_a_mix(&self) -> bool {
        !self.is_a_query() && self.commits_queries()
    }

    pub fn commits_queries(&self) -> bool {
        self.scripts.iter().any(ScriptSource::is_committed)
    }

    pub fn has_queries(&self) -> bool {
        self.scripts.iter().any(|script| script.query.is_some())
    }

    pub fn job(&self) -> Option<&Job> {
        if let WorkloadKind::Job(job) = &self.kind { Some(job) } else { None }
    }

    pub fn step(&self) -> Option<InsertStep> {
        if let WorkloadKind::InsertStep(step) = self.kind { Some(step) } else { None }
    }

    pub fn soak(&self) -> Option<Soak> {
        if let WorkloadKind::Soak(soak) = self.kind { Some(soak) } else { None }
    }

    pub fn ddl(&self) -> Option<&Ddl> {
        if let WorkloadKind::Ddl(ddl) = &self.kind { Some(ddl) } else { None }
    }

    /// Whether it runs nothing but pgbench's own scripts, or a suite's.
    pub fn is_built_in(&self) -> bool {
        !self.scripts.is_empty() && self.scripts.iter().all(|script| script.builtin)
    }

    pub fn drawn_scripts(&self) -> impl Iterator<Item = &ScriptSource> {
        self.scripts.iter().filter(|script| script.share() > 0)
    }

    /// With what runs before a job.
    pub fn all_scripts_mut(&mut self) -> impl Iterator<Item = &mut ScriptSource> {
        let before_each =
            if let WorkloadKind::Job(job) = &mut self.kind { job.before_each.as_mut() } else { None };
        self.scripts.iter_mut().chain(before_each)
    }

    /// Whether no statement changes data by its kind. One may still call a function that does.
    pub fn only_queries(&self) -> bool {
        const HARMLESS: [&str; 13] = [
            "select",
            "with",
            "table",
            "values",
            "show",
            "set",
            "begin",
            "start",
            "commit",
            "end",
            "rollback",
            "savepoint",
            "release",
        ];
        let is_harmless = |command: &Command| match &command.action {
            Action::Sql(sql) => sql
                .text()
                .split(|sign| sign == ';' && !self.has_queries())
                .filter_map(|part| words_of(part).next())
                .all(|first| HARMLESS.contains(&first.as_str())),
            action => !matches!(action, Action::Shell(_)),
        };
        let only_queries = |source: &ScriptSource| {
            source.parse(&mut Names::new()).is_ok_and(|script| script.commands.iter().all(is_harmless))
        };
        !self.scripts.is_empty() && self.drawn_scripts().all(only_queries)
    }

    /// Whether a job's command or a script's `\shell` is part of what is timed.
    pub fn runs_programs(&self) -> bool {
        let has_shell = |source: &ScriptSource| {
            let is_shell = |command: &Command| matches!(command.action, Action::Shell(_));
            source.parse(&mut Names::new()).is_ok_and(|script| script.commands.iter().any(is_shell))
        };
        self.job().is_some_and(|job| job.command.is_some()) || self.drawn_scripts().any(has_shell)
    }

    /// A job's `--before-each`, as a workload for whatever checks and runs scripts.
    pub fn preparation(&self) -> Option<Workload> {
        let script = self.job()?.before_each.clone()?;
        Some(Workload { scripts: vec![script], protocol: Protocol::Simple, ..self.clone() })
    }
}

impl Background {
    /// For whatever checks and compiles scripts.
    pub fn as_a_workload(&self) -> Workload {
        Workload {
            name: format!("--background {}", self.script.name),
            kind: WorkloadKind::Scripts,
            scripts: vec![self.script.clone()],
            protocol: Protocol::Simple,
            points: vec![self.load().into()],
            in_sequence: false,
            suite: None,
        }
    }
}

impl InitSteps {
    pub fn letters(&self) -> impl Iterator<Item = char> {
        self.letters.chars()
    }

    /// As pgbench's -n and --foreign-keys change them.
    pub fn adjusted(mut self, vacuum: bool, foreign_keys: bool) -> Self {
        self.letters.retain(|letter| vacuum || letter != 'v');
        self.letters.extend((foreign_keys && !self.letters.contains('f')).then_some('f'));
        self
    }
}

impl Default for InitSteps {
    fn default() -> Self {
        InitSteps { letters: "dtgvp".to_owned() }
    }
}

impl FromStr for InitSteps {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let letters = text.replace(' ', "");
        if letters.is_empty() || letters.contains(|letter| !"dtgGvpf".contains(letter)) {
            return Err("the steps are d (drop), t (tables), g or G (rows), v (vacuum), \
                        p (primary keys) and f (foreign keys)"
                .to_owned());
        }
        Ok(InitSteps { letters })
    }
}
