//! Tries a side's settings on its real server, so that a mistake in them gets one clear message
//! before measuring starts, and records what is in effect.

use crate::builds::Build;
use crate::experiment::{Experiment, Settings, Side};
use crate::host::machine;
use crate::observe::settings::{self, InEffect};
use crate::server::{self, Cluster, Config, DATABASE, Server, StartFailure, Template};
use crate::store::{SettingRecord, SideRecord};
use crate::version::Version;
use crate::wire::Connection;
use crate::{bad_input, words};
use anyhow::{Context, Result};
use std::collections::BTreeMap;

pub fn config_of(experiment: &Experiment, side: &Side) -> Config {
    let mut config = Config::for_clients(experiment.most_clients()).with(experiment.settings_of(side).values);
    config.tcp = experiment.tcp;
    config
}

/// Starts and stops a server with the side's settings.
pub fn try_settings(experiment: &Experiment, side: &Side, build: &Build, cluster: &Cluster) -> Result<()> {
    let chosen = experiment.settings_of(side).values;
    let server = match Server::start(cluster, build, &config_of(experiment, side))
        .map_err(anyhow::Error::downcast::<StartFailure>)
    {
        Ok(server) => server,
        Err(Ok(failure)) if !chosen.is_empty() => {
            return Err(bad_input!("{failure}{}", hint_for(&failure, chosen.keys(), build)));
        }
        Err(Ok(failure)) => return Err(failure.into()),
        Err(Err(other)) => return Err(other),
    };
    let in_effect = settings::read(&mut server.administer("postgres")?)?;
    let known = |name: &str| in_effect.iter().any(|setting| setting.name == name);
    // The server takes any name with a dot, even a misspelt one of a module that it has loaded.
    for name in chosen.keys().filter(|name| !known(name)) {
        let Some((module, _)) = name.split_once('.') else { continue };
        let siblings = in_effect.iter().map(|setting| setting.name.as_str());
        let siblings: Vec<&str> = siblings
            .filter(|other| other.split_once('.').is_some_and(|(prefix, _)| prefix == module))
            .collect();
        if !siblings.is_empty() {
            let hint = words::closest(name, siblings).map(|meant| format!("\nhint: did you mean {meant}?"));
            return Err(bad_input!("the module {module} has no setting {name}{}", hint.unwrap_or_default()));
        }
    }
    let (allowed, clients) = (number(&in_effect, "max_connections")?, experiment.most_clients() as u64);
    if allowed <= clients {
        return Err(bad_input!(
            "max_connections={allowed} leaves no room for {clients} clients and pgversus's own connection\n\
             hint: leave it unset, and it follows the number of clients"
        ));
    }
    let buffers = number(&in_effect, "shared_buffers")? * number(&in_effect, "block_size")?;
    // Only the buffers that get used take memory, and no more can than there is data.
    require_memory(experiment, buffers.min(server::bytes_at_scale(experiment.scale())))?;
    server.stop()
}

pub fn require_memory(experiment: &Experiment, buffers: u64) -> Result<()> {
    let clients = experiment.most_clients();
    let (backends, available) = (server::backend_bytes(clients), machine::available_memory()?);
    if backends + buffers <= available {
        return Ok(());
    }
    Err(bad_input!(
        "a server with {} needs at least {} of memory, and {} is available\n\
         hint: use fewer clients or smaller shared_buffers",
        words::count(clients, "client"),
        words::bytes(backends + buffers),
        words::bytes(available)
    ))
}

fn hint_for<'a>(
    failure: &StartFailure,
    mut chosen: impl Iterator<Item = &'a String>,
    build: &Build,
) -> String {
    let unknown = chosen
        .find(|name| failure.reason.contains(&format!("unrecognized configuration parameter \"{name}\"")));
    let Some(unknown) = unknown else {
        return String::new();
    };
    let names = build.setting_names();
    let version = &build.info.version;
    match words::closest(unknown, names.iter().map(String::as_str)) {
        Some(meant) => format!("\nhint: PostgreSQL {version} has no {unknown}; did you mean {meant}?"),
        None => {
            format!("\nhint: PostgreSQL {version} has no {unknown}; give it only to the sides that know it")
        }
    }
}

/// The side's record, and the size of its shared buffers.
pub fn describe(
    experiment: &Experiment,
    side: &Side,
    server: &Server,
    template: &Template,
) -> Result<(SideRecord, u64)> {
    let chosen = experiment.settings_of(side).values;
    let mut session = server.target(DATABASE).connect()?;
    let in_effect = settings::read(&mut session)?;
    if let Some(beaten) =
        in_effect.iter().find(|setting| setting.altered && chosen.contains_key(&setting.name))
    {
        return Err(bad_input!(
            "{name}={} would have no effect, because the setup sets it to {} with ALTER\n\
             hint: set {name} in one place only",
            chosen[&beaten.name],
            beaten.shown,
            name = beaten.name
        ));
    }
    let shared_buffers_bytes = number(&in_effect, "shared_buffers")? * number(&in_effect, "block_size")?;
    let record = record(&mut session, in_effect, &chosen, server.build.version)?;
    Ok((
        SideRecord { build: server.build.info.clone(), database_bytes: template.database_bytes, ..record },
        shared_buffers_bytes,
    ))
}

/// What any server's session can tell.
pub fn record(
    session: &mut Connection,
    in_effect: Vec<InEffect>,
    chosen: &BTreeMap<String, String>,
    version: Version,
) -> Result<SideRecord> {
    let mut inert = BTreeMap::new();
    for name in chosen.keys() {
        let reason = settings::reason_for_no_effect(name, &in_effect, session, version)?;
        inert.extend(reason.map(|reason| (name.clone(), reason)));
    }
    // Those that we never obey describe a server's plumbing, or may hold a password.
    let kept = in_effect.into_iter().filter(|setting| Settings::reason_to_ignore(&setting.name).is_none());
    let record = |setting: InEffect| {
        let record = SettingRecord {
            chosen: setting.altered || chosen.contains_key(&setting.name),
            value: setting.shown,
            category: setting.category,
        };
        (setting.name, record)
    };
    Ok(SideRecord {
        banner: session.query_row("SELECT version()")?.get(0)?,
        settings: kept.map(record).collect(),
        inert,
        ..SideRecord::default()
    })
}

fn number(settings: &[InEffect], name: &str) -> Result<u64> {
    let found = settings.iter().find(|setting| setting.name == name);
    found
        .and_then(|setting| setting.raw.parse().ok())
        .with_context(|| format!("the server does not report {name}"))
}
