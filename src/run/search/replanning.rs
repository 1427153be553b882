//! For queries that two builds plan differently, looks for a planner setting that brings the old speed back.

use super::interface::{Proposal, Search};
use super::prober::Prober;
use super::workings::Working;
use crate::experiment::inquiry::{Inquiry, Replanned, Replanning};
use crate::experiment::{Experiment, Side};
use crate::server::Build;
use crate::{progress, words};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// Beside the other value of each `enable_` setting.
const OTHER_SETTINGS: [(&str, &str); 8] = [
    ("jit", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("random_page_cost", "1.1"),
    ("work_mem", "256MB"),
    ("from_collapse_limit", "1"),
    ("join_collapse_limit", "1"),
    ("plan_cache_mode", "force_custom_plan"),
    ("geqo", "off"),
];
/// One run tells no smaller gain from noise.
const CLEARLY: f64 = 1.25;
/// A third plan must be so many times as fast as the old one to be preferred.
const OLD_PLAN: f64 = 3.0;

pub struct AmongPlannerSettings<'a> {
    pub experiment: &'a Experiment,
    pub builds: Vec<Build>,
}

impl Search for AmongPlannerSettings<'_> {
    fn build_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(self.builds.iter().flat_map(Build::folders).collect())
    }

    fn propose(&mut self, prober: &mut Prober) -> Result<Proposal> {
        let (mut sides, build) = (self.experiment.sides.clone(), &self.builds[1]);
        let (mut looks, mut vetted) = (Vec::new(), Vec::new());
        for candidate in sides.iter().zip(&self.builds) {
            vetted.push(prober.vet(candidate, &prober.blank(candidate)?, false)?);
            looks.push(prober.workings((&vetted[looks.len()], candidate.1), None, None)?);
        }
        let ((old_record, old), (record, new)) = (&looks[0], &looks[1]);
        let changed = new.iter().filter(|(name, new)| old.get(*name).is_some_and(|old| !old.is_like(new)));
        let changed = Vec::from_iter(changed.map(|(name, _)| name.clone()));
        let ms = |working: &Working| working.ms.unwrap_or(f64::INFINITY);
        let lost = Vec::from_iter(
            changed.iter().filter(|name| ms(&new[*name]) * CLEARLY > ms(&old[*name])).cloned(),
        );

        let methods = record.settings.iter().filter(|(name, _)| name.starts_with("enable_"));
        let methods = methods.map(|(name, it)| (name.as_str(), if it.value == "on" { "off" } else { "on" }));
        let others = OTHER_SETTINGS
            .into_iter()
            .filter(|(name, value)| record.settings.get(*name).is_some_and(|it| it.value != *value));
        let settings = Vec::from_iter(others.chain(methods).filter(|_| !lost.is_empty()));
        let side_with = |(name, value): (&str, &str)| {
            let mut side = Side { name: format!("{} {name}={value}", vetted[1].name), ..vetted[1].clone() };
            side.settings.values.insert(name.to_owned(), value.to_owned());
            side
        };
        // What takes longer than the new plan is of no use.
        let slowest =
            lost.iter().map(|name| new[name].ms.unwrap_or(3.0 * ms(&old[name]))).filter(|it| it.is_finite());
        let limit = Duration::from_secs_f64(slowest.fold(200.0, f64::max) * 1.5 / 1e3);
        if !lost.is_empty() {
            progress::note(&format!(
                "Trying {} on {}",
                words::count(settings.len(), "planner setting"),
                words::list(&lost, "and")
            ));
        }
        let mut best = BTreeMap::<&String, (f64, (&str, &str), bool)>::new();
        for setting in &settings {
            let (_, tried) = prober.workings((&side_with(*setting), build), Some(&lost), Some(limit))?;
            for (name, working) in lost.iter().filter_map(|name| Some((name, tried.get(name)?))) {
                let has_old_plan = working.has_the_plans_of(&old[name]);
                // The old plan is easier to trust than one run of a third, and a setting that is new names the cause.
                let score = match (has_old_plan, old_record.settings.contains_key(setting.0)) {
                    (true, false) => ms(&old[name]) / (2.0 * OLD_PLAN),
                    (true, true) => ms(&old[name]) / OLD_PLAN,
                    (false, _) => ms(working),
                };
                if !working.is_like(&new[name])
                    && score * CLEARLY < best.get(name).map_or(ms(&new[name]), |it| it.0)
                {
                    progress::note(&format!("  {}={} gives {name} a quicker plan", setting.0, setting.1));
                    best.insert(name, (score, *setting, has_old_plan));
                }
            }
        }
        let mut cases = Vec::new();
        for name in &changed {
            let found = best.get(name);
            let side = found.map(|(_, setting, _)| side_with(*setting)).map(|cure| {
                sides.iter().position(|it| it.name == cure.name).unwrap_or_else(|| {
                    sides.push(cure);
                    sides.len() - 1
                })
            });
            cases.push(Replanned {
                workload: name.clone(),
                was_searched: lost.contains(name),
                side,
                setting: found.map(|(_, (name, value), _)| format!("{name}={value}")).unwrap_or_default(),
                has_old_plan: found.is_some_and(|it| it.2),
            });
        }
        Ok(Proposal {
            sides,
            inquiry: Inquiry::Replanning(Replanning { tried: settings.len(), cases }),
            went_by_plans: true,
        })
    }
}
