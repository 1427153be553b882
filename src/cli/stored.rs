//! The commands that start from stored runs: `list`, `report`, `resume` and `merge`.

use super::command::{Exit, open_home, print, print_json};
use super::outputs::{Outputs, write_tuned_file};
use crate::analysis::Analysis;
use crate::experiment::description::{MethodTable, Written};
use crate::experiment::values::{Percentage, Rounds, Time};
use crate::host::lock::MachineLock;
use crate::report::runs;
use crate::store::{Export, Listing, Run, Store, Unstored};
use crate::{bad_input, run};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// That a list judges. Each has to be read whole for that.
const MOST_RUNS: usize = 100;

#[derive(clap::Args)]
pub struct Report {
    /// A run's id, or `last`
    #[arg(default_value = "last")]
    run: String,
    #[command(flatten)]
    judging: Judging,
}

#[derive(clap::Args)]
pub struct Resume {
    /// A run's id, or `last`
    #[arg(default_value = "last")]
    run: String,
    /// Measure on until every interval is this narrow on either side
    #[arg(long, value_name = "PERCENT")]
    precision: Option<Written<Percentage>>,
    /// Give each case that is not yet precise this much more time [default: what --precision needs, up to 1h]
    #[arg(long, value_name = "TIME")]
    budget: Option<Written<Time>>,
    /// Measure on until every case has this many rounds
    #[arg(long, value_name = "N", conflicts_with_all = ["precision", "budget"])]
    rounds: Option<Written<Rounds>>,
    /// Give up if another run is measuring on this machine
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    judging: Judging,
}

#[derive(clap::Args)]
pub struct Merge {
    /// Files from --export, or the ids of shards that ran here
    #[arg(required = true, value_name = "SHARE")]
    shares: Vec<PathBuf>,
    #[command(flatten)]
    judging: Judging,
}

#[derive(clap::Args)]
struct Judging {
    /// Judge by this gate in place of the run's own. Only `resume` can run the rounds that confirm a slowdown
    #[arg(long, value_name = "PERCENT")]
    fail_if_slower: Option<Written<Percentage>>,
    #[command(flatten)]
    outputs: Outputs,
}

impl Judging {
    fn read(&self, store: &Store, id: &str) -> Result<Run> {
        let run = store.run(id)?;
        let experiment = &run.header.experiment;
        if self.fail_if_slower.is_some()
            && (experiment.sides.len() < 2 || experiment.shard.is_some_and(|it| it.count > 1))
        {
            return Err(bad_input!(
                "--fail-if-slower needs a whole run with two sides or more\nhint: shards are judged by `merge`"
            ));
        }
        Ok(run)
    }

    fn show(&self, store: &Store, id: &str, unstored: &mut Unstored, json: bool) -> Result<Exit> {
        let mut run = self.read(store, id)?;
        let method = &mut run.header.experiment.method;
        method.fail_if_slower =
            self.fail_if_slower.as_ref().map(|written| written.value.0).or(method.fail_if_slower);
        self.outputs.show(store, &mut run, unstored, json)
    }
}

impl Report {
    pub(super) fn execute(self, json: bool) -> Result<Exit> {
        self.judging.outputs.check_names(json, &[])?;
        // There is no long work to save, so the others are written all the same.
        let writable = self.judging.outputs.check_writable();
        let exit = self.judging.show(&Store::open(&open_home()?)?, &self.run, &mut Unstored::default(), json);
        writable.and(exit)
    }
}

impl Resume {
    pub(super) fn execute(self, json: bool) -> Result<Exit> {
        self.judging.outputs.check(json, &[])?;
        let (home, here) = (open_home()?, std::env::current_dir()?);
        let mut store = Store::open_to_write(&home)?;
        let id = store.id_of(&self.run)?;
        // It may be the very run that we wait for, so it is read afterwards.
        let _turn = MachineLock::take(!self.no_wait)?;
        let (precision, budget, rounds, fail_if_slower) =
            (self.precision, self.budget, self.rounds, self.judging.fail_if_slower.clone());
        let wishes = MethodTable { precision, budget, rounds, fail_if_slower, ..MethodTable::default() };
        let mut recorded = run::resume::execute(self.judging.read(&store, &id)?, wishes, &home, &mut store)?;
        std::env::set_current_dir(here)?;
        let exit = self.judging.show(&store, &id, &mut recorded.unstored, json);
        write_tuned_file(&store.run(&id)?)?;
        recorded.cut_off_by.map_or(exit, Err)
    }
}

impl Merge {
    pub(super) fn execute(self, json: bool) -> Result<Exit> {
        self.judging.outputs.check(json, &[])?;
        let (mut store, folder) = (Store::open_to_write(&open_home()?)?, tempfile::tempdir()?);
        let open = |name: &PathBuf| match name
            .to_str()
            .filter(|id| !Path::new(id).exists() && store.id_of(id).is_ok())
        {
            Some(id) => {
                store.export(id, &folder.path().join(id)).and_then(|()| Export::open(&folder.path().join(id)))
            }
            None => Export::open(name),
        };
        let exports = self.shares.iter().map(open).collect::<Result<Vec<_>>>()?;
        let id = store.merge(&exports, true)?;
        self.judging.show(&store, &id, &mut Unstored::default(), json)
    }
}

/// With `like`, the ratios of the runs that repeat its experiment.
pub fn list(like: Option<&str>, json: bool) -> Result<()> {
    let store = Store::open(&open_home()?)?;
    let all = store.list()?;
    let Some(like) = like else {
        let outcome = |(place, listed): (usize, &Listing)| {
            if place + MOST_RUNS < all.len() {
                return runs::state(listed);
            }
            let run = store.run(&listed.id).ok();
            runs::outcome(run.as_ref().and_then(|run| Analysis::of(run).ok()).as_ref())
        };
        return match json {
            true => print_json(&runs::list_json(&all)),
            false => print(&runs::list(&all, all.iter().enumerate().map(outcome).collect())),
        };
    };
    let experiment = store.run(like)?.header.experiment;
    let (fingerprint, mut points) = (experiment.fingerprint()?, Vec::new());
    let repeats = all.iter().filter(|run| {
        run.experiment.shard.is_none() && run.experiment.fingerprint().is_ok_and(|it| it == fingerprint)
    });
    for run in Vec::from_iter(repeats.rev().take(MOST_RUNS)).into_iter().rev() {
        points.extend(runs::points(&Analysis::of(&store.run(&run.id)?)?));
    }
    if json {
        print_json(&runs::history_json(points))
    } else {
        print(&runs::history(points, &experiment.sides))
    }
}
