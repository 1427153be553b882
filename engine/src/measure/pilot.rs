//! Gives cases their plans, after a short look at each side alone if their kind wants one.

use super::background::BackgroundLoad;
use super::needs::Grouping;
use super::planning::{Observation, Pilot};
use super::round::{self, Listen};
use super::round_builder::News;
use super::runner::CaseRun;
use super::sharing::{self, Outcome};
use crate::experiment::Obstacles;
use crate::host::cpus::Cpus;
use anyhow::{Result, bail};
use rand::RngExt;
use rand::rngs::StdRng;
use std::time::{Duration, Instant};

pub fn run(members: &[&CaseRun], random: &mut StdRng, listen: &mut Listen) -> Result<Vec<Outcome>> {
    let (cases, began) = (Vec::from_iter(members.iter().map(|run| run.case.clone())), Instant::now());
    let mut outcomes = Vec::from_iter(members.iter().map(|_| Outcome::default()));
    let (mut seen, mut restart) = (vec![Vec::new(); members.len()], Duration::ZERO);
    listen(0, News::Status(None))?;
    if cases[0].needs.is_piloted {
        outcomes = members.iter().map(|run| Outcome::on(run.sides_left())).collect();
        let (sides, seed) = (round::sides_of(members), random.random());
        // The data is made ready beforehand and again afterwards, so that the time holds a restore exactly when every
        // round will. If that fails, so will a start.
        let _ = cases[0].prepare_data(&sides);
        let began = Instant::now();
        sharing::for_each_case(&cases, &mut outcomes, &sides, 1, |member, own| {
            listen(member, News::Status(None))?;
            let background = BackgroundLoad::start(&own[0], seed)?;
            let observation = members[member].runner.observe(&mut own[0], seed)?;
            own[0].explained(background.map_or(Ok(()), |mut load| load.end()))?;
            seen[member].push(Observation { side: own[0].side, ..observation });
            Ok(())
        });
        if outcomes.iter().any(Outcome::is_whole) {
            let _ = cases[0].prepare_data(&sides);
        }
        restart = began.elapsed().saturating_sub(seen.iter().flatten().map(|it| it.length).sum())
            / sides.len() as u32;
    }
    for ((run, outcome), sides) in
        members.iter().zip(&mut outcomes).zip(seen).filter(|((_, it), _)| it.is_whole())
    {
        // The steps of a sequence run on the same servers, and so have one schedule.
        let bound = members.iter().filter(|it| it.case.needs.grouping == Grouping::Sequence).chain([run]);
        let obstacles = bound.map(|it| it.case.obstacles(&run.sides_left())).collect::<Result<Vec<_>>>()?;
        let obstacles = obstacles.into_iter().fold(Obstacles::default(), Obstacles::and);
        if let Some(message) = obstacles.refusal(run.case.experiment.method.schedule) {
            bail!("{message}");
        }
        let pilot = Pilot {
            sides,
            restart,
            spent: Duration::from_secs_f64(run.record.seconds) + began.elapsed(),
            obstacles,
            can_stop_clocks: run.case.can_stop_clocks(),
            can_pin_backends: run.case.can_pin_backends(),
            rate: run.case.needs.driving.rate,
            whole_seconds: run.case.pgbench.is_some(),
            cpus: Cpus::allowed()?.count(),
        };
        match run.runner.plan(run, &pilot, random) {
            Ok((plan, round)) => (outcome.plan, outcome.round) = (Some(plan), round),
            Err(trouble) => outcome.trouble = Some(trouble),
        }
    }
    Ok(outcomes)
}
