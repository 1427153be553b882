//! The sides that are existing servers: reaching them, refusing early what must not be done there,
//! and loading their scratch schemas.

use super::context::options;
use super::{rehearsal, settings};
use crate::data::sharing::{SHAPE_THE_DATA, load_alike};
use crate::driver::{Abort, Options};
use crate::existing::{self, Existing, ExistingSide, Reserve, Schema, SchemaContents};
use crate::experiment::{Access, Driver, Experiment, Protocol, ScriptSource, Workload};
use crate::measure::ServerKind;
use crate::server::{Build, ServerEnv};
use crate::store::{BuildInfo, ExistingRecord, SideRecord};
use crate::wire::{Address, Pooling};
use crate::{bad_input, data, observe, progress, words};
use anyhow::{Context, Result};

/// It changes nothing, and costs what one of a real preamble's statements does.
const PADDING: &str = "SET LOCAL backslash_quote TO DEFAULT; ";

/// For each side, its server if it is an existing one.
pub fn reach_all(experiment: &Experiment) -> Result<Vec<Option<Existing>>> {
    let servers = experiment.sides.iter().map(|side| side.server().map(Existing::reach).transpose());
    servers.enumerate().map(|(side, server)| server.with_context(|| experiment.on(side))).collect()
}

/// With `--skip-unknown-settings`, notes those that each existing server lacks.
pub fn skip_unknown_settings(experiment: &mut Experiment, servers: &[Option<Existing>]) -> Result<()> {
    let swept = Vec::from_iter(experiment.cases().flat_map(|case| case.point.settings.keys().cloned()));
    for (index, server) in servers.iter().enumerate().filter(|_| experiment.skip_unknown_settings) {
        let Some(server) = server else { continue };
        let known = observe::settings::read(&mut server.administer()?)?;
        let chosen = experiment.settings_of(&experiment.sides[index]).values.into_keys().chain(swept.clone());
        let unknown =
            chosen.filter(|name| !name.contains('.') && known.iter().all(|setting| setting.name != *name));
        experiment.sides[index].skipped.extend(unknown);
    }
    Ok(())
}

/// Built-in scripts that run in place take their scale from the tables, as in pgbench.
pub fn adopt_scale(experiment: &mut Experiment, existing_sides: &ExistingSides) -> Result<()> {
    let has_builtin =
        experiment.workloads.iter().flat_map(|workload| &workload.scripts).any(|script| script.builtin);
    let mut found = None;
    for (side, existing_side) in
        existing_sides.each().filter(|_| has_builtin && experiment.access != Access::Scratch)
    {
        let mut session = existing_side.sample_session()?;
        let scale = data::scale_of_tables(&mut session)
            .map_err(|error| {
                bad_input!("{error}\nhint: without --in-place, pgversus makes its own; -f runs your script")
            })
            .with_context(|| experiment.on(side))?;
        session.query("ROLLBACK")?;
        if *found.get_or_insert(scale) != scale {
            return Err(bad_input!(
                "the sides' pgbench tables differ in scale, so their speeds cannot be compared"
            ));
        }
    }
    if let (Some(scale), Some(tables)) = (found, &mut experiment.tables) {
        progress::note(&format!(
            "The tables in place have scale {scale}, which therefore holds for every side"
        ));
        tables.scale = scale;
    }
    Ok(())
}

pub struct ExistingSides<'a> {
    /// For each side.
    existing_sides: Vec<Option<ExistingSide<'a>>>,
}

impl<'a> ExistingSides<'a> {
    /// Changes nothing on any server. The schemas are to be those of `earlier`, if it is given.
    pub fn arrange(
        experiment: &Experiment,
        servers: &'a [Option<Existing>],
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let mut existing = ExistingSides { existing_sides: Vec::new() };
        for (index, server) in servers.iter().enumerate() {
            let existing_side = server.as_ref().map(|server| {
                existing.admit(
                    experiment,
                    index,
                    server,
                    earlier.and_then(|earlier| earlier.existing_side(index)),
                )
            });
            existing.existing_sides.push(existing_side.transpose().with_context(|| experiment.on(index))?);
        }
        for (index, existing_side) in existing.each() {
            existing.require_room(experiment, existing_side).with_context(|| experiment.on(index))?;
        }
        Ok(existing)
    }

    fn admit(
        &self,
        experiment: &Experiment,
        index: usize,
        server: &'a Existing,
        earlier: Option<&ExistingSide>,
    ) -> Result<ExistingSide<'a>> {
        let side = &experiment.sides[index];
        if experiment.driver == Driver::Pgbench && server.target().pooling != Pooling::None {
            return Err(bad_input!(
                "pgbench cannot bring its settings through a pooler\n\
                 hint: leave out --driver pgbench, or connect to the server itself"
            ));
        }
        if experiment.insert_benchmark().is_some() && server.shares_sessions() {
            return Err(bad_input!(
                "the Insert Benchmark prepares its queries in SQL, which a pooler in transaction mode cannot keep\n\
                 hint: connect to the server itself or to a pool in session mode"
            ));
        }
        // As with templates, the luck of one load must not pass for a difference.
        let twin = self.each().find(|(other, existing_side)| {
            let [a, b] = [existing_side.server, server]
                .map(|one| (&one.instance, &one.target().database, &one.target().user));
            a == b && load_alike(experiment, &experiment.sides[*other], side)
        });
        let schema = match earlier.or(twin.map(|(_, twin)| twin)) {
            Some(model) => model.schema.clone(),
            None => (experiment.access == Access::Scratch).then(Schema::new_name),
        };
        let existing_side =
            ExistingSide::new(server, experiment.access, schema, experiment.settings_of(side))?;
        for workload in experiment.scripted_workloads() {
            existing_side.check_workload(
                &workload.on(side),
                workload.protocol_on(side),
                &experiment.variables,
            )?;
        }
        if experiment.access == Access::Scratch {
            server.require_room_for_a_schema()?;
            if let Some(name) = existing_side
                .chosen
                .keys()
                .find(|name| server.shares_sessions() && SHAPE_THE_DATA.contains(&name.as_str()))
            {
                return Err(bad_input!(
                    "{name} bears on loading, where a transaction pooler cannot keep it in effect\n\
                     hint: connect to the server itself"
                ));
            }
            experiment.setup_of(side).try_for_each(|file| existing_side.check_setup(file))?;
        }
        existing_side.sample_session()?.query("ROLLBACK")?;
        Ok(existing_side)
    }

    /// A pooler has limits of its own, which show when the clients connect.
    fn require_room(&self, experiment: &Experiment, existing_side: &ExistingSide) -> Result<()> {
        if existing_side.server.target().pooling != Pooling::None {
            return Ok(());
        }
        let together =
            self.each().filter(|(_, other)| other.server.instance == existing_side.server.instance).count();
        let (sides, cure) = match experiment.most_running_together() == 1 || together == 1 {
            true => (1, "use fewer clients"),
            false => (together, "use fewer clients, or connect one side at a time with --schedule whole"),
        };
        existing::free_connections(&mut existing_side.server.administer()?, Reserve::Spare)?
            .require(experiment.most_connections() * sides, cure)
    }

    fn each(&self) -> impl Iterator<Item = (usize, &ExistingSide<'a>)> {
        self.existing_sides
            .iter()
            .enumerate()
            .filter_map(|(side, existing_side)| Some((side, existing_side.as_ref()?)))
    }

    pub fn existing_side(&self, side: usize) -> Option<&ExistingSide<'a>> {
        self.existing_sides.get(side)?.as_ref()
    }

    pub fn need_psql(&self, experiment: &Experiment) -> bool {
        self.each().any(|(side, existing_side)| {
            existing_side.schema.is_some() && experiment.setup_of(&experiment.sides[side]).next().is_some()
        })
    }

    /// The scripts and preamble for any side. What one side must send, the others pay for too.
    pub fn script_for(
        &self,
        workload: &Workload,
        side: usize,
        protocol: Protocol,
    ) -> (Vec<ScriptSource>, String) {
        let longest =
            self.each().map(|(_, existing_side)| existing_side.preamble(workload).len()).max().unwrap_or(0);
        let mut preamble =
            self.existing_side(side).map_or(Vec::new(), |existing_side| existing_side.preamble(workload));
        if protocol == Protocol::Simple {
            preamble.resize(longest, PADDING.to_owned());
        }
        (
            self.existing_side(side)
                .map_or_else(|| workload.scripts.clone(), |existing_side| existing_side.scripts(workload)),
            preamble.concat(),
        )
    }

    pub fn load(
        &self,
        experiment: &'a Experiment,
        tools: Option<&'a Build>,
        env: &'a ServerEnv,
    ) -> Result<Vec<Schema<'a>>> {
        let mut schemas: Vec<Schema> = Vec::new();
        for (index, existing_side) in self.each() {
            let side = &experiment.sides[index];
            match &existing_side.schema {
                Some(name) if schemas.iter().all(|schema| schema.name != *name) => {
                    let tables = experiment.tables.as_ref().map(|tables| data::bytes_at_scale(tables.scale));
                    let bytes =
                        tables.into_iter().chain(experiment.insert_benchmark().map(|it| it.table_bytes()));
                    let size =
                        bytes.reduce(|a, b| a + b).map(|bytes| format!(", about {}", words::bytes(bytes)));
                    progress::note(&format!(
                        "Loading data for {} into the schema {name}{}",
                        side.name,
                        size.unwrap_or_default()
                    ));
                    let contents = SchemaContents {
                        tables: experiment.tables.as_ref(),
                        setup: experiment.setup_of(side).collect(),
                        variables: experiment.variables_for_setups(),
                        settings: Vec::from_iter(existing_side.chosen.clone()),
                        settle: !experiment.no_settle,
                        tools,
                        env,
                    };
                    schemas.push(
                        Schema::load(existing_side.server, name.clone(), contents)
                            .with_context(|| experiment.on(index))?,
                    );
                }
                None if experiment.access == Access::WriteInPlace && !experiment.no_settle => {
                    progress::note(&format!("Vacuuming and analysing the scripts' tables on {}", side.name));
                    existing_side
                        .settle_in_place(&experiment.workloads)
                        .with_context(|| experiment.on(index))?;
                }
                _ => {}
            }
        }
        Ok(schemas)
    }

    /// Returns the share of the workload's weight that may write.
    pub fn rehearse(
        &self,
        experiment: &Experiment,
        index: usize,
        existing_side: &ExistingSide,
        schema: Option<&Schema>,
        workload: &Workload,
        earlier: &[&Workload],
    ) -> Result<f64> {
        let (side, share) = (&experiment.sides[index], existing_side.writing_share(workload)?);
        let attempt = |workload: &Workload| {
            let (scripts, preamble) = self.script_for(workload, index, workload.protocol_on(side));
            scripts.iter().filter(|script| script.weight != Some(0)).try_fold(true, |all_ended, script| {
                let options = Options { preamble: &preamble, ..options(experiment, workload, side) };
                let hint = |abort: &Abort| hint(abort, experiment.access);
                Ok(rehearsal::try_script(&existing_side.target_for(workload), script, options, hint)?
                    && all_ended)
            })
        };
        // Other workloads' trials have left their traces, which a script rarely minds.
        let needs_fresh_data = workload.job().is_some() || workload.in_sequence;
        if let Some(schema) = schema.filter(|_| needs_fresh_data || share > 0.0 || experiment.no_settle) {
            needs_fresh_data.then(|| schema.refresh()).transpose()?;
            schema.mark_spent();
        }
        let mut steps = earlier.iter().filter(|_| schema.is_some()).chain([&workload]);
        steps.try_for_each(|step| rehearsal::try_workload(step, attempt)).map(|()| share)
    }
}

fn hint(abort: &Abort, access: Access) -> Option<&'static str> {
    let error = abort.server_error()?;
    match access {
        Access::Scratch if error.is_an_unknown_name() => Some(
            "scripts see only what -s and --setup make, and extensions with their schema (public.vector); \
             --in-place runs them on the database's own tables",
        ),
        Access::ReadInPlace if error.is_a_write_in_a_read_only_transaction() => {
            Some("--in-place only reads; add --allow-writes if the script is meant to change the database")
        }
        _ => None,
    }
}

pub fn describe<'a>(
    experiment: &Experiment,
    existing_side: &'a ExistingSide<'a>,
    schemas: &'a [Schema<'a>],
) -> Result<(ServerKind<'a>, SideRecord)> {
    let schema = schemas.iter().find(|schema| Some(&schema.name) == existing_side.schema.as_ref());
    let (server, target) = (existing_side.server, existing_side.server.target());
    let mut session = existing_side.sample_session()?;
    let mut in_effect = observe::settings::read(&mut session)?;
    // An extension's settings may hold anything, keys included.
    in_effect
        .retain(|setting| !setting.name.contains('.') || existing_side.chosen.contains_key(&setting.name));
    // What its owner set for the role or database is no choice of this experiment.
    in_effect.iter_mut().for_each(|setting| setting.altered = false);
    let record = settings::record(&mut session, in_effect, &existing_side.chosen, server.version)?;
    let database_bytes = match schema {
        Some(schema) => schema.bytes(&mut session)?,
        None => session.query_row("SELECT pg_database_size(current_database())")?.get(0)?,
    };
    session.query("ROLLBACK")?;
    drop(session);
    let in_place =
        if schema.is_none() { existing_side.named_tables(&experiment.workloads)? } else { Vec::new() };
    let existing = ExistingRecord {
        instance: server.instance.clone(),
        pool_mode: match target.pooling {
            Pooling::None => None,
            Pooling::Session => Some("session".to_owned()),
            Pooling::Transaction { .. } | Pooling::Statement => Some("transaction".to_owned()),
        },
        over_tcp: matches!(target.address(), Address::Tcp(_)),
        table_bytes: in_place.into_iter().map(|(name, _, bytes)| (name, bytes)).collect(),
        encrypted: target.is_encrypted(),
        on_this_machine: !matches!(target.address(), Address::Tcp(address) if !address.ip().is_loopback()),
        sends_settings: target.pooling != Pooling::None
            && !experiment.workloads.iter().all(|workload| existing_side.goes_without_settings(workload)),
    };
    let build = BuildInfo { version: server.version_name.clone(), ..BuildInfo::default() };
    Ok((
        ServerKind::Existing { existing_side, schema },
        SideRecord { build, database_bytes, existing: Some(existing), ..record },
    ))
}
