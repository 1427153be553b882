//! What a kind of workload must be able to do. `workload/` has one implementation for each kind.

use super::budget::Budget;
use super::case::PreparedCase;
use super::needs::Needs;
use super::planning::{Observation, Pilot};
use super::running::Running;
use super::running_side::RunningSide;
use super::stop::StopRule;
use crate::experiment::{Case, Experiment, Method};
use crate::store::{CaseRecord, Examination, Plan, Round};
use anyhow::Result;
use rand::rngs::StdRng;
use std::time::Duration;

pub trait Runner: Sync {
    fn needs(&self, experiment: &Experiment, case: Case) -> Needs;

    /// Choices that it cannot be combined with: whether each was made, and the message.
    fn conflicts(&self, _experiment: &Experiment, _case: Case) -> Vec<(bool, &'static str)> {
        Vec::new()
    }

    /// How long the case will take, as far as that can be known without a server.
    fn forecast(&self, experiment: &Experiment, case: Case) -> Duration;

    /// For a kind that [is piloted](Needs::is_piloted).
    fn observe(&self, _side: &mut RunningSide, _seed: u64) -> Result<Observation> {
        Ok(Observation::default())
    }

    /// It may run a round to learn from, and returns that too if it can count as the first.
    fn plan(&self, run: &CaseRun, pilot: &Pilot, random: &mut StdRng) -> Result<(Plan, Option<Round>)>;

    fn stop_rule(&self, method: &Method) -> StopRule<'static> {
        method.rounds.map_or(StopRule::Precise, StopRule::Rounds)
    }

    /// In place of the usual line before the first round of its group.
    fn announcement(&self, _runs: &[CaseRun], _budget: &Budget) -> Option<String> {
        None
    }

    /// Of the plan's warm-up, the part that is not done by `start`.
    fn warm_up(&self, plan: &Plan) -> Duration {
        plan.warm_up
    }

    /// Does all that is not to be timed.
    fn start(&self, side: &mut RunningSide, start: Start) -> Result<Box<dyn Running>>;

    /// For a kind whose rounds hold its plans already.
    fn examinations(&self, _run: &CaseRun) -> Option<Vec<Examination>> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub seed: u64,
    /// With the case's earlier rounds. None if this is no measurement, but a replay or a profile.
    pub plan: Option<(&'a Plan, &'a CaseRecord)>,
    /// Of the plan's runs in this round, from 0.
    pub run: u64,
}

impl Start<'_> {
    pub fn unmeasured(seed: u64) -> Self {
        Start { seed, plan: None, run: 0 }
    }
}

/// A case, and what has been measured of it.
pub struct CaseRun<'a> {
    pub case: PreparedCase<'a>,
    pub runner: &'a dyn Runner,
    pub record: CaseRecord,
}

impl CaseRun<'_> {
    pub fn is_open(&self) -> bool {
        // Each point of a sweep confirms by itself what the gate suspects.
        let method = &self.case.experiment.method;
        self.record.is_open(method.gate().filter(|_| method.points() == 1))
    }

    pub fn sides_left(&self) -> Vec<usize> {
        self.case.sides_left(&self.record)
    }
}
