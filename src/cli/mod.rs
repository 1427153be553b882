//! From arguments to an experiment, and the one place that prints errors and picks the exit code.

mod bench;
mod builds;
mod capture;
mod catalog;
mod choices;
mod command;
mod compare;
mod doctor;
mod help;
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
mod tune;

use crate::cli::command::print_json;
use crate::error::BadInput;
use crate::experiment::description::Description;
use crate::host::{interrupt, supervisor};
use crate::progress;
use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use command::{Exit, open_home};
use secrets::Secrets;
use std::ffi::OsString;
use std::process::ExitCode;

/// Is this PostgreSQL version, build or setting faster than that one, by how much, and how surely?
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = "Start with: pgversus compare 17 18")]
struct Arguments {
    #[command(subcommand)]
    command: CliCommand,
    /// Print the result as JSON, and nothing else on stdout
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Measure two or more sides against each other
    Compare(Box<compare::CompareArguments>),
    /// Turn a server's log or pg_stat_statements into a folder of queries
    Capture(capture::CaptureArguments),
    /// Run a workload for a long time, and watch for memory leaks, catalog bloat and stalls
    Soak(Box<soak::SoakArguments>),
    /// Count what DDL adds to the system catalogs, or report how bloated a live database's are
    Catalog(Box<catalog::CatalogArguments>),
    /// Find the settings that make the difference between two sides
    Attribute(Box<search::Attribute>),
    /// Find the release or commit at which the speed changed
    Bisect(Box<search::Bisect>),
    /// Search for settings that make a workload faster, and prove them
    Tune(Box<tune::Tune>),
    /// Run an experiment file, or a recipe
    Run(Box<run::RunArguments>),
    /// List the built-in experiments, or print one
    Recipes { name: Option<String> },
    /// Print the JSON Schema of experiment files, for editors
    Schema,
    /// Load one server as pgbench would, with its flags and output
    Bench(Box<bench::BenchArguments>),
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
    Doctor(doctor::DoctorArguments),
    /// Show or free the disk that builds and kept data take, or install a build
    Builds {
        #[command(subcommand)]
        action: Option<builds::BuildsAction>,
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
    if let [_, flag, program, arguments @ ..] = &words[..]
        && flag == supervisor::ADOPTING_FLAG
    {
        let outcome =
            supervisor::adopt(program, arguments).inspect_err(|error| progress::error(&error.to_string()));
        return if outcome.unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let secrets = Secrets::find(&words);
    secrets.hide_from_process_list();
    let is_bench = words.iter().skip(1).find(|word| *word != "--json").is_some_and(|word| word == "bench");
    let parsed = help::shortened(Arguments::command()).try_get_matches_from(words);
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
        CliCommand::Compare(compare) => compare.execute(matches, arguments.json),
        CliCommand::Capture(capture) => capture.execute(arguments.json).map(|()| Exit::Done),
        CliCommand::Soak(soak) => soak.execute(matches, arguments.json),
        CliCommand::Catalog(catalog) => catalog.execute(arguments.json),
        CliCommand::Attribute(attribute) => attribute.execute(matches, arguments.json),
        CliCommand::Bisect(bisect) => bisect.execute(matches, arguments.json),
        CliCommand::Tune(tune) => tune.execute(matches, arguments.json),
        CliCommand::Run(run) => run.execute(arguments.json),
        CliCommand::Recipes { name } => run::recipes(name.as_deref(), arguments.json).map(|()| Exit::Done),
        CliCommand::Schema => print_json(&Description::schema()).map(|()| Exit::Done),
        CliCommand::Bench(bench) => bench.execute(matches, arguments.json),
        CliCommand::List { run } => stored::list(run.as_deref(), arguments.json).map(|()| Exit::Done),
        CliCommand::Report(report) => report.execute(arguments.json),
        CliCommand::Resume(resume) => resume.execute(arguments.json),
        CliCommand::Merge(merge) => merge.execute(arguments.json),
        CliCommand::Doctor(doctor) => doctor.execute(arguments.json).map(|()| Exit::Done),
        CliCommand::Completions { shell } => {
            integration::completions(Arguments::command(), shell).map(|()| Exit::Done)
        }
        CliCommand::Man { folder } => {
            integration::man(Arguments::command(), folder.as_deref()).map(|()| Exit::Done)
        }
        CliCommand::Builds { action } => {
            builds::execute(action, &open_home()?, arguments.json).map(|()| Exit::Done)
        }
    }
}
