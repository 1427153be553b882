//! Searches for the settings that make one side faster.
//!
//! A look at the best configuration so far says what to try, and each candidate races against that configuration.
//! Optimisers fit a model to absolute scores, which drift with the machine; a race needs only a paired ratio.
//! All that it knows is in its list of trials, so it goes on from any stored list.

mod candidates;
mod memory;
mod race;
mod symptoms;

use super::interface::{self, Proposal, Search};
use super::narrowing::SpeedChange;
use super::prober::{self, Prober};
use crate::analysis::safety::{Deferred, harm_of};
use crate::experiment::inquiry::Inquiry;
use crate::experiment::tuning::{Trial, TrialOutcome, TunedLine, Tuning};
use crate::experiment::{Experiment, Setting, Settings, Side};
use crate::host::home::Home;
use crate::host::interrupt;
use crate::host::machine::Machine;
use crate::server::{Build, Cluster};
use crate::{bad_input, progress, words};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use symptoms::Symptoms;

/// Of the budget: by when the search is to end, and by when its lines are to be cut down. The rest is for the proof.
const SEARCHING: f64 = 0.6;
const CUTTING_DOWN: f64 = 0.7;
/// Of the budget, for a candidate's first trial.
const LONGEST_TRIAL: f64 = 0.04;
const SHORTEST_TRIAL: Duration = Duration::from_secs(4);
/// For the start's own figures, if there is nothing to prove.
const ALONE: Duration = Duration::from_secs(5);

pub struct Tuner<'a> {
    pub experiment: &'a Experiment,
    pub build: &'a Build,
    pub tuning: Tuning,
    /// It gets the search after each trial.
    pub save: &'a mut dyn FnMut(&Tuning) -> Result<()>,
}

/// Refuses what the user named and we would never propose.
pub fn check(experiment: &Experiment, tuning: &Tuning) -> Result<()> {
    let own = experiment.settings_of(&experiment.sides[0]).values;
    for (name, values) in &tuning.wishes.varied {
        if tuning.wishes.kept.contains(name) {
            return Err(bad_input!("{name} has both --vary and --keep"));
        }
        if let Some(reason) = Settings::reason_to_ignore(name) {
            return Err(bad_input!("{name} cannot be varied: {reason}"));
        }
        for value in values.iter().filter(|value| own.get(name) != Some(value)) {
            Settings::default().set(Setting { name: name.clone(), value: value.clone() })?;
            if let Some(harm) = harm_of(name, value) {
                return Err(bad_input!(
                    "tune never proposes {name}={value}: {harm}\nhint: `compare` measures it, and as a setting of the side it stays"
                ));
            }
        }
    }
    Ok(())
}

impl Tuner<'_> {
    /// Returns the experiment that proves the answer.
    pub fn run(self, seed: u64, home: &Home) -> Result<Experiment> {
        let (experiment, budget) = (self.experiment, self.tuning.wishes.budget);
        let proof = interface::confirmation(self, experiment, seed, home)?;
        let time = if proof.sides.len() > 1 { budget.mul_f64(1.0 - CUTTING_DOWN) } else { ALONE.min(budget) };
        proof.with_budget_for_each(time / prober::sharers_of_a_budget(experiment))
    }

    fn left_until(&self, share: f64) -> Duration {
        self.tuning.wishes.budget.mul_f64(share).saturating_sub(Duration::from_secs_f64(self.tuning.seconds))
    }

    fn usual_trial(&self) -> Duration {
        self.tuning.wishes.budget.mul_f64(LONGEST_TRIAL).max(SHORTEST_TRIAL)
    }

    /// The best so far, with `name` given another value or put back as it was.
    fn side_with(&self, start: &Side, change: Option<(&str, Option<&str>)>) -> Side {
        let best = self.tuning.best().into_iter().map(|trial| (trial.name.as_str(), trial.value.as_deref()));
        let lines = BTreeMap::from_iter(best.chain(change));
        let mut side = start.clone();
        for (name, value) in lines.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            side.settings.places.remove(name);
            side.settings.values.insert(name.to_owned(), value.to_owned());
        }
        side
    }

    /// Before any data is loaded. Returns the values of the settings that are one of a few words.
    fn vet_wishes(
        &mut self,
        prober: &Prober,
        start: &Side,
        blank: &Cluster,
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let choices = prober.choices((start, self.build), blank)?;
        let wishes = &self.tuning.wishes;
        if let Some(name) = wishes.varied.keys().chain(&wishes.kept).find(|name| !choices.contains_key(*name))
        {
            let meant = words::closest(name, choices.keys().map(String::as_str));
            let hint = meant.map(|meant| format!("\nhint: did you mean {meant}?")).unwrap_or_default();
            return Err(bad_input!("PostgreSQL {} has no {name}{hint}", self.build.info.version));
        }
        for (name, mut values) in wishes.varied.clone() {
            for value in &mut values {
                let side = prober.vet(
                    (&self.side_with(start, Some((&name, Some(value)))), self.build),
                    blank,
                    false,
                )?;
                // A percentage of the memory becomes an amount.
                *value = self.experiment.settings_of(&side).values.remove(&name).unwrap_or_default();
            }
            self.tuning.wishes.varied.insert(name, values);
        }
        Ok(choices)
    }

    fn look(&mut self, prober: &mut Prober, start: &Side) -> Result<Symptoms> {
        let (best, began) = (self.side_with(start, None), Instant::now());
        let (record, probed) = prober.look_at((&best, self.build))?;
        self.tuning.seconds += began.elapsed().as_secs_f64();
        Ok(Symptoms::of(&record, &probed.cases(), Machine::describe()?.cpus))
    }

    /// Measures `trial`'s change against the best so far, and stores what came of it.
    fn race(&mut self, prober: &mut Prober, start: &Side, mut trial: Trial, time: Duration) -> Result<()> {
        let (margin, began, adds) = (prober.margin(), Instant::now(), trial.value.is_some());
        let best = Side { name: "the best so far".to_owned(), ..self.side_with(start, None) };
        let changed = Side {
            name: trial.label(),
            ..self.side_with(start, Some((&trial.name, trial.value.as_deref())))
        };
        // A line stays by the same test that it came by.
        let pair = if adds { [&best, &changed] } else { [&changed, &best] }.map(|side| (side, self.build));
        let is_settled = |reading, rounds| race::outcome(reading, rounds, margin).is_some();
        match prober.race(pair, Some(time), &is_settled) {
            Ok((reading, probed)) => {
                let outcome = race::last_word(reading, probed.rounds(), margin);
                let is_met = |work: &Deferred| {
                    probed.cases().iter().all(|(_, it)| work.is_met(it, 0) && work.is_met(it, 1))
                };
                trial.outcome = match (outcome, Deferred::by(&trial.name).filter(|work| !is_met(work))) {
                    (_, Some(work)) if adds => TrialOutcome::Refused(work.reason().to_owned()),
                    (outcome, _) if adds => outcome,
                    (TrialOutcome::Taken | TrialOutcome::Close, _) => TrialOutcome::Poor,
                    _ => TrialOutcome::Taken,
                };
                let SpeedChange { size, .. } = reading;
                (trial.ratio, trial.rounds) = (Some(if adds { size } else { -size }.exp()), probed.rounds());
            }
            Err(error) => {
                interrupt::check()?;
                let cause = error.root_cause().to_string();
                if cause.contains("No space left on device") {
                    return Err(error);
                }
                let cause = words::printable(cause.lines().next().unwrap_or_default());
                trial.outcome = TrialOutcome::Refused(format!("it could not be measured: {cause}"));
            }
        }
        self.tuning.seconds += began.elapsed().as_secs_f64();
        self.tuning.trials.push(trial);
        (self.save)(&self.tuning).map(|()| self.tell())
    }

    fn tell(&self) {
        let (Some(trial), Some(gain)) = (self.tuning.trials.last(), self.tuning.course().pop()) else {
            return;
        };
        let change = trial.ratio.map(|ratio| format!("{}, ", words::speed_change(ratio))).unwrap_or_default();
        progress::note(&format!(
            "  {}: {change}{}",
            words::printable(&trial.label()),
            trial.outcome_in_words()
        ));
        if trial.outcome == TrialOutcome::Taken {
            let lines = Vec::from_iter(self.tuning.best().iter().map(|it| words::printable(&it.label())));
            let lines = if lines.is_empty() { "the start".to_owned() } else { lines.join(" ") };
            progress::note(&format!("Best so far, not yet proved: {lines} ({})", words::speed_change(gain)));
        }
    }

    /// Returns the last look, which was at the best so far.
    fn search(&mut self, prober: &mut Prober, start: &Side, blank: &Cluster) -> Result<Symptoms> {
        let choices = self.vet_wishes(prober, start, blank)?;
        prober.load_for((start, self.build))?;
        progress::note(&format!("Searching for at most {}", words::span(self.left_until(CUTTING_DOWN))));
        let is_long = self.experiment.cases().all(|case| case.point.time.is_some());
        let mut symptoms = self.look(prober, start)?;
        while self.tuning.trials.iter().all(|trial| trial.value.is_some()) {
            let list = candidates::shortlist(&symptoms, &self.tuning.wishes, &choices, is_long);
            let (due, left) = (race::due(&list.values, &self.tuning.trials), self.left_until(SEARCHING));
            self.tuning.left_alone.extend(list.left_alone);
            self.tuning.untried = due.iter().filter(|(_, trials)| *trials == 0).count();
            let Some((next, trials)) =
                due.first().filter(|_| !left.is_zero() || self.tuning.trials.is_empty())
            else {
                break;
            };
            let fair = (left * 2 / due.len() as u32)
                .clamp(SHORTEST_TRIAL, self.usual_trial() * (*trials as u32 + 1));
            let (name, value, reason) = (next.name.clone(), Some(next.value.clone()), next.reason.clone());
            self.race(prober, start, Trial { name, value, reason, ..Trial::default() }, fair.min(left))?;
            if self.tuning.trials.last().is_some_and(|trial| trial.outcome == TrialOutcome::Taken) {
                // Memory is reckoned by the largest plan that any configuration has had.
                let nodes_with_memory = symptoms.nodes_with_memory;
                symptoms = self.look(prober, start)?;
                symptoms.nodes_with_memory = symptoms.nodes_with_memory.max(nodes_with_memory);
            }
        }
        Ok(symptoms)
    }

    /// A later line may have made an earlier one needless.
    fn cut_down(&mut self, prober: &mut Prober, start: &Side, symptoms: &Symptoms) -> Result<()> {
        let mut names = Vec::from_iter(self.tuning.best().iter().map(|trial| trial.name.clone()));
        names.pop();
        names.retain(|name| !self.tuning.trials.iter().any(|it| it.name == *name && it.value.is_none()));
        // Fewer workers, for one, may be what makes room for another line.
        let own = self.experiment.settings_of(start).values;
        let may_need_more = |name: &String| {
            let was = own.get(name).map_or("2", String::as_str);
            name.starts_with("max_parallel_workers")
                && !memory::allows(symptoms, (name, was), self.tuning.wishes.memory_bytes)
        };
        names.retain(|name| !may_need_more(name));
        for (done, name) in names.iter().enumerate() {
            let time = (self.left_until(CUTTING_DOWN) / (names.len() - done) as u32).min(self.usual_trial());
            let trial = Trial {
                name: name.clone(),
                reason: "later lines may do its work".to_owned(),
                ..Trial::default()
            };
            self.race(prober, start, trial, time)?;
        }
        Ok(())
    }
}

impl Search for Tuner<'_> {
    fn build_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(self.build.folders().into_iter().collect())
    }

    fn propose(&mut self, prober: &mut Prober) -> Result<Proposal> {
        let given = (&self.experiment.sides[0], self.build);
        let blank = prober.blank(given)?;
        let start = prober.vet(given, &blank, false)?;
        let symptoms = self.search(prober, &start, &blank)?;
        self.cut_down(prober, &start, &symptoms)?;

        let (best, mut sides, mut lines) = (self.tuning.best(), vec![start.clone()], Vec::new());
        let tuned = format!("{} tuned", start.name);
        sides.extend((!best.is_empty()).then(|| Side { name: tuned, ..self.side_with(&start, None) }));
        for Trial { name, value, reason, .. } in &best {
            let without = if best.len() > 1 { sides.len() } else { 0 };
            let side = self.side_with(&start, Some((name, None)));
            sides.extend((without > 0).then(|| Side { name: format!("without {name}"), ..side }));
            let value = value.clone().unwrap_or_default();
            lines.push(TunedLine { name: name.clone(), value, reason: reason.clone(), without });
        }
        let mut tuning = Tuning { lines, is_searching: false, ..self.tuning.clone() };
        tuning.memory_needed = memory::needed(&symptoms, None) as u64;
        for trial in &tuning.trials {
            if let TrialOutcome::Refused(reason) = &trial.outcome {
                tuning.left_alone.entry(trial.name.clone()).or_insert(reason.clone());
            }
        }
        Ok(Proposal { went_by_plans: false, sides, inquiry: Inquiry::Tuning(Box::new(tuning)) })
    }
}
