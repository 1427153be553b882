//! What `tune` was asked, what it has tried, and which of the sides that prove its answer are which.

use super::setting::Setting;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// The first side is the start. Once the search has ended with some `lines`, the second is the start with all of them.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub wishes: TuningWishes,
    pub trials: Vec<Trial>,
    /// Spent on the search, without loading.
    pub seconds: f64,
    pub is_searching: bool,
    /// The candidates for which there was no time.
    pub untried: usize,
    /// Settings that were passed over, each with the reason.
    pub left_alone: BTreeMap<String, String>,
    pub lines: Vec<TunedLine>,
    /// At most, with the lines and with all clients busy.
    pub memory_needed: u64,
}

#[derive(Clone, Debug, Default)]
pub struct TuningWishes {
    /// For the search and its proof together.
    pub budget: Duration,
    pub memory_bytes: u64,
    /// The settings that the user named, with any values.
    pub varied: BTreeMap<String, Vec<String>>,
    /// Whether the evidence picks settings too.
    pub follows_evidence: bool,
    pub kept: BTreeSet<String>,
    pub output: PathBuf,
}

/// One candidate against the best so far.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub name: String,
    /// None takes the line out again.
    pub value: Option<String>,
    /// Why it was tried.
    pub reason: String,
    pub ratio: Option<f64>,
    pub rounds: usize,
    pub outcome: TrialOutcome,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TrialOutcome {
    Taken,
    #[default]
    NoGain,
    Poor,
    /// Its time ran out while it looked better.
    Close,
    /// With the reason.
    Refused(String),
}

#[derive(Clone, Debug, Default)]
pub struct TunedLine {
    pub name: String,
    pub value: String,
    pub reason: String,
    /// The side that has every other line.
    pub without: usize,
}

impl Tuning {
    pub const DEFAULT_BUDGET: Duration = Duration::from_secs(20 * 60);

    /// The trials whose values make up the best so far, in the order in which they were taken.
    pub fn best(&self) -> Vec<&Trial> {
        let mut best = Vec::<&Trial>::new();
        for trial in self.trials.iter().filter(|trial| trial.outcome == TrialOutcome::Taken) {
            best.retain(|earlier| earlier.name != trial.name);
            best.extend(trial.value.is_some().then_some(trial));
        }
        best
    }

    /// By the search's own figures, which flatter it, after each trial.
    pub fn course(&self) -> Vec<f64> {
        let step =
            |trial: &Trial| trial.ratio.filter(|_| trial.outcome == TrialOutcome::Taken).unwrap_or(1.0);
        let steps = self.trials.iter().scan(1.0, |so_far, trial| {
            *so_far *= step(trial);
            Some(*so_far)
        });
        steps.collect()
    }
}

impl Trial {
    pub fn label(&self) -> String {
        self.value.as_ref().map_or(format!("without {}", self.name), |value| format!("{}={value}", self.name))
    }

    pub fn outcome_in_words(&self) -> &str {
        match (&self.outcome, &self.value) {
            (TrialOutcome::Refused(reason), _) => reason,
            (TrialOutcome::Taken, None) => "not needed",
            (_, None) => "needed",
            (TrialOutcome::Taken, _) => "taken",
            (TrialOutcome::NoGain, _) => "no gain",
            (TrialOutcome::Poor, _) => "worse",
            (TrialOutcome::Close, _) => "too close to call",
        }
    }
}

/// `NAME`, `NAME=A,B,C` or `NAME=LOW..HIGH`.
#[derive(Clone, Debug, PartialEq)]
pub struct Varied {
    pub name: String,
    pub values: Vec<String>,
}

impl FromStr for Varied {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((name, values)) = text.split_once('=') else {
            return Ok(Varied { name: Setting::name_from(text)?, values: Vec::new() });
        };
        let values = match values.split_once("..") {
            Some((low, high)) => between(low.trim(), high.trim()).ok_or(
                "a range is two amounts of one kind, the lower first, as in work_mem=4MB..1GB or random_page_cost=1.1..4",
            )?,
            None => Setting::split_values(values),
        };
        match values.iter().any(String::is_empty) {
            true => Err("a value is missing; write NAME, NAME=A,B,C or NAME=LOW..HIGH".to_owned()),
            false => Ok(Varied { name: Setting::name_from(name)?, values }),
        }
    }
}

/// Five values with the ends, at equal factors unless they begin at zero.
fn between(low: &str, high: &str) -> Option<Vec<String>> {
    const STEPS: i32 = 4;
    let (from, to) = (Setting::amount(low)?, Setting::amount(high)?);
    let is_of_one_kind = low == "0" || Setting::least_unit(low) == Setting::least_unit(high);
    let like = if low.contains('.') { low } else { high };
    let inner = (1..STEPS).map(|step| f64::from(step) / f64::from(STEPS)).map(|share| {
        Setting::written_like(
            like,
            if from > 0.0 { from * (to / from).powf(share) } else { from + (to - from) * share },
        )
    });
    let mut values = Vec::from_iter([low.to_owned()].into_iter().chain(inner).chain([high.to_owned()]));
    values.dedup_by_key(|value| Setting::amount(value));
    (from < to && is_of_one_kind && !low.is_empty()).then_some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_becomes_five_values_in_its_own_unit() {
        let values = |text: &str| text.parse::<Varied>().map(|it| it.values.join(" "));
        assert_eq!(values("Work_Mem=4MB..1GB").unwrap(), "4MB 16MB 64MB 256MB 1GB");
        assert_eq!(values("random_page_cost=1.1..4").unwrap(), "1.1 1.52 2.1 2.9 4");
        assert_eq!(values("max_parallel_workers_per_gather=0..2").unwrap(), "0 1 2");
        assert_eq!(values("checkpoint_timeout=1min..16min").unwrap(), "1min 120s 240s 480s 16min");
        assert_eq!(values("search_path='a, b',c").unwrap(), "a, b c");
        for wrong in
            ["work_mem=1GB..4MB", "work_mem=4..1GB", "work_mem=..4", "work_mem=", "jit=off..on", "a b"]
        {
            assert!(values(wrong).is_err(), "{wrong}");
        }
    }
}
