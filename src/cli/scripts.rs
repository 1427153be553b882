//! The flags that `compare` and `bench` share with pgbench: which scripts run, and how.

use super::values;
use crate::bad_input;
use crate::experiment::{Driving, ScriptSource};
use anyhow::Result;
use clap::ArgMatches;
use std::time::Duration;

pub const MOST_CLIENTS: i64 = 100_000;
const MOST_SCRIPTS: usize = 128;

#[derive(clap::Args)]
#[command(next_help_heading = "Workload")]
pub struct ScriptFlags {
    /// A built-in script: select-only, tpcb-like or simple-update
    #[arg(short, long, value_name = "NAME[@WEIGHT]")]
    pub builtin: Vec<String>,
    /// A pgbench script; - is standard input
    #[arg(short, long, value_name = "FILE[@WEIGHT]")]
    file: Vec<String>,
    /// A variable for the scripts
    #[arg(short = 'D', long, value_name = "NAME=VALUE", value_parser = values::variable)]
    pub define: Vec<(String, String)>,
    /// A fixed number of operations a second, over all clients. Latency counts from each scheduled start
    #[arg(short = 'R', long, value_name = "NUM", value_parser = values::rate)]
    rate: Option<f64>,
    /// Count slower operations as late; with -R, skip those that are late before they start
    #[arg(short = 'L', long, value_name = "MS", value_parser = values::milliseconds)]
    latency_limit: Option<Duration>,
    /// Make a new connection for each operation
    #[arg(short = 'C', long)]
    connect: bool,
    /// Tries for an operation that meets a serialization failure or a deadlock; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 1)]
    max_tries: u32,
    /// Show each command's mean latency
    #[arg(short = 'r', long, alias = "report-latencies")]
    report_per_command: bool,
    /// Cancel a statement that runs for this long; 0 never does
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = values::time_or_zero)]
    timeout: Duration,
    /// Let the files you give run programs
    #[arg(long)]
    pub allow_shell: bool,
}

impl ScriptFlags {
    /// In the order of the command line. `shorthands` are flags, each with the built-in script it means.
    pub fn scripts(
        &self,
        matches: &ArgMatches,
        shorthands: &[(&str, &str)],
        default: &str,
    ) -> Result<Vec<ScriptSource>> {
        if self.builtin.len() + self.file.len() > MOST_SCRIPTS {
            return Err(bad_input!("a run takes at most {MOST_SCRIPTS} scripts"));
        }
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let builtins = places("builtin").zip(self.builtin.iter().map(|name| ScriptSource::builtin(name)));
        let files = places("file").zip(self.file.iter().map(|name| ScriptSource::file(name)));
        let shorthands = shorthands
            .iter()
            .flat_map(|(id, name)| places(id).map(|place| (place, ScriptSource::builtin(name))));
        let mut scripts = Vec::from_iter(builtins.chain(files).chain(shorthands));
        scripts.sort_by_key(|(place, _)| *place);
        let scripts: Vec<ScriptSource> = match scripts.is_empty() {
            true => vec![ScriptSource::builtin(default)?],
            false => scripts.into_iter().map(|(_, script)| script).collect::<Result<_>>()?,
        };
        match scripts.iter().all(|script| script.weight == Some(0)) {
            true => Err(bad_input!("every script has weight 0, so there is nothing to run")),
            false => Ok(scripts),
        }
    }

    pub fn driving(&self) -> Driving {
        Driving {
            rate: self.rate,
            latency_limit: self.latency_limit,
            max_tries: self.max_tries,
            reconnect: self.connect,
            per_command: self.report_per_command,
            timeout: Some(self.timeout).filter(|timeout| !timeout.is_zero()),
        }
    }
}
