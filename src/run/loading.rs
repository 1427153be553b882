//! Makes templates: from what an earlier run kept, or else by loading, after which large ones are kept.

use super::{datasets, forecast, network, settings};
use crate::builds::Build;
use crate::experiment::{Experiment, Side};
use crate::host::disk;
use crate::server::kept::ID_LENGTH;
use crate::server::{Cluster, LARGE_BYTES, Network, Recipe, Restoration, Template, Yard};
use crate::{progress, words};
use anyhow::{Context, Result};
use std::time::{Duration, Instant};

/// Data that took this long is kept, however small.
const LONG: Duration = Duration::from_secs(30);

pub struct Order<'a, 'b> {
    /// Fresh from initdb.
    pub blank: Cluster<'a>,
    pub side: usize,
    pub build: &'b Build,
    /// Of the sides that it is for.
    pub name: String,
}

/// Whatever any side lacks is refused before the first is loaded.
pub fn templates<'a>(
    experiment: &Experiment,
    orders: Vec<Order<'a, '_>>,
    yard: &'a Yard,
) -> Result<Vec<Template<'a>>> {
    let config = |order: &Order| settings::config_of(experiment, &experiment.sides[order.side]);
    let (mut templates, mut to_load, any_build) =
        (Vec::new(), Vec::new(), orders.first().map(|order| order.build));
    for (place, order) in orders.into_iter().enumerate() {
        let id = id_of(experiment, &experiment.sides[order.side], order.build, yard)?;
        let kept = id
            .as_ref()
            .map(|id| Template::reopen(yard, id, order.build, &config(&order), !experiment.no_settle));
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
    let newest = newest.or(any_build.filter(|_| matches!(yard.network, Network::Unguarded(_))));
    let restoration = experiment.dump.as_ref().zip(newest);
    let restoration = restoration
        .map(|(dump, build)| Restoration::prepare(dump, experiment.allow_shell, build, yard))
        .transpose()?;
    network::refuse_ways_out(experiment, restoration.as_ref().map(|dump| &dump.contents), yard)?;
    restoration.iter().try_for_each(|dump| experiment.check_role(Some(&dump.contents)))?;
    for (restoration, (_, order, _)) in restoration.iter().cycle().zip(&to_load) {
        restoration
            .check(&order.blank, order.build, &config(order))
            .with_context(|| experiment.on(order.side))?;
    }
    state_room(experiment, &Vec::from_iter(to_load.iter().map(|(_, order, _)| order.side)), yard)?;

    for (place, order, id) in to_load {
        progress::note(&format!("Loading data for {}", order.name));
        let (side, began) = (&experiment.sides[order.side], Instant::now());
        let recipe = Recipe {
            tables: experiment.tables.as_ref(),
            restoration: restoration.as_ref(),
            setup: experiment.setup_of(side).collect(),
            variables: experiment.variables_for_setups(),
            settle: !experiment.no_settle,
            config: config(&order),
        };
        let mut template =
            Template::load(order.blank, order.build, &recipe).with_context(|| experiment.on(order.side))?;
        let bytes = template.loaded.sizes.database_bytes;
        let is_worth_keeping = experiment.dump.is_some() || bytes >= LARGE_BYTES || began.elapsed() >= LONG;
        if let Some(id) = id.filter(|_| is_worth_keeping)
            && template.keep(&id, about(experiment, side), order.build)?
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

fn state_room(experiment: &Experiment, sides: &[usize], yard: &Yard) -> Result<()> {
    let [least, likely] = forecast::database_bytes(experiment);
    let room =
        |bytes: u64| forecast::on_each_disk(experiment, sides.iter().copied(), |_| bytes, yard.folder());
    room(least)?.iter().try_for_each(|room| room.require("for the loaded data"))?;
    for room in room(likely)?.iter().filter(|_| experiment.dump.is_some() || likely >= LARGE_BYTES) {
        progress::note(&format!(
            "Loading will take about {} of disk, of {} free{}",
            words::bytes(room.bytes),
            words::bytes(disk::free(&room.folder)?),
            if experiment.dump.is_some() { ", going by the dump's size" } else { "" }
        ));
    }
    Ok(())
}

/// From all that decides the loaded data. None if it is not to be kept, or another load could differ unseen.
fn id_of(experiment: &Experiment, side: &Side, build: &Build, yard: &Yard) -> Result<Option<String>> {
    let setups = experiment.setup_of(side).map(|file| {
        file.stamp_of_inputs.as_ref().filter(|_| !file.is_random).map(|stamp| (&file.sha256, stamp))
    });
    // In the user's own folders, nothing is left behind.
    let is_wanted = !experiment.no_keep && side.storage.folders().next().is_none();
    let Some(setups) = setups.collect::<Option<Vec<_>>>().filter(|_| is_wanted) else { return Ok(None) };
    let dump = experiment.dump.as_ref().map(|dump| (&dump.fingerprint, &dump.stamp, &dump.locale));
    let mut variables = experiment.variables_for_setups();
    variables.retain(|(name, _)| experiment.setup_of(side).any(|file| file.variables.contains(name)));
    // A new C library may sort otherwise than the indexes are.
    let system =
        (env!("CARGO_PKG_VERSION"), format!("{:?}", yard.account()), crate::host::machine::c_library());
    let choices = (&side.initdb, datasets::shaping_settings(experiment, side), experiment.no_settle);
    let inputs = (
        system,
        build.fingerprint()?,
        &experiment.tables,
        dump,
        setups,
        variables,
        (&experiment.role, experiment.allow_network),
        choices,
    );
    Ok(Some(format!("{:.ID_LENGTH$}", disk::sha256(&serde_json::to_vec(&inputs)?[..])?)))
}

fn about(experiment: &Experiment, side: &Side) -> String {
    let files =
        experiment.dump.iter().map(|dump| &dump.path).chain(experiment.setup_of(side).map(|file| &file.path));
    let tables = experiment.tables.iter().map(|tables| format!("scale {}", tables.scale));
    Vec::from_iter(tables.chain(files.map(|path| path.display().to_string()))).join(", ")
}
