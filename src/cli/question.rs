//! The flags that describe an experiment but for its sides, for `compare`, `soak`, and the searches.

use super::choices::Choices;
use super::command::Exit;
use super::measure::{self, SearchCommand};
use super::outputs::Outputs;
use super::scripts::{ScriptArgument, ScriptFlags};
use crate::experiment::description::{Description, List, SideEntry, WorkloadTable, Written};
use crate::experiment::values::{BackgroundClients, Rate};
use crate::experiment::{Files, InitSteps, Protocol, ScriptSource};
use anyhow::Result;
use clap::ArgMatches;

#[derive(clap::Args)]
pub struct Question {
    #[command(flatten)]
    scripts: ScriptFlags,
    /// A folder of SQL files, or one file. Each is a case, and takes $1, $2... from a CSV file of the same name
    #[arg(long, value_name = "FOLDER", help_heading = "Workload")]
    queries: Vec<String>,
    /// Run the queries together as one load, in the shares of their calls, and commit them
    #[arg(long, requires = "queries", help_heading = "Workload")]
    mix: bool,
    /// A script that runs on each side beside the workload, and is not measured. A side can have its own
    #[arg(long, value_name = "SCRIPT", help_heading = "Workload")]
    background: Option<String>,
    /// Its clients [default: 1]
    #[arg(long, value_name = "N", help_heading = "Workload")]
    background_clients: Option<Written<BackgroundClients>>,
    /// Its operations a second [default: as many as it can]
    #[arg(long, value_name = "NUM", help_heading = "Workload")]
    background_rate: Option<Written<Rate>>,
    /// simple, extended or prepared [default: prepared for built-in scripts, simple for files, extended for queries]
    #[arg(short = 'M', long, help_heading = "Workload")]
    protocol: Option<Written<Protocol>>,

    /// A SQL file, of which one whole run is timed
    #[arg(long, value_name = "FILE", help_heading = "Jobs")]
    job: Vec<String>,
    /// A shell command to time. It finds the side's programs, and PG* variables that aim them at its server
    #[arg(long, value_name = "COMMAND", help_heading = "Jobs")]
    job_command: Vec<String>,
    /// A SQL file that runs, untimed, before each run
    #[arg(long, value_name = "FILE", help_heading = "Jobs")]
    before_each: Option<String>,
    /// Restore the data for each run
    #[arg(long, help_heading = "Jobs")]
    fresh: bool,
    /// For each run, restart the server and evict its files from the page cache
    #[arg(long, help_heading = "Jobs")]
    cold: bool,

    /// pgbench's steps for making its tables [default: dtgvp]
    #[arg(short = 'I', long, value_name = "STEPS", help_heading = "Servers and data")]
    init_steps: Option<Written<InitSteps>>,
    /// A configuration file for every side. --set beats it
    #[arg(long, value_name = "FILE", help_heading = "Servers and data")]
    conf: Vec<String>,
    /// An extension for every side: a folder, git:REPO#REF, or a package of conda-forge
    #[arg(long, value_name = "SOURCE", help_heading = "Servers and data")]
    extension: Vec<String>,
    /// A dump from pg_dump or pg_dumpall, in any format, or a base backup, which newer sides get through pg_upgrade
    #[arg(long, value_name = "DUMP", help_heading = "Servers and data")]
    restore: Option<String>,
    /// A file that psql runs on the copy of a base backup, before pg_upgrade
    #[arg(long, value_name = "FILE", help_heading = "Servers and data")]
    before_upgrade: Option<String>,
    /// What `pg_dumpall -g` wrote: the attributes, memberships and settings of the dump's roles
    #[arg(long, value_name = "FILE", help_heading = "Servers and data")]
    globals: Option<String>,
    /// The database to restore, where the dump holds several
    #[arg(long, value_name = "NAME", help_heading = "Servers and data")]
    database: Option<String>,
    /// The restored database's locale [default: the one that the dump names]
    #[arg(long, value_name = "NAME", help_heading = "Servers and data")]
    locale: Option<String>,
    /// Run the workload as this role, with its privileges, row security and settings [default: a superuser]
    #[arg(long, value_name = "NAME", help_heading = "Servers and data")]
    role: Option<String>,
    /// A file that each side's psql runs before measuring
    #[arg(long, value_name = "FILE", help_heading = "Servers and data")]
    setup: Vec<String>,
    /// Leave the data as setup left it, without VACUUM and ANALYZE
    #[arg(long, help_heading = "Servers and data")]
    no_settle: bool,
    /// Connect over loopback TCP instead of a socket
    #[arg(long, help_heading = "Servers and data")]
    tcp: bool,
    /// On existing servers, run the scripts on the database's own tables, read-only
    #[arg(long, help_heading = "Servers and data")]
    in_place: bool,

    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    outputs: Outputs,
}

impl Question {
    pub(super) fn execute(
        self,
        sides: Vec<String>,
        search: Option<SearchCommand>,
        matches: &ArgMatches,
        json: bool,
    ) -> Result<Exit> {
        self.execute_from(Description::default(), sides, search, matches, json)
    }

    /// `base` has what the command's own flags say.
    pub(super) fn execute_from(
        self,
        base: Description,
        sides: Vec<String>,
        search: Option<SearchCommand>,
        matches: &ArgMatches,
        json: bool,
    ) -> Result<Exit> {
        let mut description = Description {
            workloads: Some(self.workloads(matches)?).filter(|workloads| !workloads.is_empty()),
            sides: List::of(sides.into_iter().map(SideEntry::Argument)),
            protocol: self.protocol,
            background: self.background,
            background_clients: self.background_clients,
            background_rate: self.background_rate,
            before_each: self.before_each,
            fresh: self.fresh.then_some(true),
            cold: self.cold.then_some(true),
            init_steps: self.init_steps,
            conf: List::of(self.conf),
            extension: List::of(self.extension),
            restore: self.restore,
            before_upgrade: self.before_upgrade,
            globals: self.globals,
            database: self.database,
            locale: self.locale,
            role: self.role,
            setup: List::of(self.setup),
            no_settle: self.no_settle.then_some(true),
            tcp: self.tcp.then_some(true),
            in_place: self.in_place.then_some(true),
            ..self.scripts.description(base)
        };
        self.choices.apply(&mut description)?;
        let files = Files { allow_shell: self.scripts.allow_shell, ..Files::default() };
        let experiment = description.resolve(files, true, self.choices.allow_writes)?;
        measure::execute(experiment, search, &description, &self.choices, &self.outputs, json)
    }

    /// In the order of the command line. Each script is a workload of its own, unless there are weights,
    /// which mix them all.
    fn workloads(&self, matches: &ArgMatches) -> Result<Vec<WorkloadTable>> {
        let scripts = self.scripts.in_order(matches, &[])?;
        let mixed = scripts.iter().any(|(_, ScriptArgument::Builtin(name) | ScriptArgument::File(name))| {
            ScriptSource::has_weight(name)
        });
        let mut workloads: Vec<(usize, WorkloadTable)> = Vec::new();
        for group in scripts.chunks(if mixed { scripts.len() } else { 1 }) {
            let (mut builtins, mut files) = (Vec::new(), Vec::new());
            for (_, script) in group {
                match script {
                    ScriptArgument::Builtin(name) => builtins.push(name.clone()),
                    ScriptArgument::File(name) => files.push(name.clone()),
                }
            }
            workloads.push((
                group[0].0,
                WorkloadTable {
                    builtin: List::of(builtins),
                    file: List::of(files),
                    ..WorkloadTable::default()
                },
            ));
        }
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let job = |file: &String| WorkloadTable { job: Some(file.clone()), ..WorkloadTable::default() };
        let command =
            |text: &String| WorkloadTable { job_command: Some(text.clone()), ..WorkloadTable::default() };
        let queries = |name: &String| WorkloadTable {
            queries: Some(name.clone()),
            mix: self.mix.then_some(true),
            ..WorkloadTable::default()
        };
        workloads.extend(places("queries").zip(self.queries.iter().map(queries)));
        workloads.extend(places("job").zip(self.job.iter().map(job)));
        workloads.extend(places("job_command").zip(self.job_command.iter().map(command)));
        workloads.sort_by_key(|(place, _)| *place);
        Ok(workloads.into_iter().map(|(_, workload)| workload).collect())
    }
}
