//! What an experiment would do, and what that would take.

use super::table::{Column, Table};
use super::terminal;
use crate::experiment::{Case, Experiment, Side};
use crate::words;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Duration;

pub struct DryRun<'a> {
    pub experiment: &'a Experiment,
    /// See `Description::shares_of_cpus`.
    pub shares_of_cpus: Vec<String>,
    /// For each case.
    pub times: Vec<Duration>,
    pub loading: Duration,
    /// Each a folder, with the bytes needed on its disk and those that are free.
    pub disks: Vec<(PathBuf, u64, u64)>,
    /// Why this machine could not run it.
    pub obstacle: Option<String>,
}

impl DryRun<'_> {
    fn total(&self) -> Duration {
        self.loading + self.times.iter().sum::<Duration>()
    }

    fn scale(&self, case: &Case) -> Option<crate::experiment::Scale> {
        case.point.scale.or(self.experiment.scale_of(case.workload))
    }

    pub fn text(&self) -> String {
        let experiment = self.experiment;
        let mut text = experiment.title.as_ref().map(|title| format!("{title}\n\n")).unwrap_or_default();
        for side in &experiment.sides {
            let details = terminal::wrap(&words::printable(&self.details(side).join(" ")), "    ");
            text += &format!("{}\n", console::style(&side.name).bold());
            text.extend((details.trim() != side.name).then(|| details + "\n"));
        }
        text += &format!("\n{}\n", terminal::table(&self.cases()));
        let steps = experiment.tables.as_ref().map(|tables| String::from_iter(tables.steps.letters()));
        let unsettled = if experiment.no_settle { ", and not settled" } else { "" };
        text.extend(steps.map(|steps| format!("pgbench's tables are made with -I {steps}{unsettled}.\n")));
        let benchmark = experiment.insert_benchmark().map(super::insert_benchmark::sizes);
        text.extend(benchmark.map(|sizes| format!("The Insert Benchmark has {sizes}\n")));
        text.extend(
            self.shares_of_cpus
                .iter()
                .map(|written| format!("Worked out for this machine's CPUs: {written}.\n")),
        );
        let compiling = experiment.sides.iter().any(|side| side.build.is_compiled());
        text += &format!(
            "{}. Time: about {}, of which {} is loading{}.\n",
            words::count(self.times.len(), "case"),
            words::span(self.total()),
            words::span(self.loading),
            if compiling { "; compiling adds a few minutes for each new build" } else { "" }
        );
        for (folder, needed, free) in &self.disks {
            text += &format!(
                "Disk: about {} in {}, which has {} free.\n",
                words::bytes(*needed),
                folder.display(),
                words::bytes(*free)
            );
        }
        text += "Setup files, slow operations and the WAL of long writing can add to both.\n";
        text + &self
            .obstacle
            .as_ref()
            .map(|obstacle| format!("\nThis machine cannot run it: {obstacle}\n"))
            .unwrap_or_default()
    }

    /// As on the command line.
    fn details(&self, side: &Side) -> Vec<String> {
        let options = [
            side.compilation
                .configure
                .first()
                .map(|_| format!("--configure='{}'", side.compilation.configure.join(" "))),
            side.compilation.cflags.as_ref().map(|flags| format!("--cflags='{flags}'")),
            side.initdb.first().map(|_| format!("--initdb='{}'", side.initdb.join(" "))),
            side.protocol.map(|protocol| format!("--protocol={protocol}")),
            side.storage.data_dir.as_ref().map(|folder| format!("--data-dir={}", folder.display())),
            side.storage.tablespace.as_ref().map(|space| format!("--tablespace={space}")),
        ];
        let settings = self.experiment.settings.overridden_by(&side.settings).values.into_iter();
        let settings = settings.map(|(name, value)| format!("{name}={value}"));
        let patches =
            side.compilation.patches.iter().map(|patch| format!("--patch={}", patch.path.display()));
        let additions =
            patches.chain(side.extensions.iter().map(|extension| format!("--extension={extension}")));
        [side.build.to_string()]
            .into_iter()
            .chain(options.into_iter().flatten())
            .chain(additions)
            .chain(settings)
            .collect()
    }

    fn cases(&self) -> Table {
        let cases = Vec::from_iter(self.experiment.cases());
        let column = |title: &str, cell: &dyn Fn(&Case) -> Option<String>| {
            Column::new(title, cases.iter().map(|case| cell(case).unwrap_or_default()))
        };
        let of_scripts =
            |case: &Case, figure: usize| case.workload.job().is_none().then(|| figure.to_string());
        let manner = |case: &Case| {
            let job = case.workload.job();
            let manners = [
                (job.is_none() && case.workload.step().is_none()).then(|| case.workload.protocol.to_string()),
                job.map(|job| {
                    job.command
                        .as_ref()
                        .map_or("job".to_owned(), |command| format!("`{}`", words::printable(command)))
                }),
                job.filter(|job| job.cold).map(|_| "cold".to_owned()),
                job.filter(|job| job.fresh).map(|_| "fresh".to_owned()),
                case.workload.soak().map(|_| "soaked".to_owned()),
                case.workload.ddl().map(|_| "DDL".to_owned()),
                case.workload.in_sequence.then(|| "in sequence".to_owned()),
            ];
            Some(Vec::from_iter(manners.into_iter().flatten()).join(", "))
        };
        let swept = |case: &Case| {
            Vec::from_iter(
                case.point.settings.iter().map(|(name, value)| words::printable(&format!("{name}={value}"))),
            )
            .join(" ")
        };
        Table::of([
            column("workload", &|case| Some(case.workload.name.clone())).left(),
            column("as", &manner).left(),
            column("scale", &|case| self.scale(case).map(|scale| scale.to_string())),
            column("clients", &|case| of_scripts(case, case.point.load.clients)),
            column("threads", &|case| of_scripts(case, case.point.load.threads)),
            column("sweep", &|case| Some(swept(case))).left(),
            column("measured for", &|case| case.point.time.map(|time| format!("{} s", time.as_secs_f64()))),
            column("rounds", &|_| self.experiment.method.rounds.map(|rounds| rounds.to_string())),
            Column::new("takes", self.times.iter().map(|time| words::span(*time))),
        ])
    }

    pub fn json(&self) -> Value {
        let experiment = self.experiment;
        let side = |side: &Side| json!({ "name": side.name, "build": side.build.to_string(), "settings": experiment.settings_of(side).values });
        let case = |(case, time): (Case, &Duration)| {
            json!({
                "workload": case.workload.name,
                "params": super::json_parts::params(&experiment.params(case)),
                "scale": self.scale(&case),
                "threads": case.point.load.threads,
                "measured_seconds": case.point.time.map(|time| time.as_secs_f64()),
                "rounds": experiment.method.rounds,
                "seconds": time.as_secs_f64(),
            })
        };
        let disk = |(folder, needed, free): &(PathBuf, u64, u64)| json!({ "folder": folder.to_string_lossy(), "bytes": needed, "free_bytes": free });
        json!({
            "format": super::json::FORMAT,
            "sides": Value::from_iter(experiment.sides.iter().map(side)),
            "cases": Value::from_iter(experiment.cases().zip(&self.times).map(case)),
            "seconds": self.total().as_secs_f64(),
            "disks": Value::from_iter(self.disks.iter().map(disk)),
            "obstacle": self.obstacle,
        })
    }
}
