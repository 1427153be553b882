//! What a kind of workload asks of the code that plans, runs and judges it.

use crate::experiment::soak::MemoryLimit;
use crate::experiment::{Case, Driver, Driving, Experiment, Obstacles, ScheduleReason};

/// Which cases are measured in the same rounds.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    Alone,
    /// Back to back on one server and its data, so that each meets what the last left behind. That is the point, so
    /// there is no pilot and no warm-up. Trouble in any step spoils them all.
    Sequence,
    /// The servers start once, and each case that is still open gets its slices on them. They pool their budgets,
    /// so the time that the clear ones leave goes to the others. One that fails stops no other.
    SharedRounds,
}

/// What a workload does to the data that it runs on.
#[derive(Clone, Copy, PartialEq)]
pub enum DataUse {
    /// Its scripts are tried first. If they only read, they may run on the loaded data itself.
    AsTried,
    /// It is taken to read until it is caught writing, and all its transactions are rolled back.
    RolledBack,
    /// It may change the data even without a transaction, as VACUUM does.
    Changes,
    /// Its copy is thrown away afterwards, whatever it did.
    Spends,
}

#[derive(Clone, Copy)]
pub struct Needs {
    pub grouping: Grouping,
    /// As far as they are known before a pilot.
    pub obstacles: Obstacles,
    /// It runs to an end of its own, and not for the time or count that it is given.
    pub ends_by_itself: bool,
    /// A short look at each side comes before its plan.
    pub is_piloted: bool,
    /// It is run once on each side before anything is measured.
    pub is_rehearsed: bool,
    /// Counters are read around it, and waits sampled meanwhile.
    pub is_timed: bool,
    /// It stands for a steady load, so the checkpoints and vacuums that it meets are counted.
    pub is_steady: bool,
    /// More rounds make its ratio sharper, and its plans and results are compared afterwards.
    pub is_compared: bool,
    /// The steps of its sequence are one workload to the user, with one budget, and none can run without the earlier ones.
    pub is_one_sequence: bool,
    /// Its number of clients tells its cases apart.
    pub has_clients: bool,
    pub connections: usize,
    pub driving: Driving,
    pub data: DataUse,
    /// Of tables that it makes itself, and of the WAL that it writes.
    pub table_bytes: u64,
    pub wal_bytes: u64,
    pub warms_the_buffers: bool,
    /// For our servers, unless the user has chosen otherwise.
    pub settings: &'static [(&'static str, &'static str)],
    /// For a server's private memory.
    pub memory_limit: MemoryLimit,
}

impl Needs {
    /// What scripts need. Each other kind says where it differs.
    pub fn usual(experiment: &Experiment, Case { workload, point }: Case) -> Self {
        let has_its_own_pace = point.time.is_some() || experiment.driving.rate.is_some();
        let obstacles = Obstacles::default()
            .against_both(experiment.driver == Driver::Pgbench, ScheduleReason::Programs)
            .against_both(has_its_own_pace, ScheduleReason::OwnPace)
            .against_slices(experiment.has_a_background(), ScheduleReason::Background)
            .against_slices(workload.in_sequence, ScheduleReason::Sequence)
            .against_suspending(experiment.has_existing_sides(), ScheduleReason::ExistingServer)
            .against_suspending(experiment.sides.len() == 1, ScheduleReason::OneSide)
            .against_suspending(
                (experiment.allow_shell || workload.job().is_some()) && workload.runs_programs(),
                ScheduleReason::Programs,
            );
        Needs {
            grouping: if workload.in_sequence { Grouping::Sequence } else { Grouping::Alone },
            obstacles,
            ends_by_itself: false,
            is_piloted: !workload.in_sequence,
            is_rehearsed: true,
            is_timed: true,
            is_steady: true,
            is_compared: true,
            is_one_sequence: false,
            has_clients: true,
            connections: point.load.clients
                + experiment.backgrounds().map(|it| it.clients).max().unwrap_or(0),
            driving: experiment.driving,
            data: DataUse::AsTried,
            table_bytes: 0,
            wal_bytes: 0,
            warms_the_buffers: true,
            settings: workload
                .suite
                .as_ref()
                .and_then(|part| part.definition())
                .map_or(&[], |suite| suite.settings),
            memory_limit: MemoryLimit::Off,
        }
    }
}
