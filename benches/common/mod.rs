//! What the benchmarks share: the real binary, and pgbench on servers of the same build.

#![allow(dead_code, reason = "each benchmark uses its own part of this module")]

pub mod stand_in;

use anyhow::{Context, Result, ensure};
use pgversus::builds::{Cache, obtain_tools};
use pgversus::data::{Recipe, Template};
use pgversus::experiment::{InitSteps, Tables};
use pgversus::host::home::Home;
use pgversus::server::{Build, Cluster, Config, Server, ServerEnv};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

pub const VERSION: &str = "18";

/// Whether the command line asks for this part of a benchmark. Naming none asks for all.
pub fn is_wanted(part: &str) -> bool {
    let named: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    named.is_empty() || named.iter().any(|name| name == part)
}

/// One result of a run.
pub struct Outcome {
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
    pub json: Value,
}

impl Outcome {
    pub fn half_width(&self) -> f64 {
        (self.high - self.low) / 2.0
    }

    pub fn holds(&self, ratio: f64) -> bool {
        (self.low..=self.high).contains(&ratio)
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Outcome { ratio, low, high, json } = self;
        let seconds = json["seconds"].as_f64().unwrap_or_default();
        write!(
            f,
            "{ratio:.4} [{low:.4}, {high:.4}] {}, {} rounds, {seconds:.0} s",
            json["verdict"], json["rounds"]
        )
    }
}

/// Apart from the user's own builds and results.
pub fn home_folder() -> &'static Path {
    Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/home"))
}

/// `PGVERSUS_BINARY` names another build of ours to measure.
pub fn command() -> Command {
    let binary = std::env::var_os("PGVERSUS_BINARY").unwrap_or(env!("CARGO_BIN_EXE_pgversus").into());
    let mut command = Command::new(binary);
    command.env("PGVERSUS_HOME", home_folder());
    command
}

/// The first result.
pub fn compare(arguments: &[&str]) -> Result<Outcome> {
    compare_all(arguments)?.into_iter().next().context("there is no result")
}

pub fn compare_all(arguments: &[&str]) -> Result<Vec<Outcome>> {
    outcomes(command(), arguments)
}

pub fn outcomes(mut pgversus: Command, arguments: &[&str]) -> Result<Vec<Outcome>> {
    let done = pgversus.args(["compare", "--json"]).args(arguments).output()?;
    ensure!(done.status.success(), "pgversus failed: {}", String::from_utf8_lossy(&done.stderr));
    let outcome = |json: &Value| {
        let number = |name: &str| json[name].as_f64().with_context(|| format!("no {name} in {json}"));
        Ok(Outcome {
            ratio: number("ratio")?,
            low: number("low")?,
            high: number("high")?,
            json: json.clone(),
        })
    };
    serde_json::from_slice::<Value>(&done.stdout)?["results"]
        .as_array()
        .into_iter()
        .flatten()
        .map(outcome)
        .collect()
}

/// Calls `work` with pgbench's tables at scale 10, loaded just as pgversus loads them.
pub fn with_template<T>(work: impl for<'a> FnOnce(&'a Template<'a>, &'a Build) -> Result<T>) -> Result<T> {
    let home = Home::at(home_folder());
    let builds = Cache::open(&home)?.obtain(&[VERSION.parse()?])?;
    let env = ServerEnv::open(&home, std::slice::from_ref(&builds[0].info.path), &[], false, obtain_tools)?;
    let tables = Tables { scale: 10, steps: InitSteps::default() };
    let recipe = Recipe {
        sources: vec![pgversus::data::DataSource::Pgbench(&tables)],
        settle: true,
        config: Config::for_clients(1),
        ..Recipe::default()
    };
    let template =
        Template::load(Cluster::create(&env, &builds[0], &[], &Default::default())?, &builds[0], &recipe)?;
    work(&template, &builds[0])
}

/// The transactions per second that one pgbench run reports.
pub fn pgbench(server: &Server, workload: &[&str], seconds: u32) -> Result<f64> {
    let mut command = server.client_command("pgbench");
    command.args(["-n", "-M", "prepared", "-T", &seconds.to_string()]).args(workload);
    let done = command.output()?;
    ensure!(done.status.success(), "pgbench failed: {}", String::from_utf8_lossy(&done.stderr));
    let summary = String::from_utf8_lossy(&done.stdout);
    let tps = summary.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
    tps.with_context(|| format!("no tps in: {summary}"))
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
