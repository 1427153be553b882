//! Finds the settings that make the difference between two sides.
//!
//! For queries, plans and buffers tell without timing. Otherwise the settings are put in a row, and switched on
//! from the left. Somewhere along the row the speed takes a step, which halving finds. If that setting does
//! nothing by itself, its partner is among those before it, and is found in the same way. Then it all begins
//! again with what is still unexplained.

use super::interface::{self, Proposal, Search};
use super::narrowing::{self, Bracket, SpeedChange};
use super::prober::{self, Prober};
use super::replanning::AmongPlannerSettings;
use super::workings::{self, Workings};
use crate::builds;
use crate::experiment::inquiry::{Attribution, ChangedWorking, Changes, Group, Inquiry};
use crate::experiment::{Experiment, Side, Workload};
use crate::host::home::Home;
use crate::server::{Build, Cluster};
use crate::{bad_input, progress, words};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const MOST_GROUPS: usize = 8;
const MOST_PARTNERS: usize = 3;
/// Of a difference, on the log scale. Showing that less is left would take long.
const NEGLIGIBLE_SHARE: f64 = 0.05;

/// `experiment` has the base and the changed side.
pub fn attribute(experiment: &Experiment, seed: u64, home: &Home) -> Result<Experiment> {
    let (base, changed) = (&experiment.sides[0], &experiment.sides[1]);
    let has_the_same_settings = differences(experiment, base, changed).is_empty();
    if has_the_same_settings && (base.is_built_like(changed) || !goes_by_plans(experiment)) {
        return Err(bad_input!(
            "the two sides have the same settings\n\
             hint: give the second its own, as in `attribute 17 '17 tuned.conf'`; with --queries, planner settings are tried on it; \
             `bisect` searches among builds"
        ));
    }
    let builds = builds::obtain(&experiment.sides, home)?;
    match has_the_same_settings {
        true => interface::confirmation(AmongPlannerSettings { experiment, builds }, experiment, seed, home),
        false => interface::confirmation(AmongSettings { experiment, builds }, experiment, seed, home),
    }
}

/// A load that commits has many costs that no plan shows.
fn goes_by_plans(experiment: &Experiment) -> bool {
    let is_a_query = |it: &Workload| it.is_a_query() || (it.only_queries() && !it.is_built_in());
    experiment.method.plans && experiment.workloads.iter().all(is_a_query)
}

struct AmongSettings<'a> {
    experiment: &'a Experiment,
    builds: Vec<Build>,
}

impl Search for AmongSettings<'_> {
    fn build_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(self.builds.iter().flat_map(Build::folders).collect())
    }

    fn propose(&mut self, prober: &mut Prober) -> Result<Proposal> {
        let AmongSettings { experiment, builds } = &*self;
        let (sides, build) = (&experiment.sides, &builds[1]);
        let base = prober.vet((&sides[0], &builds[0]), &prober.blank((&sides[0], &builds[0]))?, false)?;
        let blank = prober.blank((&sides[1], build))?;
        let changed = prober.vet((&sides[1], build), &blank, false)?;

        // Settings are tried on the changed side's build, which knows all of them.
        let name = format!("{} with the first side's settings", changed.build);
        let mut ground = prober.vet(
            (&Side { name, settings: base.settings.clone(), ..changed.clone() }, build),
            &blank,
            true,
        )?;
        ground.settings.values.retain(|name, _| !ground.skipped.contains(name));
        let units = differences(experiment, &ground, &changed)
            .into_iter()
            .map(|change| Changes::from([change]))
            .collect();
        let mut search = SettingsRow { prober, build, blank, ground, units, starts: BTreeMap::new() };
        let differing = search.units.len();
        progress::note(&format!("Searching among {}", words::count(differing, "differing setting")));
        search.join_inseparable()?;
        let mut by_plans = if goes_by_plans(experiment) { search.find_by_plans()? } else { BTreeMap::new() };
        let (went_by_plans, found) =
            (!by_plans.is_empty(), Vec::from_iter(by_plans.keys().map(|unit| vec![*unit])));
        let found = if went_by_plans && experiment.method.budget.is_none() {
            found
        } else {
            search.find_all(found)?
        };

        let is_on_base = builds[0].info.path == build.info.path && have_the_same_options(&base, &changed);
        let (all, kept) = (Vec::from_iter(0..search.units.len()), found.concat());
        let mut sets: Vec<Option<BTreeSet<usize>>> =
            vec![is_on_base.then(BTreeSet::new), Some(all.into_iter().collect())];
        let mut sides = sides.clone();
        let mut side_with = |units: &[usize]| {
            let set = Some(BTreeSet::from_iter(units.iter().copied()));
            sets.iter().position(|known| *known == set).unwrap_or_else(|| {
                sets.push(set);
                sides.push(search.side_with(units));
                sides.len() - 1
            })
        };
        let (ground, kept_side) = (side_with(&[]), side_with(&kept));
        let group = |units: &Vec<usize>| Group {
            changes: search.changes(units),
            without: side_with(&Vec::from_iter(kept.iter().copied().filter(|unit| !units.contains(unit)))),
            is_inseparable: units.len() == 1,
            workings: by_plans.remove(&units[0]).unwrap_or_default(),
        };
        let attribution =
            Attribution { differing, ground, kept: kept_side, groups: found.iter().map(group).collect() };
        Ok(Proposal { sides, inquiry: Inquiry::Attribution(attribution), went_by_plans })
    }
}

fn differences(experiment: &Experiment, from: &Side, to: &Side) -> Changes {
    let [from, to] = [from, to].map(|side| experiment.settings_of(side).values);
    let names = from.keys().chain(to.keys()).filter(|name| from.get(*name) != to.get(*name));
    names.map(|name| (name.clone(), to.get(name).cloned())).collect()
}

fn have_the_same_options(a: &Side, b: &Side) -> bool {
    (&a.initdb, a.protocol, &a.setup, &a.storage, a.sampling)
        == (&b.initdb, b.protocol, &b.setup, &b.storage, b.sampling)
}

struct SettingsRow<'a, 'b> {
    prober: &'b mut Prober<'a>,
    build: &'b Build,
    /// To try starts on.
    blank: Cluster<'a>,
    ground: Side,
    /// Each is one change, or several that cannot start apart. Below, they go by their places here.
    units: Vec<Changes>,
    /// Whether the server started, for the changes that were tried.
    starts: BTreeMap<Changes, bool>,
}

impl SettingsRow<'_, '_> {
    fn changes(&self, units: &[usize]) -> Changes {
        units.iter().flat_map(|unit| self.units[*unit].clone()).collect()
    }

    fn label(&self, units: &[usize], between: &str) -> String {
        const MOST_NAMED: usize = 4;
        match &Vec::from_iter(self.changes(units).into_keys())[..] {
            [] => "none".to_owned(),
            names @ [first, .., last] if names.len() > MOST_NAMED => {
                format!("{} settings, {first} to {last}", names.len())
            }
            names => names.join(between),
        }
    }

    fn side_with(&self, units: &[usize]) -> Side {
        let mut side = self.ground.clone();
        for (name, value) in self.changes(units) {
            side.settings.places.remove(&name);
            match value {
                Some(value) => side.settings.values.insert(name, value),
                None => side.settings.values.remove(&name),
            };
        }
        if units.is_empty() {
            side
        } else {
            Side { name: format!("only {}", self.label(units, " + ")), ..side }
        }
    }

    fn can_start(&mut self, units: &[usize]) -> Result<bool> {
        let changes = self.changes(units);
        if let Some(known) = self.starts.get(&changes) {
            return Ok(*known);
        }
        let starts = self.prober.can_start((&self.side_with(units), self.build), &self.blank)?;
        self.starts.insert(changes, starts);
        Ok(starts)
    }

    /// Joins each change that does not start alone with the fewest others that let it.
    fn join_inseparable(&mut self) -> Result<()> {
        let mut unit = 0;
        while unit < self.units.len() {
            if self.can_start(&[unit])? {
                unit += 1;
                continue;
            }
            let (mut needed, mut size) = (Vec::from_iter(0..self.units.len()), usize::MAX);
            // One may be needed only by another that goes later.
            while needed.len() < std::mem::replace(&mut size, needed.len()) {
                for other in needed.clone().into_iter().filter(|other| *other != unit) {
                    let fewer = Vec::from_iter(needed.iter().copied().filter(|kept| *kept != other));
                    needed = if self.can_start(&fewer)? { fewer } else { needed };
                }
            }
            progress::note(&format!("  {} cannot start apart", self.label(&needed, ", ")));
            self.units[unit] = self.changes(&needed);
            needed.retain(|other| *other != unit);
            for other in needed.into_iter().rev() {
                self.units.remove(other);
                unit -= usize::from(other < unit);
            }
            unit += 1;
        }
        Ok(())
    }

    /// Of adding `more` to `given`. None if the server does not start with one of the two.
    fn measure(
        &mut self,
        given: &[usize],
        more: &[usize],
        is_settled: impl Fn(SpeedChange) -> bool,
    ) -> Result<Option<SpeedChange>> {
        let both = [given, more].concat();
        if !self.can_start(given)? || !self.can_start(&both)? {
            return Ok(None);
        }
        let [from, to] = [given, &both].map(|units| self.side_with(units));
        let reading = self.prober.measure([(&from, self.build), (&to, self.build)], is_settled)?;
        prober::tell(&self.label(more, ", "), reading);
        Ok(Some(reading))
    }

    /// The size of the difference that adding `more` makes, if it makes one. `beside` is a known difference.
    fn effect(&mut self, given: &[usize], more: &[usize], beside: f64) -> Result<Option<f64>> {
        let margin = self.prober.margin();
        let reading = self.measure(given, more, |reading| {
            reading.settles_whether(margin, beside.abs() * NEGLIGIBLE_SHARE)
        })?;
        Ok(reading.filter(|reading| reading.is_a_difference(margin)).map(|reading| reading.size))
    }

    /// Where in `row`, added to `given` from the left, a difference of `size` comes about.
    fn narrow(&mut self, given: &[usize], row: &[usize], size: f64) -> Result<Bracket> {
        let margin = self.prober.margin();
        narrowing::narrow(Bracket { before: 0, after: row.len(), size }, |step, middle| {
            let so_far = [given, &row[..step.before]].concat();
            self.measure(&so_far, &row[step.before..middle], |reading| {
                reading.settles_where(step.size, margin)
            })
        })
    }

    /// The units that change how some case is carried out, each with those cases. Nothing is timed.
    fn find_by_plans(&mut self) -> Result<BTreeMap<usize, Vec<ChangedWorking>>> {
        let (all, mut seen) = (Vec::from_iter(0..self.units.len()), BTreeMap::<Changes, Workings>::new());
        let mut look = |units: &[usize]| {
            let changes = self.changes(units);
            if !seen.contains_key(&changes) && self.can_start(units)? {
                seen.insert(
                    changes.clone(),
                    self.prober.workings((&self.side_with(units), self.build), None, None)?.1,
                );
            }
            anyhow::Ok(seen.get(&changes).cloned().unwrap_or_default())
        };
        let (before, mut found) = (look(&[])?, BTreeMap::<_, Vec<_>>::new());
        for (name, to) in look(&all)? {
            let Some(from) = before.get(&name).filter(|from| !from.is_like(&to)) else { continue };
            let mut is_enough =
                |units: &[usize]| anyhow::Ok(look(units)?.get(&name).is_some_and(|it| it.is_like(&to)));
            for unit in workings::fewest(&[], &all, &mut is_enough)? {
                let (has_another_plan, buffers) = (!from.has_the_plans_of(&to), [from.buffers, to.buffers]);
                found.entry(unit).or_default().push(ChangedWorking {
                    workload: name.clone(),
                    has_another_plan,
                    buffers,
                });
            }
        }
        for (unit, changed) in &found {
            let names = Vec::from_iter(changed.iter().map(|it| &it.workload));
            progress::note(&format!(
                "  {} changes how {} is carried out",
                self.label(&[*unit], ", "),
                words::list(&names, "and")
            ));
        }
        Ok(found)
    }

    /// Goes on from those that are `found`.
    fn find_all(&mut self, mut found: Vec<Vec<usize>>) -> Result<Vec<Vec<usize>>> {
        let (mut largest, mut false_trails) = (0.0_f64, 0);
        while found.len() < MOST_GROUPS && false_trails < 2 {
            let kept = found.concat();
            let row = Vec::from_iter((0..self.units.len()).filter(|unit| !kept.contains(unit)));
            let rest = if row.is_empty() { None } else { self.effect(&kept, &row, largest)? };
            let Some(rest) = rest else { break };
            largest = largest.max(rest.abs());
            match self.find_one(&kept, &row, rest)? {
                Some(group) => found.push(group),
                None => false_trails += 1,
            }
        }
        Ok(found)
    }

    /// The units in `row` that together make its largest step. None if noise led the search astray.
    fn find_one(&mut self, kept: &[usize], row: &[usize], size: f64) -> Result<Option<Vec<usize>>> {
        let step = self.narrow(kept, row, size)?;
        let (mut group, mut earlier) = (row[step.before..step.after].to_vec(), &row[..step.before]);
        for partners in 0..=MOST_PARTNERS {
            if earlier.is_empty() || self.effect(kept, &group, 4.0 * step.size)?.is_some() {
                return Ok(Some(group));
            }
            if partners == 0 && self.effect(&[kept, earlier].concat(), &group, step.size)?.is_none() {
                break;
            }
            let partner = self.narrow(&[kept, &group].concat(), earlier, step.size)?;
            group.extend(&earlier[partner.before..partner.after]);
            earlier = &earlier[..partner.before];
        }
        Ok(None)
    }
}
