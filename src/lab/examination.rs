//! Plans and results on every side, after the rounds. Cases that shared their servers share them here too.

use super::inspector::{self, Disputes, Inspection, Inspector};
use super::site::Site;
use super::tenure::Tenure;
use super::{Trial, Venue, insert_benchmark, job};
use crate::experiment::Driving;
use crate::host::interrupt;
use crate::observe::statement::Choice;
use crate::script::Action;
use crate::store::{CaseRecord, Examination};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::time::Duration;

/// For a side that is known to time out. Its plans are all that is wanted.
const SHORT_LIMIT: Duration = Duration::from_secs(1);

/// Of each statement. One that shows a wrong result is enough.
const MOST_DRAWS_WITHOUT_TIES: usize = 3;

#[derive(Default)]
struct SecondLook {
    sides: BTreeSet<usize>,
    analyse: bool,
    disputes: Disputes,
}

/// Gives each of the cases, which have ended, an examination for each side. They must be able to run on one server.
/// Trouble becomes a gap, since the measurement stands without it.
pub fn add(cases: &mut [(&Trial, &mut CaseRecord)], seed: u64) -> Result<()> {
    let mut open = Vec::new();
    for (trial, record) in cases {
        if trial.workload.step.is_some() {
            record.examinations = insert_benchmark::examinations(trial, record);
            continue;
        }
        record.examinations = (0..trial.contenders.len()).map(|side| blank(trial, side)).collect();
        if trial.experiment.method.plans && trial.programs.iter().any(|program| inspector::has_work(program))
        {
            open.push((*trial, &mut **record));
        }
    }
    let sides = 0..open.first().map_or(0, |(trial, _)| trial.contenders.len());
    for side in sides.clone() {
        let mut visit = Visit { side, seed, analyse: false, site: None };
        for (trial, record) in &mut open {
            let Inspection { statements, bypassed, trouble } =
                visit.look(trial, record, &Disputes::default())?;
            let examination = &mut record.examinations[side];
            (examination.statements, examination.bypassed) = (statements, bypassed);
            examination.gap = trouble.map(gap);
        }
        visit.end();
    }
    let looks = Vec::from_iter(open.iter().map(|(trial, record)| second_look(trial, &record.examinations)));
    for side in sides {
        let analyse = looks.iter().any(|look| look.analyse && look.sides.contains(&side));
        let mut visit = Visit { side, seed, analyse, site: None };
        for ((trial, record), look) in open.iter_mut().zip(&looks).filter(|(_, it)| it.sides.contains(&side))
        {
            let Inspection { statements, trouble, .. } = visit.look(trial, record, &look.disputes)?;
            let examination = &mut record.examinations[side];
            examination.analysed = visit.analyse && trial.contenders[side].own().is_some();
            examination.again = Some(statements);
            examination.gap = examination.gap.take().or(trouble.map(gap));
        }
        visit.end();
    }
    Ok(interrupt::check()?)
}

fn gap(trouble: anyhow::Error) -> String {
    super::cause_of(&trouble).lines().take(1).collect()
}

fn blank(trial: &Trial, side: usize) -> Examination {
    let own = &trial.contenders[side];
    Examination {
        data: trial.contenders.iter().position(|other| other.shares_data_with(own)).unwrap_or(side),
        leftovers: own.own().map(|own| own.leftovers.clone()).unwrap_or_default(),
        ..Examination::default()
    }
}

fn second_look(trial: &Trial, all: &[Examination]) -> SecondLook {
    let mut look = SecondLook::default();
    for (side, examination) in all.iter().enumerate() {
        let pairs =
            all[0].statements.iter().filter_map(|own| Some((own, own.among(&examination.statements)?)));
        // With the same data, neither a sample nor the setup's draws can be to blame.
        let has_own_data = examination.data != 0;
        for (baseline, own) in pairs {
            let plans_differ = has_own_data && baseline.plan != own.plan;
            let results_differ = baseline.paired_results(own).any(|(a, b)| !a.matches(&b));
            let disputed = Vec::from_iter(baseline.disputed(own).take(MOST_DRAWS_WITHOUT_TIES));
            look.analyse |= plans_differ;
            look.sides.extend([0, side].into_iter().filter(|_| plans_differ || !disputed.is_empty()));
            look.disputes.inputs.extend(
                (!disputed.is_empty() && has_own_data && trial.experiment.has_random_setup(side))
                    .then_some(own.command),
            );
            if !results_differ || baseline.choice.max(own.choice) != Choice::None {
                look.disputes.draws.extend(disputed.into_iter().map(|values| (own.command, values)));
            }
        }
    }
    look
}

/// One side's server, started when it is first needed and again if it dies.
struct Visit<'a> {
    side: usize,
    seed: u64,
    analyse: bool,
    site: Option<Site<'a>>,
}

impl<'a> Visit<'a> {
    fn look(&mut self, trial: &'a Trial<'a>, record: &CaseRecord, disputes: &Disputes) -> Result<Inspection> {
        let dropout = record.dropout(self.side);
        if dropout.is_some_and(|dropout| dropout.failed) {
            return Ok(Inspection::default());
        }
        let limit = dropout.map(|_| SHORT_LIMIT).or(trial.experiment.driving.timeout);
        let inspection = self
            .inspect(trial, limit.unwrap_or(Driving::DEFAULT_TIMEOUT), disputes)
            .unwrap_or_else(|trouble| Inspection { trouble: Some(trouble), ..Inspection::default() });
        interrupt::check()?;
        Ok(Inspection { trouble: inspection.trouble.filter(|_| dropout.is_none()), ..inspection })
    }

    fn inspect(&mut self, trial: &'a Trial<'a>, limit: Duration, disputes: &Disputes) -> Result<Inspection> {
        let (side, seed) = (self.side, self.seed);
        if trial.programs[side].commands().flatten().any(|command| matches!(command.action, Action::Shell(_)))
        {
            bail!("the script runs programs, whose effects could not be undone");
        }
        let through =
            |sessions| anyhow::Ok(Inspector::new(trial, side, sessions, limit, disputes)?.inspect(seed));
        if let Venue::Existing { guest, .. } = &trial.contenders[side].venue {
            // The rounds may have changed the scratch schemas, and unequally.
            trial.prepare_data(&[side])?;
            return through((guest.sample_session()?, None));
        }
        let mut site = self.site.take().map_or_else(|| self.start(trial), Ok)?;
        let admin = (!disputes.inputs.is_empty()).then(|| site.administer()).transpose()?;
        let inspected = through((site.target()?.connect()?, admin));
        let inspected = site.explained(inspected)?;
        self.site = Some(site);
        Ok(inspected)
    }

    fn start(&mut self, trial: &'a Trial<'a>) -> Result<Site<'a>> {
        let own = trial.contenders[self.side].own().context("the server is not ours")?;
        // ANALYZE gets a copy. Without room for one, the results can still be read again.
        let copy = self.analyse.then(|| own.template.lend().ok()).flatten();
        self.analyse = copy.is_some();
        let tenure = Tenure::begin(trial, own, copy.map_or_else(|| own.data_for(trial), Ok)?)?;
        let mut site = Site { tenure: Some(tenure), trial, side: self.side }.serving(trial);
        job::prepare(&mut site, self.seed)?;
        if self.analyse {
            site.observe(Tenure::analyse)?;
        }
        Ok(site)
    }

    /// A copy whose server does not stop cleanly is thrown away, and what was read stands.
    fn end(self) {
        let _ = Site::stop_all(self.site);
    }
}
