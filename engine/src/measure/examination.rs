//! Plans and results on every side, after the rounds. Cases that shared their servers share them here too.

use super::case::PreparedCase;
use super::inspector::{self, Extras, Inspection, Inspector};
use super::loaded_side::ServerKind;
use super::managed_server::ManagedServer;
use super::runner::CaseRun;
use super::running_side::RunningSide;
use crate::experiment::Driving;
use crate::host::interrupt;
use crate::observe::row_sample::RowSample;
use crate::script::Action;
use crate::store::{CaseRecord, Choice, Examination};
use anyhow::{Context, Result, bail};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// For a side that is known to time out. Its plans are all that is wanted.
const SHORT_LIMIT: Duration = Duration::from_secs(1);

/// Of each statement. One that shows a wrong result is enough.
const MOST_DRAWS_WITHOUT_TIES: usize = 3;

#[derive(Default)]
struct SecondLook {
    sides: BTreeSet<usize>,
    analyse: bool,
    extras: Extras,
}

/// Gives each of the cases, which have ended, an examination for each side. They must be able to run on one server.
/// Trouble becomes a gap, since the measurement stands without it.
pub fn add(runs: &mut [&mut CaseRun], seed: u64) -> Result<()> {
    let mut open = Vec::new();
    for run in runs {
        let own = run.runner.examinations(run);
        let CaseRun { case, record, .. } = &mut **run;
        if let Some(own) = own {
            record.examinations = own;
            continue;
        }
        record.examinations = (0..case.sides.len()).map(|side| blank(case, side)).collect();
        if case.experiment.method.plans && case.programs.iter().any(|program| inspector::has_work(program)) {
            open.push((&*case, record));
        }
    }
    let sides = 0..open.first().map_or(0, |(case, _)| case.sides.len());
    for side in sides.clone() {
        let mut inspected_side = InspectedSide { side, seed, analyse: false, running: None };
        for (case, record) in &mut open {
            let extras = Extras { executes: is_worth_executing(case, record), ..Extras::default() };
            let Inspection { statements, bypassed, trouble, .. } =
                inspected_side.look(case, record, &extras)?;
            let examination = &mut record.examinations[side];
            (examination.statements, examination.bypassed) = (statements, bypassed);
            examination.gap = trouble.map(gap);
        }
        inspected_side.end();
    }
    let looks = Vec::from_iter(open.iter().map(|(case, record)| second_look(case, &record.examinations)));
    let mut of_the_baseline = Vec::from_iter(looks.iter().map(|_| BTreeMap::new()));
    for side in sides {
        let analyse = looks.iter().any(|look| look.analyse && look.sides.contains(&side));
        let mut inspected_side = InspectedSide { side, seed, analyse, running: None };
        let each = open.iter_mut().zip(&looks).zip(&mut of_the_baseline);
        for (((case, record), look), known) in each.filter(|((_, it), _)| it.sides.contains(&side)) {
            let Inspection { mut statements, trouble, samples, .. } =
                inspected_side.look(case, record, &look.extras)?;
            let earlier = &record.examinations;
            for statement in statements.iter_mut().filter(|_| side > 0) {
                let pair =
                    statement.among(&earlier[0].statements).zip(statement.among(&earlier[side].statements));
                let key =
                    pair.and_then(|(baseline, own)| Some((own.command, baseline.disputed(own).next()?)));
                let both = key.and_then(|key| known.get(&key).zip(samples.get(&key)));
                statement.difference = both.map(|(baseline, own)| {
                    RowSample::against(baseline, own, case.experiment.method.keeps_rows)
                });
            }
            if side == 0 {
                *known = samples;
            }
            let examination = &mut record.examinations[side];
            examination.analysed = inspected_side.analyse && case.sides[side].managed().is_some();
            examination.again = Some(statements);
            examination.gap = examination.gap.take().or(trouble.map(gap));
        }
        inspected_side.end();
    }
    Ok(interrupt::check()?)
}

/// A query always is. A script's statements or a job run once more only if there is a difference to explain.
fn is_worth_executing(case: &PreparedCase, record: &CaseRecord) -> bool {
    let differs = |side| {
        let ratio = record.speed_between(0, side).map(|it| it.ratio()).or(record.bound_between(0, side));
        ratio.is_some_and(|ratio| (ratio - 1.0).abs() > case.experiment.method.margin)
    };
    case.workload.is_a_query() || case.experiment.method.for_search || (1..case.sides.len()).any(differs)
}

fn gap(trouble: anyhow::Error) -> String {
    super::failure::cause_of(&trouble).lines().take(1).collect()
}

fn blank(case: &PreparedCase, side: usize) -> Examination {
    let own = &case.sides[side];
    Examination {
        data: case.sides.iter().position(|other| other.shares_data_with(own)).unwrap_or(side),
        leftovers: own.managed().map(|own| own.leftovers.clone()).unwrap_or_default(),
        ..Examination::default()
    }
}

fn second_look(case: &PreparedCase, all: &[Examination]) -> SecondLook {
    let mut look = SecondLook::default();
    for (side, examination) in all.iter().enumerate() {
        let pairs =
            all[0].statements.iter().filter_map(|own| Some((own, own.among(&examination.statements)?)));
        // With the same data, neither a sample nor the setup's draws can be to blame.
        let has_own_data = examination.data != 0;
        let is_rewritten =
            [0, side].iter().any(|side| case.workload.is_rewritten_on(&case.experiment.sides[*side]));
        for (baseline, own) in pairs {
            let plans_differ = has_own_data && baseline.plan != own.plan && !is_rewritten;
            let results_differ = baseline.paired_results(own).any(|(a, b)| !a.matches(&b));
            let disputed = Vec::from_iter(baseline.disputed(own).take(MOST_DRAWS_WITHOUT_TIES));
            look.extras.samples.extend(disputed.first().map(|values| (own.command, *values)));
            look.analyse |= plans_differ;
            look.sides.extend([0, side].into_iter().filter(|_| plans_differ || !disputed.is_empty()));
            look.extras.inputs.extend(
                (!disputed.is_empty() && has_own_data && case.experiment.has_random_setup(side))
                    .then_some(own.command),
            );
            if !results_differ || baseline.choice.max(own.choice) != Choice::None {
                look.extras.draws.extend(disputed.into_iter().map(|values| (own.command, values)));
            }
        }
    }
    look
}

/// One side's server, started when it is first needed and again if it dies.
struct InspectedSide<'a> {
    side: usize,
    seed: u64,
    analyse: bool,
    running: Option<RunningSide<'a>>,
}

impl<'a> InspectedSide<'a> {
    fn look(
        &mut self,
        case: &'a PreparedCase<'a>,
        record: &CaseRecord,
        extras: &Extras,
    ) -> Result<Inspection> {
        let dropout = record.dropout(self.side);
        if dropout.is_some_and(|dropout| dropout.failed) {
            return Ok(Inspection::default());
        }
        let limit = dropout.map(|_| SHORT_LIMIT).or(case.experiment.driving.timeout);
        let inspection = self
            .inspect(case, limit.unwrap_or(Driving::DEFAULT_TIMEOUT), extras)
            .unwrap_or_else(|trouble| Inspection { trouble: Some(trouble), ..Inspection::default() });
        interrupt::check()?;
        Ok(Inspection { trouble: inspection.trouble.filter(|_| dropout.is_none()), ..inspection })
    }

    fn inspect(
        &mut self,
        case: &'a PreparedCase<'a>,
        limit: Duration,
        extras: &Extras,
    ) -> Result<Inspection> {
        let (side, seed) = (self.side, self.seed);
        if case.programs[side].commands().flatten().any(|command| matches!(command.action, Action::Shell(_)))
        {
            bail!("the script runs programs, whose effects could not be undone");
        }
        let through =
            |sessions| anyhow::Ok(Inspector::new(case, side, sessions, limit, extras)?.inspect(seed));
        if let ServerKind::Existing { existing_side, .. } = &case.sides[side].server {
            // The rounds may have changed the scratch schemas, and unequally.
            case.prepare_data(&[side])?;
            return through((existing_side.sample_session()?, None));
        }
        let mut running = self.running.take().map_or_else(|| self.start(case), Ok)?;
        let admin = (!extras.inputs.is_empty()).then(|| running.administer()).transpose()?;
        let inspected = through((running.target()?.connect()?, admin));
        let inspected = running.explained(inspected)?;
        self.running = Some(running);
        Ok(inspected)
    }

    fn start(&mut self, case: &'a PreparedCase<'a>) -> Result<RunningSide<'a>> {
        let own = case.sides[self.side].managed().context("the server is not ours")?;
        // ANALYZE gets a copy. Without room for one, the results can still be read again.
        let copy = self.analyse.then(|| own.template.lend().ok()).flatten();
        self.analyse = copy.is_some();
        let data = copy.map_or_else(|| case.data_on(own), Ok)?;
        let mut side = RunningSide::start_on(case, self.side, Some(data))?;
        side.run_preparation(self.seed)?;
        if self.analyse {
            side.observe(ManagedServer::analyse)?;
        }
        Ok(side)
    }

    /// A copy whose server does not stop cleanly is thrown away, and what was read stands.
    fn end(self) {
        let _ = RunningSide::stop_all(self.running);
    }
}
