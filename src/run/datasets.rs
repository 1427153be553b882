//! Which sides load data. Those that would end up with the same data share one template, so that the luck
//! of one load, such as ANALYZE's sample, cannot pass for a difference between them.

use super::forecast;
use super::loading::{self, Order};
use crate::builds::Build;
use crate::experiment::{Experiment, Side};
use crate::server::{Cluster, Template, Yard};
use crate::words;
use anyhow::{Context, Result};
use std::collections::BTreeMap;

/// Settings that change what loading stores, and not only how fast it goes.
pub const SHAPE_THE_DATA: [&str; 17] = [
    "default_tablespace",
    "default_statistics_target",
    "default_toast_compression",
    "default_table_access_method",
    "default_text_search_config",
    "default_with_oids",
    "gin_pending_list_limit",
    "search_path",
    "shared_preload_libraries",
    "session_preload_libraries",
    "datestyle",
    "timezone",
    "standard_conforming_strings",
    "vacuum_freeze_min_age",
    "vacuum_freeze_table_age",
    "vacuum_truncate",
    "password_encryption",
];

/// The clusters that are to become templates, fresh from initdb.
pub struct Blanks<'a> {
    clusters: Vec<Cluster<'a>>,
    /// For each cluster, the side that loads it.
    loaders: Vec<usize>,
    /// For each side, its place in `clusters`.
    of_side: Vec<usize>,
}

pub struct Datasets<'a> {
    templates: Vec<Template<'a>>,
    of_side: Vec<usize>,
}

impl<'a> Blanks<'a> {
    /// `experiment` holds only sides that we start.
    pub fn create(experiment: &Experiment, builds: &'a [Build], yard: &'a Yard) -> Result<Self> {
        let (loaders, of_side) = group(experiment, |a, b| builds[a].info.path == builds[b].info.path);
        let create = |&index: &usize| {
            let side = &experiment.sides[index];
            Cluster::create(yard, &builds[index], &side.initdb, &side.storage)
                .with_context(|| experiment.on(index))
        };
        Ok(Blanks { clusters: loaders.iter().map(create).collect::<Result<_>>()?, loaders, of_side })
    }

    pub fn cluster_of(&self, side: usize) -> &Cluster<'a> {
        &self.clusters[self.of_side[side]]
    }

    pub fn load(self, experiment: &Experiment, builds: &'a [Build], yard: &'a Yard) -> Result<Datasets<'a>> {
        let (Blanks { clusters, loaders, of_side }, sides) = (self, &experiment.sides);
        let name = |group: usize| {
            let members = sides.iter().zip(&of_side).filter(|(_, of)| **of == group);
            words::list(&Vec::from_iter(members.map(|(side, _)| side.name.as_str())), "and")
        };
        let orders = clusters.into_iter().zip(&loaders).enumerate();
        let orders = orders.map(|(group, (blank, &side))| Order {
            blank,
            side,
            build: &builds[side],
            name: name(group),
        });
        let templates = loading::templates(experiment, orders.collect(), yard)?;
        // Only now is it known how much the setup files added.
        let template = |side: usize| &templates[of_side[side]];
        let copies = forecast::copies(experiment, &loaders, |side| template(side).is_read_in_place);
        let bytes = |side: usize| template(side).loaded.sizes.database_bytes;
        for room in forecast::on_each_disk(experiment, copies, bytes, yard.folder())? {
            room.require("as working copies of the data")?;
        }
        Ok(Datasets { templates, of_side })
    }
}

impl<'a> Datasets<'a> {
    pub fn template_of(&self, side: usize) -> &Template<'a> {
        &self.templates[self.of_side[side]]
    }
}

/// The first side of each group that shares a template, and each side's group.
pub fn group(experiment: &Experiment, same_build: impl Fn(usize, usize) -> bool) -> (Vec<usize>, Vec<usize>) {
    let (sides, mut loaders, mut of_side) = (&experiment.sides, Vec::new(), Vec::new());
    for (index, side) in sides.iter().enumerate() {
        let group = loaders
            .iter()
            .position(|&loader| same_build(loader, index) && load_alike(experiment, &sides[loader], side));
        of_side.push(group.unwrap_or(loaders.len()));
        loaders.extend(group.is_none().then_some(index));
    }
    (loaders, of_side)
}

pub fn shapes_the_data(experiment: &Experiment, side: &Side, setting: &str) -> bool {
    // An extension's settings have a dot in their name, and we cannot know what they do.
    SHAPE_THE_DATA.contains(&setting)
        || experiment.setup_of(side).any(|file| file.reads_settings || setting.contains('.'))
}

pub fn shaping_settings(experiment: &Experiment, side: &Side) -> BTreeMap<String, String> {
    let mut chosen = experiment.settings_of(side).values;
    chosen.retain(|name, _| shapes_the_data(experiment, side, name));
    chosen
}

pub fn load_alike(experiment: &Experiment, a: &Side, b: &Side) -> bool {
    let shaping = |side| shaping_settings(experiment, side);
    a.initdb == b.initdb && a.storage == b.storage && a.setup == b.setup && shaping(a) == shaping(b)
}
