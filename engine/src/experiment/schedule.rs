//! How the sides share the machine in a round, and why. No other file matches on a schedule, and it cannot be compared,
//! so a new one has to say all that it does here.

use std::str::FromStr;

#[derive(Clone, Copy, Debug)]
pub enum Schedule {
    /// All servers run, and their clients take turns in short slices.
    Sliced,
    /// All sides run one unbroken measurement, and all processes of a side are stopped unless it is its turn.
    Suspended,
    /// One server runs at a time, for one unbroken measurement.
    Whole,
}

impl Schedule {
    pub fn name(self) -> &'static str {
        match self {
            Schedule::Sliced => "sliced",
            Schedule::Suspended => "suspended",
            Schedule::Whole => "whole",
        }
    }

    pub fn takes_turns(self) -> bool {
        match self {
            Schedule::Sliced | Schedule::Suspended => true,
            Schedule::Whole => false,
        }
    }

    /// Of `sides`, how many have their servers running at the same time.
    pub fn running_together(self, sides: usize) -> usize {
        if self.takes_turns() { sides } else { 1 }
    }

    /// Whether a side's measurement is one slice, in which its clients never stop, by the side's own clock.
    pub fn is_unbroken(self) -> bool {
        match self {
            Schedule::Sliced => false,
            Schedule::Suspended | Schedule::Whole => true,
        }
    }

    pub fn suspends(self) -> bool {
        self.takes_turns() && self.is_unbroken()
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = [Schedule::Sliced, Schedule::Suspended, Schedule::Whole];
        let named = all.into_iter().find(|it| it.name().eq_ignore_ascii_case(text));
        named.ok_or_else(|| "choose auto, sliced, suspended or whole".to_owned())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleReason {
    Asked,
    Reads,
    Writes,
    LongSlices,
    Stalls,
    Sequence,
    OwnPace,
    OneSide,
    Memory,
    Device,
    Cold,
    Programs,
    ExistingServer,
    NoClock,
    Uncompared,
    Background,
}

impl ScheduleReason {
    /// To follow "since".
    pub fn clause(self) -> &'static str {
        match self {
            ScheduleReason::Asked => "it was asked for",
            ScheduleReason::Reads => "the workload leaves no work behind",
            ScheduleReason::Writes => "the workload writes",
            ScheduleReason::LongSlices => "slices of whole operations would be long",
            ScheduleReason::Stalls => "a side stalls",
            ScheduleReason::Sequence => "each step follows on from the last",
            ScheduleReason::OwnPace => "-T and -R ask for an undisturbed run",
            ScheduleReason::OneSide => "there is one side",
            ScheduleReason::Memory => "the sides do not fit in memory together",
            ScheduleReason::Device => "the disk would go on working for a suspended side",
            ScheduleReason::Cold => "the disk would go on reading for a suspended side",
            ScheduleReason::Programs => "other programs are part of the workload",
            ScheduleReason::ExistingServer => "an existing server is never suspended",
            ScheduleReason::NoClock => "a build cannot load the library that stops its clock",
            ScheduleReason::Background => "a background load runs too",
            ScheduleReason::Uncompared => "the workload is watched, and not compared by rounds",
        }
    }

    /// Whether it stands even against `--schedule suspended`.
    pub fn forbids_suspending(self) -> bool {
        use ScheduleReason::*;
        matches!(self, Cold | Programs | ExistingServer | NoClock | Uncompared)
    }
}

/// What stands against the two schedules that take turns. The first reason found stays.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Obstacles {
    pub to_slices: Option<ScheduleReason>,
    pub to_suspending: Option<ScheduleReason>,
}

impl Obstacles {
    pub fn and(self, more: Obstacles) -> Self {
        let to_suspending = [self.to_suspending, more.to_suspending].into_iter().flatten();
        Obstacles {
            to_slices: self.to_slices.or(more.to_slices),
            to_suspending: to_suspending.min_by_key(|reason| !reason.forbids_suspending()),
        }
    }

    pub fn against_slices(self, holds: bool, reason: ScheduleReason) -> Self {
        self.and(Obstacles { to_slices: holds.then_some(reason), to_suspending: None })
    }

    pub fn against_suspending(self, holds: bool, reason: ScheduleReason) -> Self {
        self.and(Obstacles { to_slices: None, to_suspending: holds.then_some(reason) })
    }

    pub fn against_both(self, holds: bool, reason: ScheduleReason) -> Self {
        self.against_slices(holds, reason).against_suspending(holds, reason)
    }

    /// Long slices are valid, and better than one server at a time.
    pub fn with_long_slices(self, holds: bool) -> Self {
        self.against_slices(holds && self.to_suspending.is_none(), ScheduleReason::LongSlices)
    }

    /// The sharpest schedule that is valid, unless one was `asked` for.
    pub fn choose(self, asked: Option<Schedule>) -> (Schedule, ScheduleReason) {
        match (asked, self.to_slices, self.to_suspending) {
            (Some(schedule), ..) => (schedule, ScheduleReason::Asked),
            (None, None, _) => (Schedule::Sliced, ScheduleReason::Reads),
            (None, Some(reason), None) => (Schedule::Suspended, reason),
            (None, Some(_), Some(reason)) => (Schedule::Whole, reason),
        }
    }

    /// The message, if the schedule that was `asked` for cannot be had.
    pub fn refusal(self, asked: Option<Schedule>) -> Option<String> {
        let reason =
            self.to_suspending.filter(|it| it.forbids_suspending() && asked.is_some_and(Schedule::suspends));
        reason.map(|reason| {
            format!("--schedule suspended cannot be used, since {}\nhint: leave it out", reason.clause())
        })
    }
}
