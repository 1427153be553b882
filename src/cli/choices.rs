//! The flags that all measuring commands share. For `run`, they replace what the file says.

use crate::bad_input;
use crate::experiment::description::{Description, List, Sweep, Written};
use crate::experiment::values::{
    Count, Layouts, Percentage, PlacementOrAuto, Rounds, Scale, ScheduleOrAuto, Time,
};
use crate::experiment::{Driver, Setting};
use anyhow::Result;
use std::str::FromStr;

#[derive(clap::Args, Default)]
pub struct Choices {
    /// Numbers of clients, or percentages of the CPUs, each a case of its own [default: 1]
    #[arg(
        short,
        long = "client",
        alias = "clients",
        value_name = "N,...",
        value_delimiter = ',',
        help_heading = "Workload"
    )]
    clients: Vec<Written<Count>>,
    /// Driver threads: one value, or one for each of -c [default: one for each client, up to half the CPUs]
    #[arg(
        short,
        long = "jobs",
        alias = "threads",
        value_name = "N,...",
        value_delimiter = ',',
        help_heading = "Workload"
    )]
    jobs: Vec<Written<Count>>,
    /// A setting's values, each a case of its own. Quote one that has a comma: 'a, b'. Sweeps of several settings multiply
    #[arg(long, value_name = "NAME=A,B,...", help_heading = "Workload")]
    sweep: Vec<Setting>,
    /// Run the workloads back to back on the same data
    #[arg(long, help_heading = "Workload")]
    sequence: bool,

    #[command(flatten)]
    insert_benchmark: super::insert_benchmark::InsertSizes,

    /// Load pgbench's tables, with 100,000 accounts for each unit, or size a suite; several scales are a sweep [default: 10 for built-in scripts]
    #[arg(short, long, value_name = "N,...", value_delimiter = ',', action = clap::ArgAction::Set, help_heading = "Servers and data")]
    scale: Vec<Written<Scale>>,
    /// A setting for every side. An amount of memory may be a percentage of the machine's
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Servers and data")]
    set: Vec<Setting>,
    /// Leave out the settings that a side's version does not know
    #[arg(long, help_heading = "Servers and data")]
    skip_unknown_settings: bool,
    /// Load the data afresh, and do not keep it for later runs
    #[arg(long, help_heading = "Servers and data")]
    no_keep: bool,
    /// Add a baseline: the commit where the first side left BRANCH, without its changes and patches [default: master, main or a stable branch]
    #[arg(long, value_name = "BRANCH", num_args = 0..=1, require_equals = true, help_heading = "Servers and data")]
    pub merge_base: Option<Option<String>>,
    /// With --in-place, let the scripts change the database's tables, and vacuum and analyse them first
    #[arg(long, help_heading = "Servers and data")]
    pub allow_writes: bool,
    /// Let the servers that pgversus starts connect to others, as dblink and foreign tables do
    #[arg(long, help_heading = "Servers and data")]
    pub allow_network: bool,

    /// Time for each case, so ten queries get ten times this [default: 60s, or what six rounds need; 4s for each query]
    #[arg(long, value_name = "TIME", help_heading = "Method")]
    budget: Option<Written<Time>>,
    /// Stop once the interval is this narrow on either side; 0 spends the whole budget [default: 1%; for queries, half the margin]
    #[arg(long, value_name = "PERCENT", help_heading = "Method")]
    precision: Option<Written<Percentage>>,
    /// What counts as no difference [default: 2%; for queries, 10%]
    #[arg(long, value_name = "PERCENT", help_heading = "Method")]
    margin: Option<Written<Percentage>>,
    /// Exit with 1 if a case is surely slower by more than this or returns other rows, and with 3 if that cannot be told
    #[arg(long, value_name = "PERCENT", help_heading = "Method")]
    fail_if_slower: Option<Written<Percentage>>,
    /// Measure each side for this long in each round, unsliced: one value, or one for each of -c
    #[arg(short = 'T', long, value_name = "SECS,...", value_delimiter = ',', action = clap::ArgAction::Set, help_heading = "Method")]
    time: Vec<Written<Time>>,
    /// Run exactly this many rounds
    #[arg(long, value_name = "N", help_heading = "Method")]
    rounds: Option<Written<Rounds>>,
    /// Link each source build in this many shuffled orders, so that the interval covers the layout of code
    #[arg(long, value_name = "N", help_heading = "Method")]
    layouts: Option<Written<Layouts>>,
    /// sliced (clients take turns), suspended (whole servers take turns), whole (one server at a time) or auto [default: auto]
    #[arg(long, help_heading = "Method")]
    schedule: Option<Written<ScheduleOrAuto>>,
    /// CPUs to use: a list (0-3), SERVERS/DRIVER (0-2/3), all (pin nothing) or auto [default: auto]
    #[arg(long, help_heading = "Method")]
    cpus: Option<Written<PlacementOrAuto>>,
    /// What makes the load: pgbench is a cross-check, and far less precise [default: pgversus]
    #[arg(long, value_enum, help_heading = "Method")]
    driver: Option<Driver>,
    /// Repeat a run's random draws and orders
    #[arg(long, alias = "seed", value_name = "N", help_heading = "Method")]
    random_seed: Option<Written<u64>>,

    /// After measuring, sample the servers with perf, and name the functions that moved
    #[arg(long, help_heading = "Evidence")]
    profile: bool,
    /// Do not sample wait events and resources while measuring
    #[arg(long, help_heading = "Evidence")]
    no_sampling: bool,
    /// Do not compare plans and results, which runs each statement once more
    #[arg(long, help_heading = "Evidence")]
    no_plans: bool,
    /// Store the parameters and rows that differ between sides, and show them in every report [default: only on the terminal]
    #[arg(long, conflicts_with = "no_plans", help_heading = "Evidence")]
    keep_rows: bool,

    #[command(flatten)]
    pub spread: super::spread::Spread,

    /// Print the experiment as the file that `run` takes, and stop
    #[arg(long, conflicts_with_all = ["dry_run", "json"], help_heading = "Output")]
    pub print_experiment: bool,
    /// Check the input, show the cases with the time and disk that they need, and stop
    #[arg(long, help_heading = "Output")]
    pub dry_run: bool,
}

/// Puts what was given in the common place, and takes the workloads' own out of its way.
fn replace<'a, T: 'a>(
    common: &mut Option<T>,
    given: Option<T>,
    own: impl Iterator<Item = &'a mut Option<T>>,
) {
    if given.is_some() {
        *common = given;
        own.for_each(|own| *own = None);
    }
}

/// What a flag gave, with what `--sweep` gave under the flag's name.
fn with_swept<T: Clone + FromStr<Err = String>>(
    given: &[Written<T>],
    name: &str,
    sweeps: &[Setting],
) -> Result<Option<List<Written<T>>>> {
    let swept = sweeps
        .iter()
        .filter(|sweep| sweep.name == name)
        .flat_map(|sweep| Setting::split_values(&sweep.value));
    let swept = swept.map(|text| text.parse().map_err(|cure| bad_input!("--sweep {name}: {cure}")));
    Ok(List::of(given.iter().cloned().map(Ok).chain(swept).collect::<Result<Vec<_>>>()?))
}

impl Choices {
    pub fn apply(&self, description: &mut Description) -> Result<()> {
        let (clients, threads) = (
            with_swept(&self.clients, "clients", &self.sweep)?,
            with_swept(&self.jobs, "threads", &self.sweep)?,
        );
        let scale = with_swept(&self.scale, "scale", &self.sweep)?;
        let axes =
            [("clients", clients.is_some()), ("threads", threads.is_some()), ("scale", scale.is_some())];
        let mut swept = Sweep::new();
        for Setting { name, value } in
            self.sweep.iter().filter(|sweep| axes.iter().all(|(axis, _)| *axis != sweep.name))
        {
            swept
                .entry(name.clone())
                .or_insert(List(Vec::new()))
                .0
                .extend(Setting::split_values(value).into_iter().map(Into::into));
            description.places.retain(|path, _| !path.ends_with(&format!("sweep.{name}")));
        }

        self.insert_benchmark.apply(description);
        let workloads = description.workloads.as_deref_mut().unwrap_or_default();
        for sweep in workloads.iter_mut().map(|own| &mut own.sweep).chain([&mut description.sweep]).flatten()
        {
            let is_given = |name: &str| swept.contains_key(name) || axes.contains(&(name, true));
            sweep.retain(|name, _| !is_given(&name.to_ascii_lowercase()));
        }
        swept.append(&mut description.sweep.take().unwrap_or_default());
        description.sweep = Some(swept).filter(|swept| !swept.is_empty());
        let method = description.method.get_or_insert_default();
        replace(&mut description.clients, clients, workloads.iter_mut().map(|own| &mut own.clients));
        replace(&mut description.threads, threads, workloads.iter_mut().map(|own| &mut own.threads));
        replace(&mut description.scale, scale, workloads.iter_mut().map(|own| &mut own.scale));
        replace(&mut method.time, List::of(self.time.clone()), workloads.iter_mut().map(|own| &mut own.time));
        replace(
            &mut description.sequence,
            self.sequence.then_some(true),
            workloads.iter_mut().map(|own| &mut own.sequence),
        );
        description.skip_unknown_settings =
            self.skip_unknown_settings.then_some(true).or(description.skip_unknown_settings);
        for Setting { name, value } in &self.set {
            // As a side or a configuration file would have it.
            let quoted = value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
            let value = quoted.filter(|inside| !inside.contains('\'')).unwrap_or(value);
            description.settings.get_or_insert_default().insert(name.clone(), value.to_owned().into());
            description.places.remove(&format!("settings.{name}"));
        }
        // A file's rounds would leave a budget nothing to decide.
        method.rounds = self.rounds.clone().or(method.rounds.take().filter(|_| self.budget.is_none()));
        method.budget = self.budget.clone().or(method.budget.take());
        method.precision = self.precision.clone().or(method.precision.take());
        method.margin = self.margin.clone().or(method.margin.take());
        method.fail_if_slower = self.fail_if_slower.clone().or(method.fail_if_slower.take());
        method.layouts = self.layouts.clone().or(method.layouts.take());
        description.no_keep = self.no_keep.then_some(true).or(description.no_keep);
        method.schedule = self.schedule.clone().or(method.schedule.take());
        method.cpus = self.cpus.clone().or(method.cpus.take());
        method.driver = self.driver.or(method.driver);
        method.random_seed = self.random_seed.clone().or(method.random_seed.take());
        method.profile = self.profile.then_some(true).or(method.profile);
        method.sampling = self.no_sampling.then_some(false).or(method.sampling);
        method.keep_rows = self.keep_rows.then_some(true).or(method.keep_rows);
        method.plans = self.no_plans.then_some(false).or(method.plans);
        Ok(())
    }
}
