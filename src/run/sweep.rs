//! Measures the points of a sweep over settings in the same rounds, as one case with a side for each side at each point.

use super::itinerary::{self, Batch, NumberedCase};
use super::ready::{ReadySides, WritingShares};
use super::{forecast, resources};
use crate::experiment::{Case, Experiment, Method, Point, Side};
use crate::measure::{self, CaseRun, PreparedCase, Save};
use crate::progress;
use crate::store::{CaseRecord, Ending};
use anyhow::Result;
use rand::rngs::StdRng;
use std::collections::BTreeMap;

/// One batch of cases at one point.
pub struct SweptPoint<'a> {
    pub ready: &'a ReadySides<'a>,
    pub batch: &'a Batch<'a>,
    pub records: Vec<CaseRecord>,
}

impl SweptPoint<'_> {
    /// Whether nothing but the settings tells them apart.
    pub fn is_swept_with(&self, other: &SweptPoint) -> bool {
        let [own, other] = [self, other].map(|point| {
            Vec::from_iter(
                point.batch.iter().map(|it| (std::ptr::from_ref(it.case.workload), unswept(it.case.point))),
            )
        });
        own == other
    }

    pub fn rounds_done(&self) -> usize {
        self.records.iter().map(|record| record.rounds.len()).sum()
    }

    fn can_share_rounds(&self) -> bool {
        self.records.iter().all(|record| record.dropouts.is_empty() && !record.is_invalid())
            && self.records.iter().any(|record| record.ending.is_none())
    }
}

fn unswept(point: &Point) -> Point {
    Point { settings: BTreeMap::new(), ..point.clone() }
}

/// Points that meet trouble are left out from then on. What is still open afterwards has to be measured by itself.
pub fn measure_together(
    whole: &Experiment,
    points: &mut [SweptPoint],
    shares: &WritingShares,
    random: &mut StdRng,
    save: &mut Save,
) -> Result<()> {
    // On an existing server, the points would share one schema and its free connections.
    if whole.has_existing_sides() || !whole.needs(points[0].batch[0].case).is_compared {
        return Ok(());
    }
    for _ in 1..points.len() {
        let mut level = BTreeMap::<_, Vec<_>>::new();
        for point in points.iter_mut().filter(|point| point.can_share_rounds()) {
            level
                .entry(Vec::from_iter(point.records.iter().map(CaseRecord::progress)))
                .or_default()
                .push(point);
        }
        let Some(mut together) = level.into_values().find(|points| points.len() > 1) else { break };
        if let Some(lack) = measure_level_points(whole, &mut together, shares, random, save)? {
            progress::note(&format!("The points of the sweep are measured one after another, since {lack}"));
            break;
        }
    }
    Ok(())
}

/// Returns what the machine lacks for that, if anything.
fn measure_level_points(
    whole: &Experiment,
    points: &mut [&mut SweptPoint],
    shares: &WritingShares,
    random: &mut StdRng,
    save: &mut Save,
) -> Result<Option<&'static str>> {
    let experiment = with_all_sides(whole, points);
    let ready = ReadySides::of_points(&experiment, &Vec::from_iter(points.iter().map(|point| point.ready)));
    let (first, count) = (points[0].batch, points.len());
    let at = Vec::from_iter(first.iter().map(|entry| unswept(entry.case.point)));
    let batch = Vec::from_iter(
        first
            .iter()
            .zip(&at)
            .map(|(entry, point)| NumberedCase { case: Case { point, ..entry.case }, ..*entry }),
    );
    let of_member = |member: usize| {
        CaseRecord::of_points(&Vec::from_iter(points.iter().map(|point| &point.records[member])))
    };
    let records = Vec::from_iter((0..batch.len()).map(of_member));
    ready.with_runs(&experiment, &batch, records, shares, |runs| {
        for CaseRun { case, .. } in &mut *runs {
            if let Some(lack) = lack_of_room(case, whole.sides.len())? {
                return Ok(Some(lack));
            }
            case.title += &format!(", at {count} points of the sweep");
        }
        let stop = runs[0].runner.stop_rule(&experiment.method);
        measure::measure(runs, &stop, random, &mut |changed| {
            for (index, point) in points.iter_mut().enumerate() {
                for (member, all) in changed {
                    let record = &mut point.records[*member];
                    record.catch_up(all, index, count);
                    record.ending = ending_at(index, all, record, whole, &experiment);
                }
            }
            let records = points.iter().flat_map(|point| {
                changed.iter().map(|(member, _)| (point.batch[*member].position, &point.records[*member]))
            });
            save(&Vec::from_iter(records))
        })?;
        Ok(None)
    })
}

fn with_all_sides(whole: &Experiment, points: &[&mut SweptPoint]) -> Experiment {
    let sides_at = |point: &Point| {
        let settings =
            point.settings.iter().map(|(name, value)| crate::experiment::Param::new(name, value).to_string());
        let settings = Vec::from_iter(settings).join(" ");
        whole
            .at(point)
            .sides
            .into_iter()
            .map(move |side| Side { name: format!("{} with {settings}", side.name), ..side })
    };
    let method = itinerary::own_method(whole);
    Experiment {
        sides: points.iter().flat_map(|point| sides_at(point.batch[0].case.point)).collect(),
        method: Method {
            budget: method.budget.map(|budget| budget * points.len() as u32),
            other_points: points.len() - 1,
            ..method
        },
        shard: None,
        ..whole.clone()
    }
}

/// Sharing rounds must not cost the `sides` of one point their schedule.
fn lack_of_room(case: &PreparedCase, sides: usize) -> Result<Option<&'static str>> {
    let (all, asked) = (Vec::from_iter(0..case.sides.len()), case.experiment.method.schedule);
    let obstacles = case.obstacles(&all)?;
    if obstacles != case.obstacles(&all[..sides])? && (sides > 1 || asked.is_some()) {
        return Ok(Some("the memory cannot hold all their servers at once"));
    }
    let together = &all[..obstacles.choose(asked).0.running_together(all.len())];
    if resources::require_open_files(&case.needs, case.load, together.len()).is_err() {
        return Ok(Some("all their clients would need too many open files"));
    }
    let bytes = |side: usize| {
        let loaded = case.sides[side].managed().map_or(0, |side| side.template.loaded.sizes.database_bytes);
        loaded + forecast::bytes_added(case.experiment, &case.experiment.sides[side], case.needs)
    };
    let copies =
        forecast::on_each_disk(case.experiment, together.iter().copied(), bytes, &case.env.home.scratch()?)?;
    let fits = together.len() == 1 || copies.iter().all(|room| room.require("").is_ok());
    Ok((!fits).then_some("the disk cannot hold a copy of the data for each"))
}

/// Trouble ends the shared rounds, but only the point that met it has to answer for it.
fn ending_at(
    point: usize,
    all: &CaseRecord,
    own: &CaseRecord,
    whole: &Experiment,
    shared: &Experiment,
) -> Option<Ending> {
    match &all.ending {
        Some(Ending::Invalid { cause }) => {
            let named =
                (0..shared.sides.len()).find(|side| cause.contains(&format!("{}:", shared.on(*side))));
            all.ending.clone().filter(|_| named.is_none_or(|side| side / whole.sides.len() == point))
        }
        Some(Ending::DroppedOut) => measure::ending_after(&own.dropouts, whole),
        ending => ending.clone(),
    }
}
