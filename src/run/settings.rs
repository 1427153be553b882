//! What a side's server is started with, and what is then in effect.

use super::rehearsal::{self, Use};
use crate::data::Template;
use crate::experiment::{DATABASE, Experiment, Settings, Side};
use crate::host::machine;
use crate::measure::{ManagedSide, ServerKind};
use crate::observe::settings::{self, InEffect};
use crate::observe::vacuum;
use crate::server::{self, Build, Config, Server};
use crate::store::{SettingRecord, SideRecord, Vacuumer};
use crate::version::Version;
use crate::wire::Connection;
use crate::{bad_input, words};
use anyhow::Result;
use std::collections::BTreeMap;

pub fn config_of(experiment: &Experiment, side: &Side) -> Config {
    let mut config =
        Config::for_clients(experiment.most_connections()).with(experiment.settings_of(side).values);
    (config.tcp, config.role) = (experiment.tcp, experiment.role.clone());
    config
}

pub fn require_memory(experiment: &Experiment, buffers: u64) -> Result<()> {
    let clients = experiment.most_connections();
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

pub fn shared_buffers_bytes(in_effect: &[InEffect]) -> Result<u64> {
    Ok(settings::number(in_effect, "shared_buffers")? * settings::number(in_effect, "block_size")?)
}

/// Starts the side on its loaded data, and checks that its clients get what was asked for.
pub fn describe<'a>(
    experiment: &Experiment,
    side: &Side,
    build: &'a Build,
    template: &'a Template<'a>,
) -> Result<(ServerKind<'a>, SideRecord)> {
    let dumped = template.loaded.restored.as_ref().map(|it| it.settings.kept.clone()).unwrap_or_default();
    let (config, chosen) = (config_of(experiment, side).over(&dumped), experiment.settings_of(side));
    let own = ManagedSide {
        can_follow_a_clock: server::clock::can_be_followed_by(build, template.env())?,
        build,
        template,
        config,
        shared_buffers_bytes: 0,
        in_effect: BTreeMap::new(),
        leftovers: Vec::new(),
    };
    let mut record = SideRecord::default();
    let (mut shared_buffers_bytes, mut in_effect, mut suspects) = Default::default();
    rehearsal::with_server(&own, Use::Reading, |server| {
        (record, shared_buffers_bytes) = as_clients_see_it(server, &chosen)?;
        let mut admin = server.administer(DATABASE)?;
        in_effect = settings::values_of(chosen.values.keys(), &mut admin)?;
        // Settling leaves nothing behind.
        let is_wanted = experiment.no_settle && !experiment.method.for_search;
        suspects = if is_wanted { vacuum::suspects(&mut admin, build.version)? } else { Vec::new() };
        Ok(())
    })?;
    let mut leftovers = Vec::new();
    if !suspects.is_empty() {
        rehearsal::with_server(&own, Use::Spending, |server| {
            leftovers = vacuum::probe(&mut server.administer(DATABASE)?, suspects, Vacuumer::Setup)?;
            Ok(())
        })?;
    }
    for (name, setting) in &mut record.settings {
        setting.chosen |= dumped.contains_key(name);
    }
    let record = SideRecord {
        build: build.info.clone(),
        database_bytes: template.loaded.sizes.database_bytes,
        restored: template.loaded.restored.clone(),
        setups: template.loaded.setups.clone(),
        ..record
    };
    Ok((ServerKind::Managed(ManagedSide { shared_buffers_bytes, in_effect, leftovers, ..own }), record))
}

/// Also returns the size of the shared buffers.
fn as_clients_see_it(server: &Server, chosen: &Settings) -> Result<(SideRecord, u64)> {
    let mut target = server.target(DATABASE);
    // Our guard on a template is no setting of the side.
    target.settings.retain(|(name, _)| name != server::READ_ONLY);
    let mut session = target.connect()?;
    let (mut in_effect, mut overridden) = (settings::read(&mut session)?, BTreeMap::new());
    // An ordinary role is shown neither all settings nor the file that one comes from.
    for whole in settings::read(&mut server.administer(DATABASE)?)? {
        match in_effect.iter_mut().find(|setting| setting.name == whole.name) {
            Some(setting) => setting.altered |= whole.altered && whole.source == setting.source,
            None => in_effect.push(whole),
        }
    }
    for (setting @ InEffect { name, shown, altered, .. }, wanted) in
        in_effect.iter().filter_map(|setting| Some((setting, chosen.values.get(&setting.name)?)))
    {
        if *altered {
            return Err(bad_input!(
                "{}{name}={wanted} would have no effect, because the setup sets it to {shown} with ALTER\n\
                 hint: set {name} in one place only",
                chosen.at(name)
            ));
        }
        if setting.departs_from(wanted) {
            overridden.insert(name.clone(), format!("the server uses {shown} in place of {wanted}"));
        }
    }
    let buffers = shared_buffers_bytes(&in_effect)?;
    let mut record = record(&mut session, in_effect, &chosen.values, server.build.version)?;
    record.inert.extend(overridden);
    Ok((record, buffers))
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
            value: crate::password::hide_value(&setting.name, &setting.shown),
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
