//! Plans and results on every side, after the rounds. On our own servers it works on copies of the data.

use super::inspector::{self, Inspector};
use super::site::Site;
use super::{Trial, Venue, job};
use crate::experiment::Driving;
use crate::host::interrupt;
use crate::script::Action;
use crate::store::{CaseRecord, Examination, StatementRecord};
use anyhow::{Result, bail};
use std::time::Duration;

/// For a side that is known to time out. Its plans are all that is wanted.
const SHORT_LIMIT: Duration = Duration::from_secs(1);

/// One for each side. Trouble becomes a gap in it, since the measurement stands without it.
pub fn of_all_sides(trial: &Trial, record: &CaseRecord, seed: u64) -> Result<Vec<Examination>> {
    let sides = 0..trial.contenders.len();
    let blank = |side: usize| Examination {
        data: sides
            .clone()
            .find(|other| trial.contenders[*other].shares_data_with(&trial.contenders[side]))
            .unwrap_or(side),
        leftovers: trial.contenders[side].own().map(|own| own.leftovers.clone()).unwrap_or_default(),
        ..Examination::default()
    };
    let mut all = Vec::from_iter(sides.clone().map(blank));
    if !trial.experiment.method.plans || !trial.programs.iter().any(|program| inspector::has_plans(program)) {
        return Ok(all);
    }
    let look = |side: usize, analyse: bool| {
        let limit = record.timeout(side).map(|_| SHORT_LIMIT).or(trial.experiment.driving.timeout);
        let (statements, trouble) =
            inspect(trial, side, seed, limit.unwrap_or(Driving::DEFAULT_TIMEOUT), analyse)
                .unwrap_or_else(|trouble| (Vec::new(), Some(trouble)));
        interrupt::check()?;
        let gap = trouble.map(|trouble| super::cause_of(&trouble).lines().take(1).collect::<String>());
        anyhow::Ok((statements, gap.filter(|_| record.timeout(side).is_none())))
    };
    for side in sides.clone() {
        (all[side].statements, all[side].gap) = look(side, false)?;
    }

    // With the same statistics, no sample can be to blame for a plan.
    let plans_differ =
        |side: usize| all[side].data != 0 && any_pair(&all[0], &all[side], |a, b| a.plan != b.plan);
    let results_differ = |side: usize| {
        any_pair(&all[0], &all[side], |a, b| a.paired_results(b).any(|(_, a, b)| !a.matches(&b)))
    };
    let doubtful = Vec::from_iter(sides.clone().filter(|side| plans_differ(*side) || results_differ(*side)));
    let analyse = sides.clone().any(plans_differ);
    for side in doubtful.first().map(|_| 0).into_iter().chain(doubtful) {
        all[side].analysed = analyse && trial.contenders[side].own().is_some();
        all[side].again = Some(look(side, all[side].analysed)?.0);
    }
    Ok(all)
}

fn any_pair(
    baseline: &Examination,
    side: &Examination,
    test: fn(&StatementRecord, &StatementRecord) -> bool,
) -> bool {
    baseline.statements.iter().any(|own| own.among(&side.statements).is_some_and(|other| test(own, other)))
}

fn inspect(
    trial: &Trial,
    side: usize,
    seed: u64,
    limit: Duration,
    analyse: bool,
) -> Result<(Vec<StatementRecord>, Option<anyhow::Error>)> {
    let (program, repeats) = (&trial.programs[side], trial.workload.job.is_none());
    if program.commands().flatten().any(|command| matches!(command.action, Action::Shell(_))) {
        bail!("the script runs programs, whose effects could not be undone");
    }
    if let Venue::Existing { guest, .. } = &trial.contenders[side].venue {
        // The rounds may have changed the scratch schemas, and unequally.
        trial.prepare_data(&[side])?;
        return Ok(Inspector::new(program, guest.sample_session()?, true, limit)?.inspect(seed, repeats));
    }
    let mut sites = Site::start_all(trial, &[side], Ok)?;
    job::prepare(&mut sites[0], seed)?;
    if analyse {
        sites[0].observe(|tenure| tenure.analyse())?;
    }
    let inspected =
        Inspector::new(program, sites[0].target()?.connect()?, false, limit)?.inspect(seed, repeats);
    sites[0].explained(Ok(()))?;
    Site::stop_all(sites).map(|()| inspected)
}
