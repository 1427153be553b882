//! What the measuring commands do with their experiment: print it, forecast it, or run it.

use super::choices::Choices;
use super::command::{Exit, open_home, print, print_json};
use super::outputs::{Outputs, write_tuned_file};
use crate::error::BadInput;
use crate::experiment::Experiment;
use crate::experiment::description::Description;
use crate::host::disk;
use crate::host::home::Home;
use crate::host::lock::MachineLock;
use crate::report::dry_run::DryRun;
use crate::run::{self, forecast};
use crate::store::Store;
use crate::{bad_input, progress, words};
use anyhow::Result;

#[derive(Clone, Copy)]
pub(super) struct SearchCommand<'a> {
    pub name: &'static str,
    /// Adds what the command's own flags say.
    pub prepare: &'a dyn Fn(Experiment) -> Result<Experiment>,
    /// None if the search is part of the stored run.
    pub search: Option<Searching>,
}

/// Turns an experiment into the one that confirms its answer.
type Searching = fn(&Experiment, u64, &Home) -> Result<Experiment>;

impl SearchCommand<'_> {
    pub(super) fn of(name: &'static str, search: Searching) -> Option<Self> {
        Some(SearchCommand { name, prepare: &Ok, search: Some(search) })
    }
}

pub(super) fn execute(
    experiment: Experiment,
    search: Option<SearchCommand>,
    description: &Description,
    choices: &Choices,
    outputs: &Outputs,
    json: bool,
) -> Result<Exit> {
    let experiment = Experiment { allow_network: choices.allow_network, ..experiment };
    let experiment = match &choices.merge_base {
        Some(_) if search.is_some() => return Err(bad_input!("a search does not take --merge-base")),
        Some(branch) => run::baseline::add(&experiment, branch.as_deref(), &open_home()?)?,
        None => experiment,
    };
    let experiment = match search {
        Some(it) => run::search::check(&experiment, it.name).and_then(|()| (it.prepare)(experiment))?,
        None => experiment,
    };
    experiment.require_a_rival_for_the_gate()?;
    choices.spread.check(&experiment, search.is_some())?;
    run::check_scripts(&experiment)?;
    if choices.print_experiment {
        let file = experiment.file.as_deref().unwrap_or_default();
        experiment.what_its_file_lacks().iter().for_each(|note| progress::note(note));
        return print(file).map(|()| Exit::Done);
    }
    outputs.check(json, &experiment.files_named)?;
    let home = open_home()?;
    if choices.dry_run {
        search.inspect(|_| {
            progress::note(
                "This is for comparing the sides given. How long the search takes depends on what it finds.",
            )
        });
        let plan = dry_run(&experiment, description, &home)?;
        if plan.obstacle.is_none() {
            run::try_on_builds_at_hand(&experiment, &home)?;
        }
        return if json { print_json(&plan.json()) } else { print(&plan.text()) }.map(|()| Exit::Done);
    }
    // A drawn seed has 32 bits, so that any JSON reader keeps it exact.
    let seed = description.seed().unwrap_or_else(|| rand::random::<u32>().into());
    if choices.spread.slurm.is_some() {
        return choices.spread.on_slurm(&experiment, seed, &home, outputs, json);
    }
    let experiment = Experiment { shard: choices.spread.shard, ..experiment };
    if let (cases @ 2.., None, None) = (experiment.cases().count(), experiment.shard, search) {
        let times = experiment.cases().map(|case| forecast::time_of(&experiment, case));
        let time = times.chain([forecast::time_to_load(&experiment)]).sum();
        let method = &experiment.method;
        let each =
            method.budget.filter(|_| method.rounds.is_none() && experiment.insert_benchmark().is_none());
        let each =
            each.map(|budget| format!(", since the budget of {} is for each of them", words::span(budget)));
        progress::note(&format!(
            "{cases} cases, which may take about {}{}",
            words::span(time),
            each.unwrap_or_default()
        ));
    }
    let (mut store, _turn) = (Store::open_to_write(&home)?, MachineLock::take(!choices.spread.no_wait)?);
    let experiment = match search.and_then(|command| command.search) {
        Some(search) => search(&experiment, seed, &home)?,
        None => experiment,
    };
    let mut recorded = run::execute(experiment, seed, &home, &mut store)?;
    let exit = store.run(&recorded.id).and_then(|mut run| {
        let exit = outputs.show(&store, &mut run, &mut recorded.unstored, json);
        write_tuned_file(&run).and(exit)
    });
    recorded.cut_off_by.map_or(exit, Err)
}

fn dry_run<'a>(experiment: &'a Experiment, description: &Description, home: &Home) -> Result<DryRun<'a>> {
    let disk = |room: forecast::DiskNeed| Ok((room.folder.clone(), room.bytes, disk::free(&room.folder)?));
    Ok(DryRun {
        experiment,
        shares_of_cpus: description.shares_of_cpus(),
        times: experiment.cases().map(|case| forecast::time_of(experiment, case)).collect(),
        loading: forecast::time_to_load(experiment),
        disks: forecast::room(experiment, forecast::database_bytes(experiment)[1], home)?
            .into_iter()
            .map(disk)
            .collect::<Result<_>>()?,
        obstacle: match run::require_resources(experiment, home) {
            Err(error) => Some(error.downcast::<BadInput>()?.0),
            Ok(()) => None,
        },
    })
}
