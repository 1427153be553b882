//! The flags that `compare` and `bench` share with pgbench: which scripts run, and how.

use crate::bad_input;
use crate::experiment::description::{Description, Written};
use crate::experiment::values::{self, Milliseconds, Rate, Timeout};
use crate::experiment::{Files, ScriptSource};
use anyhow::Result;
use clap::ArgMatches;

const MOST_SCRIPTS: usize = 128;

/// As it was named, with any weight.
pub enum ScriptArgument {
    Builtin(String),
    File(String),
}

#[derive(clap::Args)]
#[command(next_help_heading = "Workload")]
pub struct ScriptFlags {
    /// A built-in script: select-only, tpcb-like or simple-update. To compare, also sysbench[:STEP], tpcc-like, tpch-like and insert-benchmark
    #[arg(short, long, value_name = "NAME[@WEIGHT]")]
    pub builtin: Vec<String>,
    /// A pgbench script; - is standard input
    #[arg(short, long, value_name = "FILE[@WEIGHT]")]
    file: Vec<String>,
    /// A variable for the scripts
    #[arg(short = 'D', long, value_name = "NAME=VALUE", value_parser = values::variable)]
    pub define: Vec<(String, String)>,
    /// A fixed number of operations a second, over all clients. Latency counts from each scheduled start
    #[arg(short = 'R', long, value_name = "NUM")]
    rate: Option<Written<Rate>>,
    /// Count slower operations as late; with -R, skip those that are late before they start
    #[arg(short = 'L', long, value_name = "MS")]
    latency_limit: Option<Written<Milliseconds>>,
    /// Make a new connection for each operation
    #[arg(short = 'C', long)]
    connect: bool,
    /// Tries for an operation that meets a serialization failure or a deadlock; 0 is no limit [default: 1]
    #[arg(long, value_name = "N")]
    max_tries: Option<u32>,
    /// Show each command's mean latency
    #[arg(short = 'r', long, alias = "report-latencies")]
    report_per_command: bool,
    /// Cancel a statement that runs for this long; 0 never does [default: 60s, and 0 for a job]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Written<Timeout>>,
    /// Let the files you give run programs
    #[arg(long)]
    pub allow_shell: bool,
}

impl ScriptFlags {
    /// Each with its place on the command line. `shorthands` are flags, each with the built-in script it means.
    pub fn in_order(
        &self,
        matches: &ArgMatches,
        shorthands: &[(&str, &str)],
    ) -> Result<Vec<(usize, ScriptArgument)>> {
        if self.builtin.len() + self.file.len() > MOST_SCRIPTS {
            return Err(bad_input!("a run takes at most {MOST_SCRIPTS} scripts"));
        }
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let builtins = places("builtin").zip(self.builtin.iter().cloned().map(ScriptArgument::Builtin));
        let files = places("file").zip(self.file.iter().cloned().map(ScriptArgument::File));
        let shorthands = shorthands.iter().flat_map(|(id, name)| {
            places(id).map(|place| (place, ScriptArgument::Builtin(name.to_string())))
        });
        let mut scripts = Vec::from_iter(builtins.chain(files).chain(shorthands));
        scripts.sort_by_key(|(place, _)| *place);
        Ok(scripts)
    }

    /// Read, in their order.
    pub fn scripts(
        &self,
        matches: &ArgMatches,
        shorthands: &[(&str, &str)],
        default: &str,
    ) -> Result<Vec<ScriptSource>> {
        let (mut files, mut scripts) = (Files::default(), Vec::new());
        for (_, script) in self.in_order(matches, shorthands)? {
            scripts.push(match script {
                ScriptArgument::Builtin(name) => ScriptSource::builtin(&name)?,
                ScriptArgument::File(name) => ScriptSource::weighted_file(&name, &mut files)?,
            });
        }
        if scripts.is_empty() {
            scripts.push(ScriptSource::builtin(default)?);
        }
        ScriptSource::require_some_weight(&scripts).map(|()| scripts)
    }

    /// Of all but the scripts themselves.
    pub fn description(&self, base: Description) -> Description {
        let variables = self.define.iter().map(|(name, value)| (name.clone(), value.clone().into()));
        Description {
            variables: (!self.define.is_empty()).then(|| variables.collect()),
            rate: self.rate.clone(),
            latency_limit: self.latency_limit.clone(),
            max_tries: self.max_tries,
            connect: self.connect.then_some(true),
            report_per_command: self.report_per_command.then_some(true),
            timeout: self.timeout.clone(),
            ..base
        }
    }
}
