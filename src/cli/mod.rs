//! From arguments to an experiment, and the one place that prints errors and picks the exit code.

mod bench;
mod builds;
mod catalog;
mod choices;
mod compare;
mod doctor;
mod insert_benchmark;
mod integration;
mod measure;
mod outputs;
mod question;
mod run;
mod scripts;
mod search;
mod secrets;
mod soak;
mod spread;
mod stored;

use crate::error::BadInput;
use crate::experiment::description::Description;
use crate::host::home::Home;
use crate::host::{interrupt, scratch, supervisor};
use crate::progress;
use crate::report::terminal;
use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use secrets::Secrets;
use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

#[derive(Clone, Copy)]
enum Exit {
    Done,
    BadInput,
    Failed,
    BenchAborted,
    GateFailed,
    GateUndecided,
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
    /// Run a workload for a long time, and watch for memory leaks, catalog bloat and stalls
    Soak(Box<soak::Arguments>),
    /// Count what DDL adds to the system catalogs, or report how bloated a live database's are
    Catalog(Box<catalog::Arguments>),
    /// Find the settings that make the difference between two sides
    Attribute(Box<search::Attribute>),
    /// Find the release or commit at which the speed changed
    Bisect(Box<search::Bisect>),
    /// Run an experiment file, or a recipe
    Run(Box<run::Arguments>),
    /// List the built-in experiments, or print one
    Recipes { name: Option<String> },
    /// Print the JSON Schema of experiment files, for editors
    Schema,
    /// Load one server as pgbench would, with its flags and output
    Bench(Box<bench::Arguments>),
    /// List the stored runs, or one experiment's ratios over all its runs
    List {
        /// A run's id, or `last`: show the ratios of all runs of the same experiment
        run: Option<String>,
    },
    /// Show a stored run again
    Report(stored::Report),
    /// Continue a run that was cut off, or sharpen a finished one
    Resume(stored::Resume),
    /// Join the shares that --shard and --export made into one run
    Merge(stored::Merge),
    /// Say what on this machine will disturb or limit a measurement, and measure its noise
    Doctor(doctor::Arguments),
    /// Show or free the disk that builds and kept data take, or install a build
    Builds {
        #[command(subcommand)]
        action: Option<builds::Action>,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write it and those of all commands into a folder
    Man { folder: Option<std::path::PathBuf> },
}

pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    if words.get(1).is_some_and(|word| word == supervisor::FLAG) {
        return supervisor::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let secrets = Secrets::find(&words);
    secrets.hide_from_process_list();
    let is_bench = words.iter().skip(1).find(|word| *word != "--json").is_some_and(|word| word == "bench");
    let parsed = Arguments::command().try_get_matches_from(words);
    let exit = match parsed.and_then(|matches| Ok((Arguments::from_arg_matches(&matches)?, matches))) {
        Ok((arguments, matches)) => {
            // A panic has printed its message, and unwinding has stopped the servers.
            let outcome =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| execute(arguments, &matches)));
            interrupt::die_if_interrupted();
            outcome.unwrap_or(Ok(Exit::Failed)).unwrap_or_else(|error| {
                progress::error(&secrets.hide_in(format!("{error:#}")));
                if error.is::<BadInput>() { Exit::BadInput } else { Exit::Failed }
            })
        }
        Err(error) if error.use_stderr() => {
            let (message, coloured) = (error.render(), console::colors_enabled_stderr());
            let message = if coloured { message.ansi().to_string() } else { message.to_string() };
            progress::styled_note(secrets.hide_in(message).trim_end());
            Exit::BadInput
        }
        Err(help) => help.exit(),
    };
    ExitCode::from(match exit {
        Exit::Done => 0,
        Exit::BadInput | Exit::Failed if is_bench => 1,
        Exit::BadInput | Exit::BenchAborted => 2,
        Exit::GateFailed => 1,
        Exit::GateUndecided => 3,
        Exit::Failed => 4,
    })
}

fn execute(arguments: Arguments, matches: &ArgMatches) -> Result<Exit> {
    interrupt::watch()?;
    let matches = matches.subcommand().map_or(matches, |(_, own)| own);
    match arguments.command {
        Command::Compare(compare) => compare.execute(matches, arguments.json),
        Command::Soak(soak) => soak.execute(matches, arguments.json),
        Command::Catalog(catalog) => catalog.execute(arguments.json),
        Command::Attribute(attribute) => attribute.execute(matches, arguments.json),
        Command::Bisect(bisect) => bisect.execute(matches, arguments.json),
        Command::Run(run) => run.execute(arguments.json),
        Command::Recipes { name } => run::recipes(name.as_deref(), arguments.json).map(|()| Exit::Done),
        Command::Schema => print_json(&Description::schema()).map(|()| Exit::Done),
        Command::Bench(bench) => bench.execute(matches, arguments.json),
        Command::List { run } => stored::list(run.as_deref(), arguments.json).map(|()| Exit::Done),
        Command::Report(report) => report.execute(arguments.json),
        Command::Resume(resume) => resume.execute(arguments.json),
        Command::Merge(merge) => merge.execute(arguments.json),
        Command::Doctor(doctor) => doctor.execute(arguments.json).map(|()| Exit::Done),
        Command::Completions { shell } => {
            integration::completions(Arguments::command(), shell).map(|()| Exit::Done)
        }
        Command::Man { folder } => {
            integration::man(Arguments::command(), folder.as_deref()).map(|()| Exit::Done)
        }
        Command::Builds { action } => {
            builds::execute(action, &open_home()?, arguments.json).map(|()| Exit::Done)
        }
    }
}

/// Also clears what killed runs left there.
fn open_home() -> Result<Home> {
    if nix::unistd::geteuid().is_root() {
        // The account that runs the servers must be able to read the builds that we fetch.
        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    }
    let home = Home::from_environment()?;
    if let Ok(folder) = home.scratch() {
        scratch::clear_stale(&folder)?;
    }
    Ok(home)
}

fn print_json(value: &serde_json::Value) -> Result<()> {
    print(&format!("{value:#}\n"))
}

fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(terminal::with_styles_alone(text).as_bytes()) {
        // `| head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
