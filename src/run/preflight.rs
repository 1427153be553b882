//! Tries each side's settings and scripts on its real server, so that a mistake in them gets one
//! clear message before measuring starts.

use super::datasets::Datasets;
use crate::builds::Build;
use crate::driver::{Abort, Clients, Extent, Program, Threads};
use crate::experiment::{Experiment, Side, Workload};
use crate::lab::Contender;
use crate::observe::counters::Writes;
use crate::observe::settings::{self, InEffect};
use crate::server::{Cluster, Config, DATABASE, Server, StartFailure, Template};
use crate::store::{SettingRecord, SideRecord};
use crate::{bad_input, words};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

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
    server.stop()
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

/// The sides, tried and ready.
pub struct Checked<'a> {
    pub contenders: Vec<Contender<'a>>,
    pub records: Vec<SideRecord>,
    /// For each workload, the share of its weight that is in scripts which changed data.
    pub writing_shares: Vec<f64>,
}

pub fn check_all<'a>(
    experiment: &'a Experiment,
    builds: &'a [Build],
    datasets: &'a Datasets<'a>,
) -> Result<Checked<'a>> {
    let mut checked = Checked {
        contenders: Vec::new(),
        records: Vec::new(),
        writing_shares: vec![0.0; experiment.workloads.len()],
    };
    for (index, (side, build)) in experiment.sides.iter().zip(builds).enumerate() {
        let (template, config) = (datasets.template_of(index), config_of(experiment, side));
        let mut check = || {
            let (record, shared_buffers_bytes) = on_a_copy(template, build, &config, experiment, |server| {
                describe(experiment, side, server, template)
            })?
            .0;
            let contender =
                Contender { name: &side.name, build, template, config: config.clone(), shared_buffers_bytes };
            for (workload, share) in experiment.workloads.iter().zip(&mut checked.writing_shares) {
                *share = share.max(try_scripts(experiment, side, &contender, workload)?);
            }
            checked.contenders.push(contender);
            checked.records.push(record);
            anyhow::Ok(())
        };
        check().with_context(|| format!("on {}", side.name))?;
    }
    Ok(checked)
}

/// Tries each script alone, since a rare one might not be drawn until measuring is under way.
/// Returns the share of the weight that is in scripts which changed data.
fn try_scripts(
    experiment: &Experiment,
    side: &Side,
    contender: &Contender,
    workload: &Workload,
) -> Result<f64> {
    let (mut total, mut writing) = (0.0, 0.0);
    for script in workload.scripts.iter().filter(|script| script.weight != Some(0)) {
        let alone = Workload { scripts: vec![script.clone()], ..workload.clone() };
        let program = super::compile(experiment, &alone, side)?;
        let ((), wrote) =
            on_a_copy(contender.template, contender.build, &contender.config, experiment, |server| {
                try_once(server, &program)
            })?;
        let weight = f64::from(script.weight.unwrap_or(1));
        total += weight;
        writing += if wrote { weight } else { 0.0 };
    }
    Ok(writing / total)
}

/// Runs `work` on a server with a copy of the data, and also returns whether it changed that data.
fn on_a_copy<'a, T>(
    template: &Template<'a>,
    build: &'a Build,
    config: &Config,
    experiment: &Experiment,
    work: impl FnOnce(&Server) -> Result<T>,
) -> Result<(T, bool)> {
    let cluster = template.lend()?;
    let server = Server::start(&cluster, build, config)?;
    let mut admin = server.administer(DATABASE)?;
    let before = Writes::read(&mut admin, build.version)?;
    let outcome = work(&server)?;
    // None if the server died.
    let wrote =
        Writes::read(&mut admin, build.version).ok().map(|after| after.since(before).transactions > 0);
    drop(admin);
    if wrote == Some(false) && !experiment.no_settle && server.stop().is_ok() {
        template.take_back(cluster);
    }
    Ok((outcome, wrote == Some(true)))
}

/// Runs one operation. A server that dies of it is no mistake in the input, and is left for the
/// measurement to report.
fn try_once(server: &Server, program: &Arc<Program>) -> Result<()> {
    let mut client = Clients::new(vec![server.target(DATABASE).connect()?], program, 1, 0)?;
    match Threads::start(1)?.run(&mut client, Extent::Operations(1)).map_err(anyhow::Error::downcast::<Abort>)
    {
        Err(Ok(abort)) if abort.is_the_scripts_fault() => {
            let lacks_tables = abort.to_string().contains("relation \"pgbench_");
            let hint = if lacks_tables { "\nhint: -s SCALE creates pgbench's tables" } else { "" };
            Err(bad_input!("{abort}{hint}"))
        }
        Ok(_) | Err(Ok(_)) => Ok(()),
        Err(Err(other)) => Err(other),
    }
}

/// The side's record, and the size of its shared buffers.
fn describe(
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
    let mut inert = BTreeMap::new();
    for name in chosen.keys() {
        let reason = settings::reason_for_no_effect(name, &in_effect, &mut session, server.build.version)?;
        inert.extend(reason.map(|reason| (name.clone(), reason)));
    }
    // Those that we never obey describe the scratch server's plumbing, or may hold a password.
    let kept = in_effect
        .into_iter()
        .filter(|setting| crate::experiment::Settings::reason_to_ignore(&setting.name).is_none());
    let record = |setting: InEffect| {
        let record = SettingRecord {
            chosen: setting.altered || chosen.contains_key(&setting.name),
            value: setting.shown,
            category: setting.category,
        };
        (setting.name, record)
    };
    let side = SideRecord {
        build: server.build.info.clone(),
        banner: session.query_row("SELECT version()")?.get(0)?,
        settings: kept.map(record).collect(),
        inert,
        database_bytes: template.database_bytes,
    };
    Ok((side, shared_buffers_bytes))
}

fn number(settings: &[InEffect], name: &str) -> Result<u64> {
    let found = settings.iter().find(|setting| setting.name == name);
    found
        .and_then(|setting| setting.raw.parse().ok())
        .with_context(|| format!("the server does not report {name}"))
}
