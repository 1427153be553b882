//! The templates of a run's sides.

use super::forecast;
use super::loading::{self, LoadOrder};
use crate::data::{Template, sharing};
use crate::experiment::Experiment;
use crate::server::{Build, Cluster, ServerEnv};
use crate::words;
use anyhow::{Context, Result};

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
    pub fn create(experiment: &Experiment, builds: &'a [Build], env: &'a ServerEnv) -> Result<Self> {
        let (loaders, of_side) =
            sharing::group(experiment, |a, b| builds[a].info.path == builds[b].info.path);
        let create = |&index: &usize| {
            let side = &experiment.sides[index];
            Cluster::create(env, &builds[index], &side.initdb, &side.storage)
                .with_context(|| experiment.on(index))
        };
        Ok(Blanks { clusters: loaders.iter().map(create).collect::<Result<_>>()?, loaders, of_side })
    }

    pub fn cluster_of(&self, side: usize) -> &Cluster<'a> {
        &self.clusters[self.of_side[side]]
    }

    pub fn load(
        self,
        experiment: &Experiment,
        builds: &'a [Build],
        env: &'a ServerEnv,
    ) -> Result<Datasets<'a>> {
        let (Blanks { clusters, loaders, of_side }, sides) = (self, &experiment.sides);
        let name = |group: usize| {
            let members = sides.iter().zip(&of_side).filter(|(_, of)| **of == group);
            words::list(&Vec::from_iter(members.map(|(side, _)| side.name.as_str())), "and")
        };
        let orders = clusters.into_iter().zip(&loaders).enumerate();
        let orders = orders.map(|(group, (blank, &side))| LoadOrder {
            blank,
            side,
            build: &builds[side],
            name: name(group),
        });
        let templates = loading::templates(experiment, orders.collect(), &Vec::from_iter(builds), env)?;
        // Only now is it known how much the setup files added.
        let template = |side: usize| &templates[of_side[side]];
        let copies = forecast::copies(experiment, &loaders, |side| template(side).is_read_in_place);
        let bytes = |side: usize| template(side).loaded.sizes.database_bytes;
        for room in forecast::on_each_disk(experiment, copies, bytes, env.folder())? {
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
