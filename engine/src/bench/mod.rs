//! The driver alone, against one server, doing and printing what pgbench would.

mod figures;
mod initialise;
mod log;
mod plan;
mod recorder;
mod summary;
mod ticker;

pub use initialise::initialise;
pub use plan::{BenchPlan, Logging, Vacuum};
pub use summary::Summary;

use crate::conninfo::Conninfo;
use crate::driver::{Clients, Options, Program};
use crate::existing::{self, Reserve};
use crate::experiment::Protocol;
use crate::host::clock::SideClock;
use crate::host::interrupt::{self, PendingCleanup};
use crate::host::machine;
use crate::wire::{self, Connection, Pooling, Target};
use crate::{data, progress};
use anyhow::{Context, Result, anyhow};
use figures::BenchFigures;
use plan::Surveyed;
use recorder::BenchWitness;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// An error means that no client began.
pub fn run<'a>(conninfo: &Conninfo, plan: &'a BenchPlan<'a>) -> Result<Summary<'a>> {
    Program::compile(&plan.scripts, &plan.options)?;
    machine::require_open_files(plan.load.open_files() + plan.load.threads)?;
    let (located, mut session) = wire::locate(conninfo)?;
    let _cleanup = PendingCleanup::begin();
    let mut target = located.target;
    check_capacity(&mut target, &mut session, plan)?;
    let server = survey(&mut session, plan)?;
    let program =
        Arc::new(Program::compile(&plan.scripts, &Options { scale: server.scale, ..plan.options })?);
    let intervals: Vec<Mutex<BenchFigures>> = (0..plan.load.threads).map(|_| Mutex::default()).collect();
    let recorders =
        intervals.iter().enumerate().map(|(thread, interval)| BenchWitness::new(plan, thread, interval));
    let mut recorders = recorders.collect::<Result<Vec<_>>>()?;
    vacuum(&mut session, plan.vacuum)?;
    drop(session);

    let connecting = Instant::now();
    let mut clients = Clients::open(&target, &program, plan.load, plan.seed, &SideClock::start())
        .context("a client cannot connect")?;
    let (connection_time, start) = (connecting.elapsed(), Instant::now());
    recorders.iter_mut().for_each(BenchWitness::start);
    let outcome = ticker::during(plan, &intervals, || clients.run_once(plan.extent, &mut recorders));
    let duration = start.elapsed();
    interrupt::check()?;
    if let Err(abort) = &outcome {
        progress::error(&abort.to_string());
    }

    let mut scripts = vec![BenchFigures::default(); plan.scripts.len()];
    let mut aborted = outcome.is_err();
    for recorder in recorders {
        aborted |= recorder.finish(&mut scripts);
    }
    Ok(Summary {
        plan,
        server,
        scripts,
        // The operations in flight at an abort did not succeed, so only the times are taken from there.
        tally: outcome.unwrap_or_else(|abort| *abort.so_far),
        latencies: clients.take_latencies()?,
        commands: clients.take_commands(),
        program,
        connection_time,
        duration,
        aborted,
    })
}

/// A server that only speaks PostgreSQL's protocol may not understand the questions, and is let be.
fn check_capacity(target: &mut Target, session: &mut Connection, plan: &BenchPlan) -> Result<()> {
    target.pooling = match wire::probe_pooling(target, session) {
        Ok(Pooling::Statement) => {
            *session = target.connect()?;
            Pooling::Statement
        }
        Err(wire::Error::Server(_) | wire::Error::Protocol(_)) => Pooling::None,
        pooling => pooling?,
    };
    if plan.options.protocol == Protocol::Prepared {
        target.pooling.require_prepared_statements()?;
    }
    match (target.pooling == Pooling::None).then(|| existing::free_connections(session, Reserve::Use)) {
        Some(Ok(room)) => room.require(plan.load.clients, "use fewer clients"),
        _ => Ok(()),
    }
}

fn survey(session: &mut Connection, plan: &BenchPlan) -> Result<Surveyed> {
    let version = session.query_row("SHOW server_version").and_then(|row| row.get(0)).ok();
    if !plan.scripts.iter().any(|script| script.builtin) {
        return Ok(Surveyed { version, scale: plan.options.scale, partitions: None });
    }
    let scale = data::scale_of_tables(session)
        .map_err(|error| anyhow!("{error}\nhint: make them with `pgversus bench -i`"))?;
    if plan.scale_was_given {
        progress::note(&format!(
            "warning: -s is ignored, since built-in scripts take the tables' scale ({scale})"
        ));
    }
    // It fails before 10, which has no partitions.
    let partitions = session.query_row(
        "SELECT CASE partstrat WHEN 'r' THEN 'range' WHEN 'h' THEN 'hash' ELSE 'list' END,
                (SELECT count(*) FROM pg_catalog.pg_inherits WHERE inhparent = partrelid)
         FROM pg_catalog.pg_partitioned_table WHERE partrelid = 'pgbench_accounts'::regclass",
    );
    Ok(Surveyed {
        version,
        scale,
        partitions: partitions.and_then(|row| Ok((row.get(0)?, row.get(1)?))).ok(),
    })
}

/// Custom scripts often run without the tables, so that is no error.
fn vacuum(session: &mut Connection, vacuum: Vacuum) -> Result<()> {
    let statements = [
        "VACUUM pgbench_branches",
        "VACUUM pgbench_tellers",
        "TRUNCATE pgbench_history",
        "VACUUM ANALYZE pgbench_accounts",
    ];
    let count = match vacuum {
        Vacuum::None => return Ok(()),
        Vacuum::SmallTables => 3,
        Vacuum::All => 4,
    };
    for statement in &statements[..count] {
        match session.query(statement) {
            Err(wire::Error::Server(error)) if !error.ends_the_session() => {
                progress::note(&format!(
                    "warning: {statement} failed, which -n would avoid: {}",
                    error.message
                ));
            }
            done => drop(done?),
        }
    }
    progress::note("starting vacuum...end.");
    if vacuum == Vacuum::All {
        progress::note("starting vacuum pgbench_accounts...end.");
    }
    Ok(())
}
