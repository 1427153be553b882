//! Tries a side's settings on an empty cluster, so that one which it does not know or cannot honour
//! is refused, with its file and line, before any data is loaded.

use super::context::on_own_servers;
use super::settings::{config_of, require_memory, shared_buffers_bytes};
use crate::builds;
use crate::error::all_of;
use crate::experiment::{Experiment, Point, Settings, Side};
use crate::host::home::Home;
use crate::observe::settings::{self, InEffect};
use crate::server::{Build, Cluster, Config, Server, ServerEnv, StartFailure};
use crate::{bad_input, data, words};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

/// Tries every point's settings on each side that we start, and notes those that it is to skip. `trial_of` takes a
/// side's place among those.
pub fn try_all<'a>(
    experiment: &mut Experiment,
    points: &[Point],
    trial_of: impl Fn(usize) -> Option<(&'a Build, &'a Cluster<'a>)>,
) -> Result<()> {
    for point in points {
        let (own, mut told) = (on_own_servers(&experiment.at(point)), BTreeSet::new());
        let sides = experiment.sides.iter_mut().filter(|side| side.server().is_none());
        all_of(sides.enumerate().map(|(index, side)| {
            let Some((build, cluster)) = trial_of(index) else { return Ok(()) };
            match try_settings(&own, &own.sides[index], build, cluster) {
                Ok(unknown) => side.skipped.extend(unknown),
                Err(error) if told.insert(format!("{error:#}")) => return Err(error.context(own.on(index))),
                Err(_) => {}
            }
            Ok(())
        }))?;
    }
    Ok(())
}

/// For a dry run, which fetches and compiles nothing.
pub fn try_on_builds_at_hand(experiment: &Experiment, home: &Home) -> Result<()> {
    const MOST_POINTS: usize = 12;
    let (mut own, mut seen) = (on_own_servers(experiment), BTreeSet::new());
    let points = experiment.cases().map(|case| case.point).filter(|point| seen.insert(&point.settings));
    let points = Vec::from_iter(points.take(MOST_POINTS).cloned());
    let is_swept = points.iter().any(|point| !point.settings.is_empty());
    let at_hand = |side: &Side| match is_swept || !own.settings_of(side).values.is_empty() {
        true => builds::at_hand(side, home),
        false => Ok(None),
    };
    let builds = own.sides.iter().map(at_hand).collect::<Result<Vec<_>>>()?;
    if builds.iter().all(Option::is_none) {
        return Ok(());
    }
    let folders = Vec::from_iter(builds.iter().flatten().flat_map(Build::folders));
    let env = ServerEnv::open(home, &folders, &[], own.allow_network, builds::obtain_tools)?;
    let blank = |(side, build): (&Side, &Option<Build>)| {
        build
            .as_ref()
            .map(|build| Cluster::create(&env, build, &side.initdb, &Default::default()))
            .transpose()
    };
    let blanks = own.sides.iter().zip(&builds).map(blank).collect::<Result<Vec<_>>>()?;
    try_all(&mut own, &points, |side| builds[side].as_ref().zip(blanks[side].as_ref()))
}

/// Returns the settings that are to be left out as unknown. It refuses all that it can at once.
pub fn try_settings(
    experiment: &Experiment,
    side: &Side,
    build: &Build,
    cluster: &Cluster,
) -> Result<BTreeSet<String>> {
    let (chosen, mut config) = (experiment.settings_of(side), config_of(experiment, side));
    let (mut left, mut unknown, mut refusals) = (chosen.clone(), BTreeSet::new(), Vec::new());
    // A server tells only some of its complaints, so each is taken out before the next start.
    let server = loop {
        let failure = match start(cluster, build, &config)? {
            Ok(server) => break Some(server),
            Err(failure) => failure,
        };
        let is_named = |name: &&String| {
            failure.reason.contains(&format!("unrecognized configuration parameter \"{name}\""))
        };
        let mut named = Vec::from_iter(left.values.keys().filter(is_named).cloned());
        unknown.extend(named.clone());
        if named.is_empty() {
            let refusal;
            (named, refusal) = blame(failure, &left, |without| {
                let mut config = config.clone();
                config.settings.retain(|name, _| !without(name));
                start(cluster, build, &config)?.map_or(Ok(false), |server| server.stop().map(|()| true))
            })?;
            refusals.push(refusal);
        }
        if named.is_empty() {
            break None;
        }
        config.settings.retain(|name, _| !named.contains(name));
        left.values.retain(|name, _| !named.contains(name));
    };
    if !unknown.is_empty() && !experiment.skip_unknown_settings {
        refusals.insert(0, refuse_unknown(&unknown, &chosen, build));
    }
    if let Some(server) = server {
        let in_effect = settings::read(&mut server.administer("postgres")?)?;
        for name in left.values.keys() {
            match unknown_to_its_module(name, &in_effect) {
                Some(_) if experiment.skip_unknown_settings => drop(unknown.insert(name.clone())),
                Some(message) => refusals.push(bad_input!("{}{message}", chosen.at(name))),
                None => {}
            }
        }
        // Only the buffers that get used take memory, and no more can than there is data.
        let data_bytes = super::forecast::database_bytes(experiment)[0].max(data::bytes_at_scale(1));
        refusals.extend(require_connections(experiment, &chosen, &in_effect).err());
        refusals.extend(require_memory(experiment, shared_buffers_bytes(&in_effect)?.min(data_bytes)).err());
        server.stop()?;
    }
    all_of(refusals.into_iter().map(Err)).map(|()| unknown)
}

pub fn can_start(experiment: &Experiment, side: &Side, build: &Build, cluster: &Cluster) -> Result<bool> {
    start(cluster, build, &config_of(experiment, side))?
        .map_or(Ok(false), |server| server.stop().map(|()| true))
}

/// For every setting, its values if it is one of a few words.
pub fn choices(
    experiment: &Experiment,
    side: &Side,
    build: &Build,
    cluster: &Cluster,
) -> Result<BTreeMap<String, Vec<String>>> {
    let server = Server::start(cluster, build, &config_of(experiment, side))?;
    let choices = settings::choices(&mut server.administer("postgres")?)?;
    server.stop().map(|()| choices)
}

/// The inner error is the server's refusal.
fn start<'a>(
    cluster: &Cluster<'a>,
    build: &'a Build,
    config: &Config,
) -> Result<Result<Server<'a>, StartFailure>> {
    match Server::start(cluster, build, config) {
        Ok(server) => Ok(Ok(server)),
        Err(error) => error.downcast().map(Err),
    }
}

fn refuse_unknown(unknown: &BTreeSet<String>, chosen: &Settings, build: &Build) -> anyhow::Error {
    let known = build.setting_names();
    let line = |name: &String| {
        let meant = words::closest(name, known.iter().map(String::as_str))
            .map(|meant| format!("; did you mean {meant}?"));
        format!(
            "{}PostgreSQL {} has no {name}{}\n",
            chosen.at(name),
            build.info.version,
            meant.unwrap_or_default()
        )
    };
    bad_input!(
        "{}hint: give a setting only to the sides that know it, or pass --skip-unknown-settings",
        String::from_iter(unknown.iter().map(line))
    )
}

/// The settings at fault, and their refusal. `starts_without` tries again, leaving out the settings that its argument picks.
fn blame(
    failure: StartFailure,
    chosen: &Settings,
    starts_without: impl Fn(&dyn Fn(&String) -> bool) -> Result<bool>,
) -> Result<(Vec<String>, anyhow::Error)> {
    let (names, reason) = (Vec::from_iter(chosen.values.keys()), failure.reason.to_ascii_lowercase());
    let mut culprits = Vec::from_iter(
        names.iter().copied().filter(|name| reason.contains(&format!("parameter \"{name}\""))),
    );
    if culprits.is_empty() {
        if names.is_empty() || !starts_without(&|name| names.contains(&name))? {
            return Ok((Vec::new(), failure.into()));
        }
        // The complaint names a library or some memory, and not the setting that asked for it.
        for name in &names {
            culprits.extend(starts_without(&|other| other == *name)?.then_some(*name));
        }
    }
    if culprits.is_empty() {
        // Several are at fault, and the complaint is about one of them.
        let is_quoted = |item: &str| failure.reason.contains(&format!("\"{}\"", item.trim()));
        culprits.extend(
            names.iter().filter(|name| is_quoted(name) || chosen.values[**name].split(',').any(is_quoted)),
        );
    }
    let lines = culprits.iter().map(|name| {
        format!("{}cannot honour {name}={}\n", chosen.at(name), words::printable(&chosen.values[*name]))
    });
    let cures = BTreeSet::from_iter(
        culprits.iter().filter_map(|name| cure(name)).map(|cure| format!("\nhint: {cure}")),
    );
    let refusal = bad_input!("{}{failure}{}", String::from_iter(lines), String::from_iter(cures));
    Ok((culprits.into_iter().cloned().collect(), refusal))
}

fn cure(name: &str) -> Option<&'static str> {
    match name {
        "huge_pages" => Some("reserve huge pages with `sysctl vm.nr_hugepages=N`, or set huge_pages=try"),
        "wal_compression" | "default_toast_compression" => Some(
            "lz4 and zstd need a build that has them: install pkg-config and their headers (liblz4-dev, libzstd-dev), and use a source build such as src:17",
        ),
        _ if name.starts_with("lc_") => {
            Some("install the locale (`locale -a` lists those here), or leave the setting out")
        }
        _ if name.ends_with("_libraries") => {
            Some("install the library into that build, or take it off the list")
        }
        _ => None,
    }
}

/// The server takes any name with a dot, even a misspelt one of a module that it has loaded.
fn unknown_to_its_module(name: &str, in_effect: &[InEffect]) -> Option<String> {
    let (module, _) = name.split_once('.')?;
    let names = in_effect.iter().map(|setting| setting.name.as_str());
    let siblings = Vec::from_iter(
        names.filter(|other| other.split_once('.').is_some_and(|(prefix, _)| prefix == module)),
    );
    (!siblings.is_empty() && !siblings.contains(&name)).then(|| {
        let hint = words::closest(name, siblings).map(|meant| format!("\nhint: did you mean {meant}?"));
        format!("the module {module} has no setting {name}{}", hint.unwrap_or_default())
    })
}

fn require_connections(experiment: &Experiment, chosen: &Settings, in_effect: &[InEffect]) -> Result<()> {
    let (allowed, clients) = (settings::number(in_effect, "max_connections")?, experiment.most_connections());
    let for_superusers = ["superuser_reserved_connections", "reserved_connections"]
        .iter()
        .filter(|_| experiment.role.is_some());
    let reserved: u64 = for_superusers.flat_map(|name| settings::number(in_effect, name)).sum();
    match allowed <= clients as u64 + reserved {
        true => Err(bad_input!(
            "{}max_connections={allowed} leaves no room for {clients} connections of clients and pgversus's own connection\n\
             hint: leave it unset, and it follows the number of clients",
            chosen.at("max_connections")
        )),
        false => Ok(()),
    }
}
