//! The order in which cases are measured: so that each kind of data is loaded once. No I/O.

use super::datasets::shapes_the_data;
use crate::experiment::{Case, Experiment, Method, Point, Workload};
use std::collections::BTreeSet;

/// The cases that use the same data.
pub struct Leg<'a> {
    pub stops: Vec<Stop<'a>>,
}

/// Those that also have the same settings.
pub struct Stop<'a> {
    /// Any of theirs.
    pub point: &'a Point,
    pub batches: Vec<Batch<'a>>,
}

/// One case, the steps of a sequence, or queries that share their rounds.
pub type Batch<'a> = Vec<Entry<'a>>;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// Among the experiment's cases.
    pub position: usize,
    pub case: Case<'a>,
}

pub fn of(experiment: &Experiment) -> Vec<Leg<'_>> {
    of_some(experiment, |_| true)
}

/// The pieces of work that shards can take. Only the steps of a sequence cannot be parted.
pub fn units(experiment: &Experiment) -> Vec<Batch<'_>> {
    let size = |batch: &Batch| if batch[0].case.workload.is_a_query() { 1 } else { batch.len() };
    let all = batches(experiment);
    all.iter().flat_map(|batch| batch.chunks(size(batch))).map(<[Entry]>::to_vec).collect()
}

/// With its shard's part of the rounds, the budget and the precision.
pub fn own_method(experiment: &Experiment) -> Method {
    match experiment.shard {
        Some(shard) => experiment.method.shared(shard.among_sharers(units(experiment).len())),
        None => experiment.method.clone(),
    }
}

/// The experiment's shard of it, without the batches in which nothing `is_due`.
pub fn of_some(experiment: &Experiment, is_due: impl Fn(Entry) -> bool) -> Vec<Leg<'_>> {
    let units = units(experiment);
    let is_taken =
        |(unit, _): &(usize, &Batch)| experiment.shard.is_none_or(|shard| shard.takes(*unit, units.len()));
    let taken = BTreeSet::from_iter(
        units.iter().enumerate().filter(is_taken).flat_map(|(_, unit)| unit).map(|it| it.position),
    );
    let data = |point: &Point| {
        let mut shaping = point.settings.clone();
        shaping.retain(|name, _| experiment.sides.iter().any(|side| shapes_the_data(experiment, side, name)));
        (point.scale, shaping)
    };
    let mut legs: Vec<Leg> = Vec::new();
    for mut batch in batches(experiment) {
        batch.retain(|entry| taken.contains(&entry.position));
        if !batch.iter().copied().any(&is_due) {
            continue;
        }
        let point = batch[0].case.point;
        let Some(leg) = legs.iter_mut().find(|leg| data(leg.stops[0].point) == data(point)) else {
            legs.push(Leg { stops: vec![Stop { point, batches: vec![batch] }] });
            continue;
        };
        match leg.stops.iter_mut().find(|stop| stop.point.settings == point.settings) {
            Some(stop) => stop.batches.push(batch),
            None => leg.stops.push(Stop { point, batches: vec![batch] }),
        }
    }
    legs
}

fn batches(experiment: &Experiment) -> Vec<Batch<'_>> {
    let (mut batches, mut first) = (Vec::new(), 0);
    let go_together = |a: &Workload, b: &Workload| {
        (a.in_sequence && b.in_sequence) || (a.is_a_query() && b.is_a_query() && a.points == b.points)
    };
    for steps in experiment.workloads.chunk_by(go_together) {
        let points = steps[0].points.len();
        for index in 0..points {
            batches.push(Vec::from_iter(steps.iter().enumerate().map(|(step, workload)| Entry {
                position: first + step * points + index,
                case: Case { workload, point: &workload.points[index] },
            })));
        }
        first += steps.len() * points;
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Files;
    use crate::experiment::description::Description;

    fn positions(text: &str) -> Vec<Vec<Vec<Vec<usize>>>> {
        let description = Description::parse("x", format!("sides = 17\n{text}").as_bytes(), None).unwrap();
        let experiment = description.resolve(Files::default(), false, false).unwrap();
        let stop = |stop: &Stop| {
            Vec::from_iter(
                stop.batches.iter().map(|batch| Vec::from_iter(batch.iter().map(|entry| entry.position))),
            )
        };
        of(&experiment).iter().map(|leg| leg.stops.iter().map(stop).collect()).collect()
    }

    #[test]
    fn data_is_loaded_again_only_for_a_scale_or_a_setting_that_shapes_it() {
        let two = "workloads = [{ builtin = 'select' }, { builtin = 'tpcb' }]";
        assert_eq!(positions(&format!("{two}\nscale = [1, 2]")), [[[[0], [2]]], [[[1], [3]]]]);
        assert_eq!(positions(&format!("{two}\nsweep.work_mem = [64, 99]")), [[[[0], [2]], [[1], [3]]]]);
        assert_eq!(positions("sweep.default_statistics_target = [1, 2]"), [[[[0]]], [[[1]]]]);
        assert_eq!(positions(&format!("{two}\nsequence = true\nclients = [1, 2]")), [[[[0, 2], [1, 3]]]]);
    }
}
