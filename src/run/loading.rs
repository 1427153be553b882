//! Makes templates: from what an earlier run kept, or else by loading, after which large ones are kept.

use super::{forecast, network, settings};
use crate::data::{
    self, DataSource, LARGE_BYTES, OpenedDump, Recipe, RecoveredBackup, Restoration, Template,
};
use crate::experiment::{Dump, Experiment};
use crate::host::disk;
use crate::server::{Build, Cluster, Network, ServerEnv};
use crate::{progress, words};
use anyhow::{Context, Result};
use std::time::{Duration, Instant};

/// Data that took this long is kept, however small.
const LONG: Duration = Duration::from_secs(30);

pub struct LoadOrder<'a, 'b> {
    /// Fresh from initdb.
    pub blank: Cluster<'a>,
    pub side: usize,
    pub build: &'b Build,
    /// Of the sides that it is for.
    pub name: String,
}

/// Whatever any side lacks is refused before the first is loaded. `builds` are those of all sides.
pub fn templates<'a>(
    experiment: &Experiment,
    orders: Vec<LoadOrder<'a, '_>>,
    builds: &[&Build],
    env: &'a ServerEnv,
) -> Result<Vec<Template<'a>>> {
    let config = |order: &LoadOrder| settings::config_of(experiment, &experiment.sides[order.side]);
    let (mut templates, mut to_load, any_build) =
        (Vec::new(), Vec::new(), orders.first().map(|order| order.build));
    for (place, order) in orders.into_iter().enumerate() {
        let id = data::cache_id(experiment, &experiment.sides[order.side], order.build, env)?;
        let kept = id
            .as_ref()
            .map(|id| Template::reopen(env, id, order.build, &config(&order), !experiment.no_settle));
        match kept.transpose()?.flatten() {
            Some(template) => {
                progress::note(&format!("Using the data that an earlier run loaded for {}", order.name));
                templates.push((place, template));
            }
            None => to_load.push((place, order, id)),
        }
    }

    // Kept data was not looked at for ways out when it was loaded.
    let newest = to_load.iter().map(|(_, order, _)| order.build).max_by_key(|build| build.version);
    let newest = newest.or(any_build.filter(|_| matches!(env.network, Network::Unguarded(_))));
    let sides_to_load = Vec::from_iter(to_load.iter().map(|(_, order, _)| order.side));
    // Looking into a backup takes a copy of it.
    let is_a_backup = experiment.dump.as_ref().is_some_and(Dump::is_a_backup);
    is_a_backup.then(|| state_room(experiment, &sides_to_load, env)).transpose()?;
    let look_into = |(dump, build): (_, &Build)| match is_a_backup {
        true => {
            let oldest = (0..builds.len()).min_by_key(|side| builds[*side].version).unwrap_or(0);
            let config = settings::config_of(experiment, &experiment.sides[oldest]);
            RecoveredBackup::prepare(dump, builds, &config, env)
                .map(|(it, contents)| Restoration::Backup(it.into(), contents))
        }
        false => OpenedDump::prepare(dump, experiment.allow_shell, build, env).map(Restoration::Dump),
    };
    let restoration = experiment.dump.as_ref().zip(newest).map(look_into).transpose()?;
    network::refuse_ways_out(experiment, restoration.as_ref().map(Restoration::contents), env)?;
    restoration.iter().try_for_each(|it| experiment.check_role(Some(it.contents())))?;
    for (restoration, (_, order, _)) in restoration.iter().cycle().zip(&to_load) {
        restoration
            .check(&order.blank, order.build, &config(order))
            .with_context(|| experiment.on(order.side))?;
    }
    (!is_a_backup).then(|| state_room(experiment, &sides_to_load, env)).transpose()?;

    for (place, order, id) in to_load {
        progress::note(&format!("Loading data for {}", order.name));
        let (side, began) = (&experiment.sides[order.side], Instant::now());
        let recipe = Recipe {
            sources: DataSource::all_of(experiment, side),
            restoration: restoration.as_ref(),
            variables: experiment.variables_for_setups(),
            settle: !experiment.no_settle,
            config: config(&order),
        };
        let mut template =
            Template::load(order.blank, order.build, &recipe).with_context(|| experiment.on(order.side))?;
        let bytes = template.loaded.sizes.database_bytes;
        let is_worth_keeping = experiment.dump.is_some()
            || experiment.suite.is_some()
            || bytes >= LARGE_BYTES
            || began.elapsed() >= LONG;
        if let Some(id) = id.filter(|_| is_worth_keeping)
            && template.keep(
                &id,
                Vec::from_iter(recipe.sources.iter().map(|source| source.name())).join(", "),
                order.build,
            )?
        {
            progress::note(&format!(
                "  {} kept for later runs; `pgversus builds remove {id}` frees it",
                words::bytes(bytes)
            ));
        }
        templates.push((place, template));
    }
    templates.sort_by_key(|(place, _)| *place);
    Ok(templates.into_iter().map(|(_, template)| template).collect())
}

fn state_room(experiment: &Experiment, sides: &[usize], env: &ServerEnv) -> Result<()> {
    let [least, likely] = forecast::database_bytes(experiment);
    let room =
        |bytes: u64| forecast::on_each_disk(experiment, sides.iter().copied(), |_| bytes, env.folder());
    room(least)?.iter().try_for_each(|room| room.require("for the loaded data"))?;
    for room in room(likely)?.iter().filter(|_| experiment.dump.is_some() || likely >= LARGE_BYTES) {
        progress::note(&format!(
            "Loading will take about {} of disk, of {} free{}",
            words::bytes(room.bytes),
            words::bytes(disk::free(&room.folder)?),
            if experiment.dump.is_some() { ", going by the size of what is restored" } else { "" }
        ));
    }
    Ok(())
}
