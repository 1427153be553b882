//! `pgversus catalog`: what DDL costs the system catalogs, or how bloated a live database's are.

use super::choices::Choices;
use super::command::{Exit, open_home, print};
use super::measure;
use super::outputs::Outputs;
use crate::analysis::Analysis;
use crate::experiment::description::{Description, List, SideEntry, WorkloadTable, Written};
use crate::experiment::values::{Rows, RowsPerPage, Time};
use crate::experiment::{Files, Side};
use crate::run::live::{self, Timing};
use crate::store::{Run, Store, Unstored};
use crate::{bad_input, progress, report};
use anyhow::Result;

const EXAMPLES: &str = "\
Examples:
  pgversus catalog 17 --ddl login.sql --times 1000,60000     what the DDL adds, on a scratch server
  pgversus catalog postgres://monitor@db/app                 how bloated they are now; it only reads
  pgversus catalog postgres://monitor@db/app --every 60s --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct CatalogArguments {
    /// With --ddl, a side that pgversus starts. Without, a postgres:// URI
    #[arg(value_name = "SIDE|URI")]
    side: String,

    /// SQL to run, in pgbench's language
    #[arg(long, value_name = "FILE", help_heading = "What DDL costs")]
    ddl: Vec<String>,
    /// Numbers of runs to project to [default: 1000,10000,100000]
    #[arg(
        long,
        value_name = "N,...",
        value_delimiter = ',',
        requires = "ddl",
        help_heading = "What DDL costs"
    )]
    times: Vec<Written<Rows>>,
    /// Project with this for every catalog, in place of what is measured
    #[arg(long, value_name = "N", requires = "ddl", help_heading = "What DDL costs")]
    rows_per_page: Option<Written<RowsPerPage>>,
    /// A file that psql runs first, for what the DDL needs
    #[arg(long, value_name = "FILE", requires = "ddl", help_heading = "What DDL costs")]
    setup: Vec<String>,
    /// Print the experiment as the file that `run` takes, and stop
    #[arg(long, requires = "ddl", conflicts_with = "json", help_heading = "What DDL costs")]
    print_experiment: bool,

    /// Keep watching until Ctrl-C, and store the series. With --json, each survey is one line
    #[arg(long, value_name = "TIME", conflicts_with = "ddl", help_heading = "A live database")]
    every: Option<Written<Time>>,
    /// Stop watching after this long
    #[arg(short = 'T', long, value_name = "TIME", requires = "every", help_heading = "A live database")]
    time: Option<Written<Time>>,

    #[command(flatten)]
    outputs: Outputs,
}

impl CatalogArguments {
    pub(super) fn execute(self, json: bool) -> Result<Exit> {
        if self.ddl.is_empty() {
            return self.survey(json);
        }
        let workload = |name| WorkloadTable { ddl: Some(name), ..WorkloadTable::default() };
        let description = Description {
            sides: List::of([SideEntry::Argument(self.side)]),
            setup: List::of(self.setup),
            times: List::of(self.times),
            rows_per_page: self.rows_per_page,
            workloads: Some(self.ddl.into_iter().map(workload).collect()),
            ..Description::default()
        };
        let (experiment, mut choices) =
            (description.resolve(Files::default(), true, false)?, Choices::default());
        choices.print_experiment = self.print_experiment;
        measure::execute(experiment, None, &description, &choices, &self.outputs, json)
    }

    fn survey(self, json: bool) -> Result<Exit> {
        let side = Side::parse(&self.side, &mut Files::default())?;
        if side.server().is_none() {
            return Err(bad_input!(
                "a server that pgversus starts has no bloat to report\nhint: add --ddl FILE, or name a live database as postgres://host/name"
            ));
        }
        if !side.settings.values.is_empty() || !side.setup.is_empty() {
            return Err(bad_input!("a survey only reads, so it takes no settings or setup"));
        }
        let timing =
            Timing { every: self.every.map(|it| it.value.0), length: self.time.map(|it| it.value.0) };
        self.outputs.check(json, &[])?;
        let is_watching = timing.every.is_some();
        let mut store = if is_watching { Store::open_to_write(&open_home()?)? } else { Store::in_memory()? };
        let show = |run: &Run| match (&run.watch, json) {
            (Some(_), true) if is_watching => print(&format!("{}\n", report::json::run(&Analysis::of(run)?))),
            (Some(watch), false) if is_watching => {
                progress::note(&report::live::sentence(watch));
                Ok(())
            }
            _ => Ok(()),
        };
        let recorded = live::execute(side, &timing, &mut store, show)?;
        let run = store.run(&recorded.id)?;
        // One survey is not kept, so it has no id to be asked for.
        let mut run = if is_watching { run } else { Run { id: String::new(), ..run } };
        let exit = if is_watching && json {
            self.outputs.write(&Analysis::of(&run)?).map(|()| Exit::Done)
        } else {
            self.outputs.show(&store, &mut run, &mut Unstored::default(), json)
        };
        recorded.cut_off_by.map_or(exit, Err)
    }
}
