//! The flags of `pgversus compare`, and the experiment that they describe.

use super::scripts::{MOST_CLIENTS, ScriptFlags};
use super::values::{self, OrAuto};
use crate::bad_input;
use crate::experiment::{
    Access, Driver, Experiment, InitSteps, Load, Method, Placement, Protocol, Schedule, Setting, Settings,
    SetupFile, Side, Tables, Workload,
};
use crate::host::cpus::Cpus;
use anyhow::Result;
use clap::{ArgMatches, value_parser};
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_SCALE: u32 = 10;
const MOST_SIDES: usize = 64;

const EXAMPLES: &str = "\
Examples:
  pgversus compare 17 18
  pgversus compare 17 '17 work_mem=64MB' --setup schema.sql -f query.sql
  pgversus compare 16 /usr/local/pgsql -b tpcb-like -c 1,8,64 -s 100
  pgversus compare postgres://old/app postgres://new/app --in-place -f query.sql -R 200
  pgversus compare 18 18                 the same side twice shows this machine's noise

With no script, select-only runs. Several scripts are separate cases, unless weights mix them.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Arguments {
    /// A version (17, 16.2), an installation's path or a postgres:// URI, then in the same argument any settings
    /// (name=value) and side options (--name, --initdb, --protocol, --setup). The first side is the baseline
    #[arg(required = true, value_name = "SIDE")]
    sides: Vec<String>,

    #[command(flatten)]
    scripts: ScriptFlags,
    /// Numbers of clients, each a case of its own
    #[arg(short, long = "client", alias = "clients", value_name = "N,...", value_delimiter = ',', default_value = "1",
          value_parser = value_parser!(u32).range(1..=MOST_CLIENTS), help_heading = "Workload")]
    clients: Vec<u32>,
    /// Driver threads: one number, or one for each of -c [default: one for each client, up to half the CPUs]
    #[arg(short, long, value_name = "N,...", value_delimiter = ',',
          value_parser = value_parser!(u32).range(1..=MOST_CLIENTS), help_heading = "Workload")]
    jobs: Vec<u32>,
    /// simple, extended or prepared [default: prepared for built-in scripts, simple for files]
    #[arg(short = 'M', long, help_heading = "Workload")]
    protocol: Option<Protocol>,

    /// Load pgbench's tables, with 100,000 accounts for each unit [default: 10 for built-in scripts]
    #[arg(short, long, value_parser = value_parser!(u32).range(1..=10_000_000), help_heading = "Servers and data")]
    scale: Option<u32>,
    /// pgbench's steps for making those tables [default: dtgvp]
    #[arg(short = 'I', long, value_name = "STEPS", help_heading = "Servers and data")]
    init_steps: Option<InitSteps>,
    /// A setting for every side
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Servers and data")]
    set: Vec<Setting>,
    /// A file that each side's psql runs before measuring
    #[arg(long, value_name = "FILE", help_heading = "Servers and data")]
    setup: Vec<PathBuf>,
    /// Leave the data as setup left it, without VACUUM and ANALYZE
    #[arg(long, help_heading = "Servers and data")]
    no_settle: bool,
    /// Connect over loopback TCP instead of a socket
    #[arg(long, help_heading = "Servers and data")]
    tcp: bool,
    /// On existing servers, run the scripts on the database's own tables, read-only
    #[arg(long, help_heading = "Servers and data")]
    in_place: bool,
    /// With --in-place, let the scripts change those tables, and vacuum and analyse them first
    #[arg(long, requires = "in_place", help_heading = "Servers and data")]
    allow_writes: bool,

    /// Wall time for one case, restarts included [default: 60s, or longer if six rounds need it]
    #[arg(long, value_name = "TIME", value_parser = values::time, help_heading = "Method")]
    budget: Option<Duration>,
    /// Stop once the interval is this narrow on either side; 0 spends the whole budget
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = values::percentage, help_heading = "Method")]
    precision: f64,
    /// What counts as no difference
    #[arg(long, value_name = "PERCENT", default_value = "2%", value_parser = values::percentage, help_heading = "Method")]
    margin: f64,
    /// Measure each side for this long in each round, unsliced
    #[arg(short = 'T', long, value_name = "SECS", value_parser = values::time, help_heading = "Method")]
    time: Option<Duration>,
    /// Run exactly this many rounds
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000), help_heading = "Method")]
    rounds: Option<u32>,
    /// sliced (servers take short turns), whole (one server at a time) or auto
    #[arg(long, default_value = "auto", value_parser = values::schedule, help_heading = "Method")]
    schedule: OrAuto<Schedule>,
    /// CPUs to use: a list (0-3), SERVERS/DRIVER (0-2/3), all (pin nothing) or auto
    #[arg(long, default_value = "auto", value_parser = values::placement, help_heading = "Method")]
    cpus: OrAuto<Placement>,
    /// What makes the load: pgbench is a cross-check, and far less precise
    #[arg(long, value_enum, default_value_t, help_heading = "Method")]
    driver: Driver,
    /// Repeat a run's random draws and orders
    #[arg(long, alias = "seed", value_name = "N", help_heading = "Method")]
    random_seed: Option<u64>,
}

impl Arguments {
    /// A drawn seed has 32 bits, so that any JSON reader keeps it exact.
    pub fn seed(&self) -> u64 {
        self.random_seed.unwrap_or_else(|| rand::random::<u32>().into())
    }

    pub fn into_experiment(self, matches: &ArgMatches) -> Result<Experiment> {
        if self.sides.len() > MOST_SIDES {
            return Err(bad_input!("a run takes at most {MOST_SIDES} sides"));
        }
        let scripts = self.scripts.scripts(matches, &[], "select-only")?;
        let needs_tables =
            scripts.iter().any(|script| script.builtin) || self.scale.is_some() || self.init_steps.is_some();
        let mut settings = Settings::default();
        for setting in &self.set {
            settings.set(setting.clone());
        }
        let allow_shell = self.scripts.allow_shell;
        let experiment = Experiment {
            sides: Side::parse_all(&self.sides, allow_shell)?,
            settings,
            setup: self
                .setup
                .iter()
                .map(|path| SetupFile::check(path, allow_shell))
                .collect::<Result<_>>()?,
            loads: self.loads()?,
            tables: needs_tables.then(|| Tables {
                scale: self.scale.unwrap_or(DEFAULT_SCALE),
                steps: self.init_steps.unwrap_or_default(),
            }),
            no_settle: self.no_settle,
            tcp: self.tcp,
            allow_shell,
            workloads: Workload::from_scripts(scripts, self.protocol),
            driving: self.scripts.driving(),
            driver: self.driver,
            access: match (self.in_place, self.allow_writes) {
                (false, _) => Access::Scratch,
                (true, false) => Access::ReadInPlace,
                (true, true) => Access::WriteInPlace,
            },
            variables: self.scripts.define,
            method: Method {
                budget: self.budget,
                precision: self.precision,
                margin: self.margin,
                time: self.time,
                rounds: self.rounds.map(|rounds| rounds as usize),
                schedule: self.schedule.0,
                placement: self.cpus.0,
            },
        };
        experiment.check().map(|()| experiment)
    }

    fn loads(&self) -> Result<Vec<Load>> {
        let usual_threads = match &self.cpus.0 {
            Some(Placement::Pinned { servers, driver }) if servers != driver => driver.count(),
            Some(Placement::Pinned { driver, .. }) => driver.count() / 2,
            _ => Cpus::allowed()?.count() / 2,
        };
        let jobs = if self.jobs.is_empty() { &[usual_threads.max(1) as u32][..] } else { &self.jobs };
        let points = self.clients.len().max(jobs.len());
        if [self.clients.len(), jobs.len()].iter().any(|length| ![1, points].contains(length)) {
            return Err(bad_input!(
                "-c has {} numbers and -j has {}\nhint: they are taken in pairs, so give both as many, or one of them a single number",
                self.clients.len(),
                jobs.len()
            ));
        }
        let mut loads = Vec::new();
        for (clients, threads) in self.clients.iter().cycle().zip(jobs.iter().cycle()).take(points) {
            let load = Load { clients: *clients as usize, threads: *threads.min(clients) as usize };
            loads.extend((!loads.contains(&load)).then_some(load));
        }
        Ok(loads)
    }
}
