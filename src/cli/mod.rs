//! From arguments to an experiment, and the one place that prints errors and picks the exit code.

mod builds;
mod compare;
mod values;

use crate::analysis::Analysis;
use crate::error::BadInput;
use crate::host::home::Home;
use crate::host::{interrupt, scratch};
use crate::store::Store;
use crate::{progress, report, run};
use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    BadInput = 2,
    Failed = 4,
}

/// Is this PostgreSQL version, build or setting faster than that one, by how much, and how surely?
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = "Start with: pgversus compare 17 18")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON, and nothing else on stdout
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Measure two or more sides against each other
    Compare(Box<compare::Arguments>),
    /// List the stored runs
    List,
    /// Show a stored run again
    Report {
        /// A run's id, or `last`
        #[arg(default_value = "last")]
        run: String,
    },
    /// List, install or remove PostgreSQL builds from conda-forge
    Builds {
        #[command(subcommand)]
        action: Option<builds::Action>,
    },
}

pub fn main() -> ExitCode {
    let matches = Arguments::command().get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // A panic has printed its message, and unwinding has stopped the servers.
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| execute(arguments, &matches)));
    interrupt::die_if_interrupted();
    let exit = outcome.unwrap_or(Ok(Exit::Failed)).unwrap_or_else(|error| {
        progress::note(&format!("{} {error:#}", console::style("error:").for_stderr().red().bold()));
        if error.is::<BadInput>() { Exit::BadInput } else { Exit::Failed }
    });
    ExitCode::from(exit as u8)
}

fn execute(arguments: Arguments, matches: &ArgMatches) -> Result<Exit> {
    interrupt::watch()?;
    if nix::unistd::geteuid().is_root() {
        // The account that runs the servers must be able to read the builds that we fetch.
        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    }
    let home = Home::from_environment()?;
    if let Ok(folder) = home.scratch() {
        scratch::clear_stale(&folder)?;
    }
    match arguments.command {
        Command::Compare(compare) => {
            let seed = compare.seed();
            let experiment = compare.into_experiment(matches.subcommand().map_or(matches, |(_, own)| own))?;
            let mut store = Store::open(&home)?;
            let recorded = run::execute(&experiment, seed, &home, &mut store)?;
            let exit = show_run(&store, &recorded.id, arguments.json);
            recorded.cut_off_by.map_or(exit, Err)
        }
        Command::Report { run } => show_run(&Store::open(&home)?, &run, arguments.json),
        Command::List => {
            let runs = Store::open(&home)?.list()?;
            match arguments.json {
                true => print_json(&report::json::list(&runs))?,
                false => print(&report::terminal::list(&runs))?,
            }
            Ok(Exit::Done)
        }
        Command::Builds { action } => builds::execute(action, &home, arguments.json).map(|()| Exit::Done),
    }
}

fn show_run(store: &Store, name: &str, json: bool) -> Result<Exit> {
    let run = store.run(name)?;
    let analysis = Analysis::of(&run)?;
    match json {
        true => print_json(&report::json::run(&analysis))?,
        false => print(&report::terminal::run(&analysis))?,
    }
    Ok(if analysis.has_invalid_case() { Exit::Failed } else { Exit::Done })
}

fn print_json(value: &serde_json::Value) -> Result<()> {
    print(&format!("{value:#}\n"))
}

fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        // `| head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
