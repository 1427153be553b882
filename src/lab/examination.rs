//! Plans and results on every side, after the rounds. Cases that shared their servers share them here too.

use super::inspector::{self, Inspector};
use super::site::Site;
use super::{Trial, Venue, insert_benchmark, job};
use crate::experiment::Driving;
use crate::host::interrupt;
use crate::script::Action;
use crate::store::{CaseRecord, Examination, StatementRecord};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::time::Duration;

/// For a side that is known to time out. Its plans are all that is wanted.
const SHORT_LIMIT: Duration = Duration::from_secs(1);

/// What the second look at a case does beyond the first.
#[derive(Default)]
struct Doubts {
    sides: BTreeSet<usize>,
    analyse: bool,
    /// The commands whose tables are to be summed.
    commands: Vec<usize>,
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
        if trial.experiment.method.plans && trial.programs.iter().any(|program| inspector::has_plans(program))
        {
            open.push((*trial, &mut **record));
        }
    }
    let sides = 0..open.first().map_or(0, |(trial, _)| trial.contenders.len());
    for side in sides.clone() {
        let mut visit = Visit { side, seed, analyse: false, site: None };
        for (trial, record) in &mut open {
            (record.examinations[side].statements, record.examinations[side].gap) =
                visit.look(trial, record, &[])?;
        }
        visit.end();
    }
    let doubts = Vec::from_iter(open.iter().map(|(trial, record)| doubts(trial, &record.examinations)));
    for side in sides {
        let analyse = doubts.iter().any(|doubts| doubts.analyse && doubts.sides.contains(&side));
        let mut visit = Visit { side, seed, analyse, site: None };
        for ((trial, record), doubts) in
            open.iter_mut().zip(&doubts).filter(|(_, it)| it.sides.contains(&side))
        {
            record.examinations[side].analysed = analyse && trial.contenders[side].own().is_some();
            record.examinations[side].again = Some(visit.look(trial, record, &doubts.commands)?.0);
        }
        visit.end();
    }
    Ok(interrupt::check()?)
}

fn blank(trial: &Trial, side: usize) -> Examination {
    let own = &trial.contenders[side];
    Examination {
        data: trial.contenders.iter().position(|other| other.shares_data_with(own)).unwrap_or(side),
        leftovers: own.own().map(|own| own.leftovers.clone()).unwrap_or_default(),
        ..Examination::default()
    }
}

fn doubts(trial: &Trial, all: &[Examination]) -> Doubts {
    let mut doubts = Doubts::default();
    for (side, examination) in all.iter().enumerate() {
        let pairs =
            all[0].statements.iter().filter_map(|own| Some((own, own.among(&examination.statements)?)));
        // With the same data, neither a sample nor the setup's draws can be to blame.
        let has_own_data = examination.data != 0;
        for (baseline, own) in pairs {
            let plans_differ = has_own_data && baseline.plan != own.plan;
            let results_differ = baseline.paired_results(own).any(|(a, b)| !a.matches(&b));
            doubts.analyse |= plans_differ;
            doubts.commands.extend(
                (results_differ && has_own_data && trial.experiment.has_random_setup(side))
                    .then_some(own.command),
            );
            doubts.sides.extend([0, side].into_iter().filter(|_| plans_differ || results_differ));
        }
    }
    doubts
}

/// One side's server, started when it is first needed and again if it dies.
struct Visit<'a> {
    side: usize,
    seed: u64,
    analyse: bool,
    site: Option<Site<'a>>,
}

impl<'a> Visit<'a> {
    /// The statements, and why any are missing.
    fn look(
        &mut self,
        trial: &'a Trial<'a>,
        record: &CaseRecord,
        doubted: &[usize],
    ) -> Result<(Vec<StatementRecord>, Option<String>)> {
        let dropout = record.dropout(self.side);
        if dropout.is_some_and(|dropout| dropout.failed) {
            return Ok(Default::default());
        }
        let limit = dropout.map(|_| SHORT_LIMIT).or(trial.experiment.driving.timeout);
        let (statements, trouble) = self
            .inspect(trial, limit.unwrap_or(Driving::DEFAULT_TIMEOUT), doubted)
            .unwrap_or_else(|trouble| (Vec::new(), Some(trouble)));
        interrupt::check()?;
        let gap = trouble.map(|trouble| super::cause_of(&trouble).lines().take(1).collect::<String>());
        Ok((statements, gap.filter(|_| dropout.is_none())))
    }

    fn inspect(
        &mut self,
        trial: &'a Trial<'a>,
        limit: Duration,
        doubted: &[usize],
    ) -> Result<(Vec<StatementRecord>, Option<anyhow::Error>)> {
        let (program, seed) = (&trial.programs[self.side], self.seed);
        if program.commands().flatten().any(|command| matches!(command.action, Action::Shell(_))) {
            bail!("the script runs programs, whose effects could not be undone");
        }
        let through = |session, is_guest| {
            let mut inspector = Inspector::new(program, session, is_guest, limit)?;
            inspector.doubted = doubted.to_vec();
            anyhow::Ok(inspector.inspect(seed, trial.workload.job.is_none()))
        };
        if let Venue::Existing { guest, .. } = &trial.contenders[self.side].venue {
            // The rounds may have changed the scratch schemas, and unequally.
            trial.prepare_data(&[self.side])?;
            return through(guest.sample_session()?, true);
        }
        let mut site = self.site.take().map_or_else(|| self.start(trial), Ok)?;
        let inspected = through(site.target()?.connect()?, false);
        let inspected = site.explained(inspected)?;
        self.site = Some(site);
        Ok(inspected)
    }

    fn start(&self, trial: &'a Trial<'a>) -> Result<Site<'a>> {
        let mut site = Site::start_all(trial, &[self.side], Ok)?.pop().context("the server did not start")?;
        job::prepare(&mut site, self.seed)?;
        if self.analyse {
            site.observe(|tenure| tenure.analyse())?;
        }
        Ok(site)
    }

    /// A copy whose server does not stop cleanly is thrown away, and what was read stands.
    fn end(self) {
        let _ = Site::stop_all(self.site);
    }
}
