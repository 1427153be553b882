//! The order in which cases are measured: so that each kind of data is loaded once. No I/O.

use crate::data::sharing::shapes_the_data;
use crate::experiment::{Case, Experiment, Method, Point, Workload};
use crate::measure::Grouping;
use std::collections::BTreeSet;

/// The cases that use the same data.
pub struct DataGroup<'a> {
    pub by_settings: Vec<SettingsGroup<'a>>,
}

/// Those that also have the same settings.
pub struct SettingsGroup<'a> {
    /// Any of theirs.
    pub point: &'a Point,
    pub batches: Vec<Batch<'a>>,
}

/// One case, the steps of a sequence, or queries that share their rounds.
pub type Batch<'a> = Vec<NumberedCase<'a>>;

#[derive(Clone, Copy)]
pub struct NumberedCase<'a> {
    /// Among the experiment's cases.
    pub position: usize,
    pub case: Case<'a>,
}

pub fn of(experiment: &Experiment) -> Vec<DataGroup<'_>> {
    of_some(experiment, |_| true)
}

/// The pieces of work that shards can take. Only the steps of a sequence cannot be parted.
pub fn units(experiment: &Experiment) -> Vec<Batch<'_>> {
    let size = |batch: &Batch| {
        if experiment.needs(batch[0].case).grouping == Grouping::SharedRounds { 1 } else { batch.len() }
    };
    let all = batches(experiment);
    all.iter().flat_map(|batch| batch.chunks(size(batch))).map(<[NumberedCase]>::to_vec).collect()
}

/// With its shard's part of the rounds, the budget and the precision.
pub fn own_method(experiment: &Experiment) -> Method {
    match experiment.shard {
        Some(shard) => experiment.method.shared(shard.among_sharers(units(experiment).len())),
        None => experiment.method.clone(),
    }
}

/// The experiment's shard of it, without the batches in which nothing `is_due`.
pub fn of_some(experiment: &Experiment, is_due: impl Fn(NumberedCase) -> bool) -> Vec<DataGroup<'_>> {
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
    let mut data_groups: Vec<DataGroup> = Vec::new();
    for mut batch in batches(experiment) {
        batch.retain(|entry| taken.contains(&entry.position));
        if !batch.iter().copied().any(&is_due) {
            continue;
        }
        let point = batch[0].case.point;
        let Some(data_group) =
            data_groups.iter_mut().find(|data_group| data(data_group.by_settings[0].point) == data(point))
        else {
            data_groups.push(DataGroup { by_settings: vec![SettingsGroup { point, batches: vec![batch] }] });
            continue;
        };
        match data_group
            .by_settings
            .iter_mut()
            .find(|settings_group| settings_group.point.settings == point.settings)
        {
            Some(settings_group) => settings_group.batches.push(batch),
            None => data_group.by_settings.push(SettingsGroup { point, batches: vec![batch] }),
        }
    }
    data_groups
}

/// Without the queries that have turned out to be only for planning.
pub fn runnable<'a>(batches: &[Batch<'a>]) -> Vec<Batch<'a>> {
    let can_run =
        |it: &NumberedCase| !it.case.workload.is_a_query() || it.case.workload.drawn_scripts().count() > 0;
    let kept = batches.iter().map(|batch| Batch::from_iter(batch.iter().copied().filter(can_run)));
    kept.filter(|batch| !batch.is_empty()).collect()
}

fn batches(experiment: &Experiment) -> Vec<Batch<'_>> {
    let (mut batches, mut first) = (Vec::new(), 0);
    let go_together = |a: &Workload, b: &Workload| match [a, b].map(|it| experiment.needs_of(it).grouping) {
        [Grouping::Sequence, Grouping::Sequence] => true,
        [Grouping::SharedRounds, Grouping::SharedRounds] => a.points == b.points,
        _ => false,
    };
    for steps in experiment.workloads.chunk_by(go_together) {
        let points = steps[0].points.len();
        for index in 0..points {
            batches.push(Vec::from_iter(steps.iter().enumerate().map(|(step, workload)| NumberedCase {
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
        let settings_group = |settings_group: &SettingsGroup| {
            Vec::from_iter(
                settings_group
                    .batches
                    .iter()
                    .map(|batch| Vec::from_iter(batch.iter().map(|entry| entry.position))),
            )
        };
        of(&experiment)
            .iter()
            .map(|data_group| data_group.by_settings.iter().map(settings_group).collect())
            .collect()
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
