//! Loads the data. Sides that would end up with the same data share one template, so that the luck
//! of one load, such as ANALYZE's sample, cannot pass for a difference between them.

use super::settings;
use crate::builds::Build;
use crate::experiment::{Experiment, Side};
use crate::host::disk;
use crate::server::{self, Cluster, Recipe, Template, Yard};
use crate::{progress, words};
use anyhow::{Context, Result};
use std::path::Path;

/// A cluster fresh from initdb, with its first WAL.
const EMPTY_CLUSTER_BYTES: u64 = 60_000_000;
/// What a writing workload adds with the default max_wal_size, in the seconds that a round lasts.
const ROOM_FOR_WAL: u64 = 300_000_000;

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

pub struct Datasets<'a> {
    templates: Vec<Template<'a>>,
    /// For each side, its place in `templates`.
    of_side: Vec<usize>,
}

impl<'a> Datasets<'a> {
    pub fn load(experiment: &Experiment, builds: &'a [Build], yard: &'a Yard) -> Result<Self> {
        let sides = &experiment.sides;
        // The first side of each group loads for all of it.
        let mut loaders: Vec<usize> = Vec::new();
        let mut of_side = Vec::new();
        for (index, side) in sides.iter().enumerate() {
            let group = loaders.iter().position(|&loader| {
                builds[loader].info.path == builds[index].info.path
                    && load_alike(experiment, &sides[loader], side)
            });
            of_side.push(group.unwrap_or(loaders.len()));
            loaders.extend(group.is_none().then_some(index));
        }
        if !sides.is_empty() {
            require_disk(experiment, loaders.len(), yard.folder())?;
        }

        // Every side's settings are tried on an empty cluster before any data is loaded.
        let clusters = (loaders.iter())
            .map(|&index| {
                Cluster::create(yard, &builds[index], &sides[index].initdb)
                    .with_context(|| experiment.on(index))
            })
            .collect::<Result<Vec<_>>>()?;
        for (index, side) in sides.iter().enumerate() {
            settings::try_settings(experiment, side, &builds[index], &clusters[of_side[index]])
                .with_context(|| experiment.on(index))?;
        }

        let mut templates = Vec::new();
        for (group, (cluster, &index)) in clusters.into_iter().zip(&loaders).enumerate() {
            let members = sides.iter().zip(&of_side).filter(|(_, of)| **of == group);
            let names: Vec<&str> = members.map(|(side, _)| side.name.as_str()).collect();
            progress::note(&format!("Loading data for {}", words::list(&names, "and")));
            let recipe = Recipe {
                tables: experiment.tables.as_ref(),
                setup: experiment.setup_of(&sides[index]).collect(),
                settle: !experiment.no_settle,
                config: settings::config_of(experiment, &sides[index]),
            };
            templates.push(
                Template::load(cluster, &builds[index], &recipe).with_context(|| experiment.on(index))?,
            );
        }
        // Only now is it known how much the setup files added.
        let copies: u64 = of_side.iter().map(|group| templates[*group].bytes).sum();
        disk::require_free(yard.folder(), copies, "a working copy of the data for each side")?;
        Ok(Datasets { templates, of_side })
    }

    pub fn template_of(&self, side: usize) -> &Template<'a> {
        &self.templates[self.of_side[side]]
    }
}

/// Each template takes its own room, and each side a working copy.
pub fn require_disk(experiment: &Experiment, templates: usize, folder: &Path) -> Result<()> {
    let scale = experiment.tables.as_ref().map_or(0, |tables| tables.scale);
    let clusters = templates + experiment.sides.len();
    let needed = (EMPTY_CLUSTER_BYTES + server::bytes_at_scale(scale)) * clusters as u64
        + ROOM_FOR_WAL.min(u64::from(scale) * 30_000_000);
    let purpose = match scale {
        0 => format!("{clusters} empty clusters"),
        _ => format!("{clusters} copies of the data at scale {scale}"),
    };
    disk::require_free(folder, needed, &purpose)
}

pub fn load_alike(experiment: &Experiment, a: &Side, b: &Side) -> bool {
    let has_setup = experiment.setup_of(a).next().is_some();
    let setup_reads_settings = experiment.setup_of(a).any(|file| file.reads_settings);
    let shaping = |side| {
        let mut chosen = experiment.settings_of(side).values;
        // An extension's settings have a dot in their name, and we cannot know what they do.
        chosen.retain(|name, _| {
            setup_reads_settings
                || SHAPE_THE_DATA.contains(&name.as_str())
                || (has_setup && name.contains('.'))
        });
        chosen
    };
    a.initdb == b.initdb && a.setup == b.setup && shaping(a) == shaping(b)
}
