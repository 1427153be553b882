//! How to measure, and how to judge.

use super::schedule::Schedule;
use crate::host::cpus::Cpus;
use crate::stats::Gate;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Method {
    /// Wall time for one case. None is the default, which stretches for a slow workload.
    pub budget: Option<Duration>,
    /// The half-width at which to stop, as a fraction.
    pub precision: f64,
    /// What counts as no difference, as a fraction.
    pub margin: f64,
    /// The length of one unsliced measurement. Each point has its own, which `Experiment::at` puts here.
    pub time: Option<Duration>,
    pub rounds: Option<usize>,
    /// None lets the pilot choose.
    pub schedule: Option<Schedule>,
    /// None lets the pilot choose.
    pub placement: Option<Placement>,
    /// Whether wait events and resources are sampled while measuring.
    pub sampling: bool,
    /// Whether plans and results are compared afterwards.
    pub plans: bool,
    /// Rows that differ between sides are stored, and so get into every report.
    pub keeps_rows: bool,
    pub profile: bool,
    /// The rounds are spread over this many layouts of each side's code.
    pub layouts: Option<usize>,
    /// The gate's threshold, as a fraction.
    pub fail_if_slower: Option<f64>,
    /// `resume` gave its cases more time. The precision then holds for large effects too.
    pub is_sharpening: bool,
    /// Other shards measure the same case.
    pub is_shared: bool,
    /// For a step of a search: short rounds, and no evidence.
    pub for_search: bool,
    /// Of a sweep, that share the case's rounds. The sides are then those of the first point, those of the next, and so on.
    pub other_points: usize,
}

impl Method {
    pub const DEFAULT_BUDGET: Duration = Duration::from_secs(60);
    /// One query is far less steady across plans and parameters than a benchmark is.
    pub const MARGIN_FOR_QUERIES: f64 = 0.1;
    /// For a step of a search, whatever its budget.
    pub const FEWEST_ROUNDS_IN_A_SEARCH: usize = 3;

    /// For so many cases summed up, which is steadier than each.
    pub fn margin_over(&self, cases: usize) -> f64 {
        self.margin / (cases.max(1) as f64).sqrt()
    }

    pub fn points(&self) -> u32 {
        self.other_points as u32 + 1
    }

    /// What the case gets if the user set no budget, unless it needs more.
    pub fn usual_budget(&self) -> Duration {
        Method::DEFAULT_BUDGET * self.points()
    }

    pub fn gate(&self) -> Option<Gate> {
        self.fail_if_slower.map(|threshold| Gate { threshold, sees_a_part: self.is_shared })
    }

    pub fn asks_for_slices(&self) -> bool {
        self.schedule.is_some_and(|schedule| !schedule.is_unbroken())
    }

    /// The user's, if there is one.
    pub fn placement_for(&self, one_busy_process: bool) -> Placement {
        self.placement.clone().unwrap_or(if one_busy_process {
            Placement::OneCore
        } else {
            Placement::Unpinned
        })
    }

    /// For one of several shards that measure the same case.
    pub fn shared(&self, (place, sharers): (usize, usize)) -> Method {
        Method {
            rounds: self.rounds.map(|rounds| rounds.saturating_sub(place).div_ceil(sharers).max(1)),
            budget: self.budget.map(|budget| budget / sharers as u32),
            precision: self.precision * (sharers as f64).sqrt(),
            is_shared: sharers > 1,
            ..self.clone()
        }
    }
}

impl Default for Method {
    fn default() -> Self {
        Method {
            budget: None,
            precision: 0.01,
            margin: 0.02,
            time: None,
            rounds: None,
            schedule: None,
            placement: None,
            sampling: true,
            plans: true,
            keeps_rows: false,
            profile: false,
            layouts: None,
            fail_if_slower: None,
            is_sharpening: false,
            is_shared: false,
            for_search: false,
            other_points: 0,
        }
    }
}

/// Which CPUs the processes run on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    Unpinned,
    /// The driver and the clients' backends share a core. Other server processes stay free.
    OneCore,
    Pinned {
        servers: Cpus,
        driver: Cpus,
    },
}

impl FromStr for Placement {
    type Err = String;

    /// "all", one list of CPUs for everything, or "SERVERS/DRIVER".
    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Placement::Unpinned);
        }
        let (servers, driver) = text.split_once('/').unwrap_or((text, text));
        let (servers, driver): (Cpus, Cpus) = (servers.parse()?, driver.parse()?);
        let allowed = Cpus::allowed().map_err(|error| error.to_string())?;
        if !servers.is_within(&allowed) || !driver.is_within(&allowed) {
            return Err(format!("the CPUs available here are {allowed}"));
        }
        Ok(Placement::Pinned { servers, driver })
    }
}
