//! `pgversus soak`.

use super::command::Exit;
use super::question::Question;
use crate::experiment::description::{Description, Written};
use crate::experiment::soak::MemoryLimit;
use crate::experiment::values::Time;
use anyhow::Result;
use clap::{Arg, ArgMatches};

const EXAMPLES: &str = "\
Examples:
  pgversus soak 15.5 15.6 --setup schema.sql -f query.sql -T 10m --html soak.html
  pgversus soak 17 --job long-procedure.sql --memory-limit 2GB
  pgversus soak 17 '17 autovacuum_naptime=5s' -f login.sql -c 8 -T 1h";

/// They are refused with a reason, and would only crowd the help.
const NOT_FOR_SOAKS: [&str; 20] = [
    "connect",
    "job_command",
    "before_each",
    "fresh",
    "cold",
    "sequence",
    "budget",
    "precision",
    "schedule",
    "driver",
    "profile",
    "no_plans",
    "margin",
    "preset",
    "rows",
    "write_rows",
    "step_time",
    "settle_time",
    "index_cleanup",
    "delete_shape",
];

fn for_a_soak(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "time" => flag.help("How long each side runs [default: 10m; a job runs once]"),
        "rounds" => {
            flag.help("Soak each side this many times, which gives the ratio an interval [default: 1]")
        }
        "job" => flag.help("A SQL file that runs once on one connection, or again and again for -T"),
        "timeout" => flag.help("Cancel a statement that runs for this long [default: never]"),
        name if NOT_FOR_SOAKS.contains(&name) => flag.hide(true),
        _ => flag,
    }
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true, mut_args = for_a_soak)]
pub struct SoakArguments {
    /// As for `compare`. They run one after the other
    #[arg(required = true, value_name = "SIDE")]
    sides: Vec<String>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    question: Question,
}

/// `run` has them too.
#[derive(clap::Args)]
pub struct Limits {
    /// Stop a side whose server has this much private memory: an amount, a percentage, or off [default: half of what is free]
    #[arg(long, value_name = "SIZE", help_heading = "Soaks")]
    memory_limit: Option<Written<MemoryLimit>>,
    /// Being held up for this long is a stall [default: 1s]
    #[arg(long, value_name = "TIME", help_heading = "Soaks")]
    stall_time: Option<Written<Time>>,
}

impl Limits {
    pub fn apply(self, description: &mut Description) {
        description.memory_limit = self.memory_limit.or(description.memory_limit.take());
        description.stall_time = self.stall_time.or(description.stall_time.take());
    }
}

impl SoakArguments {
    pub(super) fn execute(self, matches: &ArgMatches, json: bool) -> Result<Exit> {
        let mut base = Description { soak: Some(true), ..Description::default() };
        self.limits.apply(&mut base);
        self.question.execute_from(base, self.sides, None, matches, json)
    }
}
