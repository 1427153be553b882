//! Plans and results on every side, after the rounds. On our own servers it works on copies of the data.

use super::inspector::{self, Inspector};
use super::site::Site;
use super::{Trial, Venue, job};
use crate::experiment::Driving;
use crate::host::interrupt;
use crate::script::Action;
use crate::store::{CaseRecord, Examination, StatementRecord};
use anyhow::{Result, bail};
use std::collections::BTreeSet;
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
    let look = |side: usize, extras: &Extras| {
        let limit = record.timeout(side).map(|_| SHORT_LIMIT).or(trial.experiment.driving.timeout);
        let (statements, trouble) =
            inspect(trial, side, seed, limit.unwrap_or(Driving::DEFAULT_TIMEOUT), extras)
                .unwrap_or_else(|trouble| (Vec::new(), Some(trouble)));
        interrupt::check()?;
        let gap = trouble.map(|trouble| super::cause_of(&trouble).lines().take(1).collect::<String>());
        anyhow::Ok((statements, gap.filter(|_| record.timeout(side).is_none())))
    };
    for side in sides.clone() {
        (all[side].statements, all[side].gap) = look(side, &Extras::default())?;
    }

    let (mut extras, mut doubtful) = (Extras::default(), BTreeSet::new());
    for (side, examination) in all.iter().enumerate() {
        let pairs =
            all[0].statements.iter().filter_map(|own| Some((own, own.among(&examination.statements)?)));
        // With the same data, neither a sample nor the setup's draws can be to blame.
        let has_own_data = examination.data != 0;
        for (baseline, own) in pairs {
            let plans_differ = has_own_data && baseline.plan != own.plan;
            let results_differ = baseline.paired_results(own).any(|(a, b)| !a.matches(&b));
            extras.analyse |= plans_differ;
            extras.doubted.extend(
                (results_differ && has_own_data && trial.experiment.has_random_setup(side))
                    .then_some(own.command),
            );
            doubtful.extend([0, side].into_iter().filter(|_| plans_differ || results_differ));
        }
    }
    for side in doubtful {
        all[side].analysed = extras.analyse && trial.contenders[side].own().is_some();
        all[side].again = Some(look(side, &extras)?.0);
    }
    Ok(all)
}

/// What the second look does beyond the first.
#[derive(Default)]
struct Extras {
    analyse: bool,
    /// The commands whose tables are to be summed.
    doubted: Vec<usize>,
}

fn inspect(
    trial: &Trial,
    side: usize,
    seed: u64,
    limit: Duration,
    extras: &Extras,
) -> Result<(Vec<StatementRecord>, Option<anyhow::Error>)> {
    let program = &trial.programs[side];
    if program.commands().flatten().any(|command| matches!(command.action, Action::Shell(_))) {
        bail!("the script runs programs, whose effects could not be undone");
    }
    let through = |session, is_guest| {
        let mut inspector = Inspector::new(program, session, is_guest, limit)?;
        inspector.doubted.clone_from(&extras.doubted);
        anyhow::Ok(inspector.inspect(seed, trial.workload.job.is_none()))
    };
    if let Venue::Existing { guest, .. } = &trial.contenders[side].venue {
        // The rounds may have changed the scratch schemas, and unequally.
        trial.prepare_data(&[side])?;
        return through(guest.sample_session()?, true);
    }
    let mut sites = Site::start_all(trial, &[side], Ok)?;
    job::prepare(&mut sites[0], seed)?;
    if extras.analyse {
        sites[0].observe(|tenure| tenure.analyse())?;
    }
    let inspected = through(sites[0].target()?.connect()?, false);
    let inspected = sites[0].explained(inspected)?;
    Site::stop_all(sites).map(|()| inspected)
}
