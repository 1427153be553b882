//! `pgversus bench`: pgbench's flags, and its exit codes.

use super::command::{Exit, print, print_json};
use super::scripts::ScriptFlags;
use crate::bench::{self, BenchPlan, Logging, Vacuum};
use crate::conninfo::Conninfo;
use crate::data::Layout;
use crate::driver::{Extent, Options};
use crate::experiment::values::{self, MOST_CLIENTS};
use crate::experiment::{InitSteps, Load, Protocol, Tables};
use crate::script::Builtin;
use crate::{bad_input, progress};
use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, Args, value_parser};
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  pgversus bench -i -s 10 mydb
  pgversus bench -S -M prepared -c 8 -T 30 postgres://me@host/mydb

As with pgbench, -i replaces the pgbench_* tables, and a run empties pgbench_history unless -n is given.
Exit codes: 0 done; 1 bad input, or no connection; 2 a client aborted.";

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true, infer_long_args = true, disable_help_flag = true, version)]
pub struct BenchArguments {
    /// A database, a URI or a connection string
    #[arg(value_name = "DBNAME")]
    database: Option<String>,
    /// Print this help
    #[arg(short = '?', long, action = ArgAction::Help)]
    help: (),
    #[arg(long, hide = true)]
    debug: bool,
    /// 100,000 accounts for each unit; in a run, the value of :scale for your own scripts [default: 1]
    #[arg(short, long, value_parser = value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    scale: Option<u32>,
    /// Do not vacuum, while initialising or before a run
    #[arg(short, long)]
    no_vacuum: bool,
    /// Print a built-in script
    #[arg(long, value_name = "NAME")]
    show_script: Option<String>,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    init: InitFlags,
    #[command(flatten)]
    scripts: ScriptFlags,
    #[command(flatten)]
    run: RunFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Connection")]
struct ConnectionFlags {
    /// A host, or a socket's folder
    #[arg(short, long)]
    host: Option<String>,
    /// The server's port
    #[arg(short, long)]
    port: Option<String>,
    /// The role
    #[arg(short = 'U', long)]
    username: Option<String>,
    /// The same as DBNAME
    #[arg(short, long, conflicts_with = "database")]
    dbname: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Initialisation")]
struct InitFlags {
    /// Make pgbench's tables, dropping any that exist
    #[arg(short, long)]
    initialize: bool,
    /// d drop, t tables, g or G rows, v vacuum, p primary keys, f foreign keys [default: dtgvp]
    #[arg(short = 'I', long, value_name = "STEPS")]
    init_steps: Option<InitSteps>,
    /// How full to make the tables' pages, in percent
    #[arg(short = 'F', long, value_name = "N", value_parser = value_parser!(u8).range(10..=100))]
    fillfactor: Option<u8>,
    /// Accepted; a log gets a line of progress only every 5 s anyway
    #[arg(short, long)]
    quiet: bool,
    /// Add the step f
    #[arg(long)]
    foreign_keys: bool,
    /// Split the accounts into this many partitions
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=1_000_000))]
    partitions: Option<u32>,
    /// [default: range]
    #[arg(long, value_name = "METHOD", value_parser = ["range", "hash"], ignore_case = true)]
    partition_method: Option<String>,
    /// For the tables
    #[arg(long)]
    tablespace: Option<String>,
    /// For the indexes
    #[arg(long, value_name = "TABLESPACE")]
    index_tablespace: Option<String>,
    /// Make the tables without WAL
    #[arg(long)]
    unlogged_tables: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
struct RunFlags {
    /// The same as -b select-only. With no script at all, tpcb-like runs
    #[arg(short = 'S', long, num_args = 0, default_missing_value = "true")]
    select_only: Vec<bool>,
    /// The same as -b simple-update
    #[arg(short = 'N', long, num_args = 0, default_missing_value = "true")]
    skip_some_updates: Vec<bool>,
    /// Clients
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MOST_CLIENTS as i64))]
    client: u32,
    /// Threads
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    jobs: u32,
    /// simple, extended or prepared
    #[arg(short = 'M', long, default_value = "simple")]
    protocol: Protocol,
    /// For each client
    #[arg(short, long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    transactions: u32,
    /// Run for this long instead
    #[arg(short = 'T', long, value_name = "SECS", value_parser = values::time, conflicts_with = "transactions")]
    time: Option<Duration>,
    /// Vacuum the accounts too before the run
    #[arg(short, long)]
    vacuum_all: bool,
    /// A number, rand or time [default: PGBENCH_RANDOM_SEED, or time]
    #[arg(long, value_name = "SEED")]
    random_seed: Option<String>,
    /// End the run when any client aborts
    #[arg(long)]
    exit_on_abort: bool,
    /// Print a line on stderr this often
    #[arg(short = 'P', long, value_name = "SECS", value_parser = values::time)]
    progress: Option<Duration>,
    /// Give those lines the Unix time
    #[arg(long, requires = "progress")]
    progress_timestamp: bool,
    /// Count serialization failures and deadlocks apart
    #[arg(long)]
    failures_detailed: bool,
    /// Print each of them
    #[arg(long)]
    verbose_errors: bool,
    /// Write each transaction to a file for each thread
    #[arg(short, long)]
    log: bool,
    /// The start of those files' names
    #[arg(long, value_name = "PREFIX", default_value = "pgbench_log", requires = "log")]
    log_prefix: String,
    /// Log only this share of the transactions
    #[arg(long, value_name = "FRACTION", requires = "log", conflicts_with = "aggregate_interval")]
    sampling_rate: Option<f64>,
    /// Log sums over this many seconds instead
    #[arg(long, value_name = "SECS", requires = "log", value_parser = value_parser!(u32).range(1..))]
    aggregate_interval: Option<u32>,
}

impl BenchArguments {
    pub(super) fn execute(self, matches: &ArgMatches, json: bool) -> Result<Exit> {
        if self.debug {
            return Err(bad_input!(
                "pgbench's --debug is not supported\nhint: --verbose-errors and the debug() function are"
            ));
        }
        if self.scripts.builtin.iter().any(|name| name == "list") {
            let lines = Builtin::ALL.map(|builtin| format!("  {:>13}: {}", builtin.name(), builtin.label()));
            progress::note(&format!("Available builtin scripts:\n{}", lines.join("\n")));
            return Ok(Exit::Done);
        }
        if let Some(name) = &self.show_script {
            let builtin = Builtin::find(name)?;
            progress::note(&format!("-- {}: {}\n{}", builtin.name(), builtin.label(), builtin.source()));
            return Ok(Exit::Done);
        }
        let conninfo = self.conninfo()?;
        if self.init.initialize {
            refuse_any_of::<ScriptFlags>(matches, "cannot be used with -i")?;
            refuse_any_of::<RunFlags>(matches, "cannot be used with -i")?;
            return self.initialise(&conninfo).map(|()| Exit::Done);
        }
        refuse_any_of::<InitFlags>(matches, "needs -i")?;
        let plan = self.plan(matches)?;
        let summary = bench::run(&conninfo, &plan)?;
        match (json, summary.aborted && plan.exit_on_abort) {
            (true, _) => print_json(&summary.json())?,
            (false, false) => print(&summary.to_string())?,
            (false, true) => {}
        }
        if summary.left_waiting() > plan.load.clients as u64 {
            progress::note(&format!(
                "warning: the rate was not sustained; about {} transactions were still waiting at the end, \
                 and are in no figure",
                summary.left_waiting()
            ));
        }
        if summary.aborted {
            progress::error("the run was aborted, so its results are incomplete");
        }
        Ok(if summary.aborted { Exit::BenchAborted } else { Exit::Done })
    }

    /// As with libpq, what a connection string says wins over the flags.
    fn conninfo(&self) -> Result<Conninfo> {
        let ConnectionFlags { host, port, username, dbname } = &self.connection;
        let mut flags = Conninfo::default();
        for (keyword, value) in [("host", host), ("port", port), ("user", username)] {
            value.iter().try_for_each(|value| flags.set(keyword, value))?;
        }
        let named = self.database.as_ref().or(dbname.as_ref()).map(|text| Conninfo::parse(text));
        Ok(named.transpose()?.unwrap_or_default().or(flags))
    }

    fn initialise(self, conninfo: &Conninfo) -> Result<()> {
        let init = self.init;
        let partitions = init.partitions.unwrap_or(0);
        if partitions == 0 && init.partition_method.is_some() {
            return Err(bad_input!("--partition-method needs --partitions"));
        }
        let layout = Layout {
            schema: None,
            fillfactor: init.fillfactor,
            unlogged: init.unlogged_tables,
            partitions,
            partition_by_hash: init
                .partition_method
                .is_some_and(|method| method.eq_ignore_ascii_case("hash")),
            tablespace: init.tablespace,
            index_tablespace: init.index_tablespace,
            never_freeze: false,
        };
        let steps = init.init_steps.unwrap_or_default().adjusted(!self.no_vacuum, init.foreign_keys);
        bench::initialise(conninfo, &Tables { scale: self.scale.unwrap_or(1), steps }, &layout)
    }

    fn plan(&self, matches: &ArgMatches) -> Result<BenchPlan<'_>> {
        let (run, driving) = (&self.run, self.scripts.description(Default::default()).driving());
        if driving.max_tries == 0 && driving.latency_limit.is_none() && run.time.is_none() {
            return Err(bad_input!("--max-tries=0 might never end\nhint: add -L or -T"));
        }
        if run.sampling_rate.is_some_and(|rate| !(rate > 0.0 && rate <= 1.0)) {
            return Err(bad_input!("--sampling-rate must be above 0, and at most 1"));
        }
        if run
            .time
            .zip(run.aggregate_interval)
            .is_some_and(|(time, interval)| time.as_secs_f64() % f64::from(interval) != 0.0)
        {
            return Err(bad_input!("-T must be a multiple of --aggregate-interval"));
        }
        let shorthands = [("select_only", "select-only"), ("skip_some_updates", "simple-update")];
        Ok(BenchPlan {
            scripts: self.scripts.scripts(matches, &shorthands, "tpcb-like")?,
            options: Options {
                protocol: run.protocol,
                scale: self.scale.unwrap_or(1),
                variables: &self.scripts.define,
                allow_shell: self.scripts.allow_shell,
                driving,
                preamble: "",
            },
            scale_was_given: self.scale.is_some(),
            load: Load { clients: run.client as usize, threads: run.jobs.min(run.client) as usize },
            extent: run.time.map_or(Extent::Operations(run.transactions.into()), Extent::Time),
            seed: seed(run.random_seed.clone().or(std::env::var("PGBENCH_RANDOM_SEED").ok()))?,
            vacuum: match (self.no_vacuum, run.vacuum_all) {
                (true, _) => Vacuum::None,
                (false, false) => Vacuum::SmallTables,
                (false, true) => Vacuum::All,
            },
            progress: run.progress,
            progress_timestamps: run.progress_timestamp,
            logging: run.log.then(|| Logging {
                prefix: run.log_prefix.clone(),
                sampling_rate: run.sampling_rate,
                aggregate_seconds: run.aggregate_interval.map(u64::from),
            }),
            failures_detailed: run.failures_detailed,
            verbose_errors: run.verbose_errors,
            exit_on_abort: run.exit_on_abort,
        })
    }
}

fn refuse_any_of<Flags: Args>(matches: &ArgMatches, reason: &str) -> Result<()> {
    let flags = Flags::augment_args(clap::Command::new("flags"));
    let is_given =
        |flag: &&clap::Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let given = flags.get_arguments().find(is_given);
    given.map_or(Ok(()), |flag| Err(bad_input!("--{} {reason}", flag.get_long().unwrap_or_default())))
}

fn seed(given: Option<String>) -> Result<u64> {
    let seed = match given.as_deref() {
        None | Some("time") => jiff::Timestamp::now().as_microsecond().unsigned_abs(),
        Some("rand") => rand::random(),
        Some(number) => {
            number.parse().map_err(|_| bad_input!("the random seed must be a number from 0, rand or time"))?
        }
    };
    if given.is_some() {
        progress::note(&format!("setting random seed to {seed}"));
    }
    Ok(seed)
}
