//! Finds the neighbours in a row of sides or commits between which the speed changes most.

use super::interface::{self, Proposal, Search};
use super::narrowing::{self, Bracket};
use super::prober::{self, Prober};
use crate::builds::{self, IncrementalBuild, SourceBuilder};
use crate::experiment::inquiry::{Bisection, Inquiry};
use crate::experiment::{BuildSource, Experiment, Side};
use crate::host::home::Home;
use crate::host::interrupt;
use crate::server::Build;
use crate::{bad_input, progress, words};
use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// It makes objects follow their headers, and keeps these builds apart from those made from scratch.
const TRACK_HEADERS: &str = "--enable-depend";
const SHORT_ID: usize = 10;

pub fn bisect_sides(experiment: &Experiment, seed: u64, home: &Home) -> Result<Experiment> {
    let (sides, builder) = (&experiment.sides, SourceBuilder::open(home)?);
    // A mistake in any side is refused now. Only those that the search comes to are compiled.
    let (compiled, ready): (Vec<&Side>, Vec<&Side>) = sides.iter().partition(|side| side.build.is_compiled());
    compiled.iter().try_for_each(|side| builder.order(&side.build, &side.compilation).map(drop))?;
    let ready = builds::obtain(ready, home)?;
    let obtain = |side: &Side| builds::obtain([side], home)?.pop().context("there is no build");
    let search = AlongARow { row: sides, subjects: Vec::new(), elsewhere: &ready, obtain, home };
    interface::confirmation(search, experiment, seed, home)
}

/// `experiment` has the old and the new commit as its sides. Those in between are like the first.
pub fn bisect_commits(experiment: &Experiment, seed: u64, home: &Home) -> Result<Experiment> {
    let [BuildSource::Git { repository, reference: old }, BuildSource::Git { reference: new, .. }] =
        [0, 1].map(|side| &experiment.sides[side].build)
    else {
        bail!("the sides are not commits");
    };
    let builder = SourceBuilder::open(home)?;
    let commits = builder.history(repository, old, new)?;
    if commits.len() < 2 {
        return Err(bad_input!("{old} and {new} are the same commit"));
    }
    let side = |commit: &builds::Commit| {
        let mut side = experiment.sides[0].clone();
        side.name = commit.id.chars().take(SHORT_ID).collect();
        side.build = BuildSource::Git { repository: repository.clone(), reference: commit.id.clone() };
        side.compilation.configure.push(TRACK_HEADERS.to_owned());
        side
    };
    let mut incremental = IncrementalBuild::new(home)?;
    let (extras, cache) = (builder.order_extensions(&experiment.sides[0])?, builds::Cache::open(home)?);
    let obtain = |side: &Side| {
        let build =
            builder.deliver_from(&builder.order(&side.build, &side.compilation)?, &mut incremental)?;
        builder.extend(build, &extras, &cache)
    };
    let row = &Vec::from_iter(commits.iter().map(side));
    let subjects = commits.iter().map(|commit| words::printable(&commit.subject)).collect();
    interface::confirmation(AlongARow { row, subjects, elsewhere: &[], obtain, home }, experiment, seed, home)
}

struct AlongARow<'a, Obtain> {
    row: &'a [Side],
    /// One for each, if they are commits.
    subjects: Vec<String>,
    /// Builds that may lie outside our folder.
    elsewhere: &'a [Build],
    obtain: Obtain,
    home: &'a Home,
}

impl<Obtain: FnMut(&Side) -> Result<Build>> Search for AlongARow<'_, Obtain> {
    fn build_folders(&self) -> Result<Vec<PathBuf>> {
        let ours = self.home.builds()?;
        std::fs::create_dir_all(&ours)?;
        let ours = ours.canonicalize()?;
        let others = self.elsewhere.iter().flat_map(Build::folders).filter(|path| !path.starts_with(&ours));
        Ok(others.chain([ours.clone()]).collect())
    }

    fn propose(&mut self, prober: &mut Prober) -> Result<Proposal> {
        let AlongARow { row, subjects, obtain, .. } = self;
        let (mut ready, last) = (BTreeMap::new(), row.len() - 1);
        let margin = prober.margin();
        let mut measure = |from: usize, to: usize, size: Option<f64>| {
            for place in [from, to] {
                if let std::collections::btree_map::Entry::Vacant(entry) = ready.entry(place) {
                    let build = obtain(&row[place])?;
                    entry.insert((
                        prober.vet((&row[place], &build), &prober.blank((&row[place], &build))?, false)?,
                        build,
                    ));
                }
            }
            let reading =
                prober.measure([from, to].map(|place| (&ready[&place].0, &ready[&place].1)), |reading| {
                    match size {
                        Some(size) => reading.settles_where(size, margin),
                        None => reading.settles_whether(margin, 0.0),
                    }
                })?;
            prober::tell(&format!("{} against {}", row[to].name, row[from].name), reading);
            anyhow::Ok(reading)
        };

        let (mut step, mut has_searched) = (Bracket { before: 0, after: last, size: 0.0 }, false);
        if last > 1 {
            progress::note(&format!(
                "Searching among {} candidates, in about {}",
                row.len(),
                words::count(last.next_power_of_two().ilog2() as usize + 1, "step")
            ));
            let ends = measure(0, last, None)?;
            (step.size, has_searched) = (ends.size, ends.is_a_difference(margin));
        }
        let whole = step.size;
        if has_searched {
            step = narrowing::narrow(step, |step, middle| {
                measure(step.before, middle, Some(step.size)).map(Some).or_else(|trouble| {
                    interrupt::check()?;
                    let reason = crate::password::hide(&format!("{trouble:#}"));
                    progress::note(&format!(
                        "  Skipping {}: {}",
                        row[middle].name,
                        reason.split("\nhint:").next().unwrap_or_default()
                    ));
                    Ok(None)
                })
            })?;
        }

        let mut places = vec![step.before, step.after];
        places.extend([0, last].into_iter().filter(|end| ![step.before, step.after].contains(end)));
        let side_at = |place: usize| places.iter().position(|known| *known == place).unwrap_or_default();
        let skipped =
            row[step.before + 1..step.after].iter().filter(|_| has_searched).map(|side| side.name.clone());
        let bisection = Bisection {
            candidates: row.len(),
            first: side_at(0),
            last: side_at(last),
            has_searched,
            saw_several_steps: step.size / whole < 0.5,
            skipped: skipped.collect(),
            subject: subjects.get(step.after).cloned(),
        };
        let sides = places.iter().map(|place| row[*place].clone()).collect();
        Ok(Proposal { went_by_plans: false, sides, inquiry: Inquiry::Bisection(bisection) })
    }
}
