//! Tries each script and job on each side, so that a mistake in one gets a clear message before
//! measuring starts.

use super::context::options;
use crate::bad_input;
use crate::driver::{Abort, Clients, Extent, Options, Program, Threads};
use crate::experiment::{DATABASE, Driving, Experiment, Job, Load, ScriptSource, Side, Workload};
use crate::host::clock::SideClock;
use crate::measure::{LoadedSide, ManagedSide, ServerKind};
use crate::observe::counters::Writes;
use crate::observe::{maintenance, memory};
use crate::server::{CommandFailure, CommandRun, Server};
use crate::wire::{Connection, Target};
use anyhow::Result;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Mistakes show at once. What takes longer is left for the measurement to judge.
const LONGEST_STATEMENT: Duration = Duration::from_secs(5);

/// What a reader must not name if it is to run on the template's own data.
pub fn maintaining_names(own: &ManagedSide) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    if own.template.is_read_in_place {
        with_server(own, Use::Reading, |server| {
            maintenance::names(&mut server.administer(DATABASE)?).map(|found| names = found)
        })?;
    }
    Ok(names)
}

/// Returns the share of the workload's weight that is in scripts which write. `earlier` are the steps
/// before it in its sequence. A script that `maintains` counts as writing.
pub fn on_own_server(
    experiment: &Experiment,
    side: &Side,
    own: &ManagedSide,
    workload: &Workload,
    earlier: &[&Workload],
    maintains: impl Fn(&ScriptSource) -> bool,
) -> Result<f64> {
    let limit = own.memory_limit(experiment.needs_of(workload).memory_limit, experiment)?;
    let try_one = |server: &Server, workload: &Workload, script: &ScriptSource| {
        let hint = |abort: &Abort| {
            abort.to_string().contains("relation \"pgbench_").then_some("-s SCALE creates pgbench's tables")
        };
        let options = options(experiment, workload, side);
        memory::within_limit(server.pid(), limit, || {
            try_script(&server.target(DATABASE), script, options, hint)
        })
    };
    let try_whole = |server: &Server, workload: &Workload| {
        try_workload(workload, |workload| match workload.job().and_then(|job| job.command.as_ref()) {
            Some(command) if workload.scripts.is_empty() => try_command(server, command),
            _ => workload
                .drawn_scripts()
                .try_fold(true, |ended, script| Ok(try_one(server, workload, script)? && ended)),
        })
    };
    let alone = || {
        if workload.job().is_some() {
            return Ok(f64::from(u8::from(with_server(own, Use::Spending, |server| {
                try_whole(server, workload)
            })?)));
        }
        let (mut total, mut writing) = (0.0, 0.0);
        // Each alone, since a rare one might not be drawn until measuring is under way.
        for script in workload.drawn_scripts() {
            let attempt = |server: &Server| try_one(server, workload, script).map(drop);
            let wrote = match own.template.is_read_in_place && experiment.seems_to_read(workload) {
                true if maintains(script) => with_server(own, Use::Spending, attempt).map(|_| true)?,
                // What fails only on the template's own data must be trying to write.
                true => with_server(own, Use::Reading, attempt)
                    .or_else(|_| with_server(own, Use::Keeping, attempt).map(|_| true))?,
                false => with_server(
                    own,
                    if experiment.no_settle { Use::Spending } else { Use::Keeping },
                    attempt,
                )?,
            };
            let weight = f64::from(script.share());
            total += weight;
            writing += if wrote { weight } else { 0.0 };
        }
        Ok(writing / total)
    };
    alone().or_else(|error: anyhow::Error| match earlier {
        [] => Err(error),
        // It may need what they make.
        _ => with_server(own, Use::Spending, |server| {
            earlier.iter().chain([&workload]).try_for_each(|step| try_whole(server, step))
        })
        .map(|_| f64::from(u8::from(!workload.only_queries()))),
    })
}

/// `attempt` returns whether what it ran came to its end. A quick job that will run several times on the
/// same data runs twice, to show that it can.
pub fn try_workload(workload: &Workload, attempt: impl Fn(&Workload) -> Result<bool>) -> Result<()> {
    let (began, preparation) = (Instant::now(), workload.preparation());
    let run = || anyhow::Ok(preparation.as_ref().map_or(Ok(true), &attempt)? && attempt(workload)?);
    let is_repeated = workload.job().is_some_and(|job| !job.fresh) && !workload.in_sequence;
    if run()? && is_repeated && began.elapsed() < LONGEST_STATEMENT {
        run().map_err(|error| bad_input!("{error:#}\n{}", Job::CURE_FOR_A_SECOND_RUN))?;
    }
    Ok(())
}

fn try_command(server: &Server, text: &str) -> Result<bool> {
    let mut run = CommandRun::start(server, text, Some(LONGEST_STATEMENT))?;
    loop {
        match run.wait() {
            Ok(None) => {}
            Ok(Some(ended)) => return Ok(ended.status().is_some()),
            Err(error) => {
                return Err(if error.is::<CommandFailure>() { bad_input!("{error}") } else { error });
            }
        }
    }
}

/// What becomes of the data that a server runs on.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// It may be the template's own.
    Reading,
    /// A copy, which serves again if it is unchanged.
    Keeping,
    Spending,
}

/// Runs `work`, and returns whether it changed the data.
pub fn with_server(own: &ManagedSide, usage: Use, work: impl FnOnce(&Server) -> Result<()>) -> Result<bool> {
    let (cluster, version) = (own.template.lend_for(usage == Use::Reading)?, own.build.version);
    let (server, altered) = (Server::start(&cluster, own.build, &own.config)?, cluster.altered_settings());
    let mut admin = server.administer(DATABASE)?;
    let before = Writes::read(&mut admin, version)?;
    work(&server)?;
    // None if the server died.
    let wrote = Writes::read(&mut admin, version).ok().map(|after| after.since(before).transactions > 0);
    drop(admin);
    if wrote == Some(true) && cluster.is_borrowed() {
        own.template.distrust();
    }
    if wrote == Some(false)
        && usage != Use::Spending
        && cluster.altered_settings() == altered
        && server.stop().is_ok()
    {
        own.template.take_back(cluster);
    }
    Ok(wrote == Some(true))
}

/// Gives `work` a session of the workload's, in a transaction that is rolled back.
pub fn in_a_transaction(
    side: &LoadedSide,
    usage: Use,
    work: impl FnOnce(&mut Connection) -> Result<()>,
) -> Result<()> {
    let in_session = |mut session: Connection| {
        let outcome = work(&mut session);
        // A pooler can then use the server's connection again.
        let _ = session.query("ROLLBACK");
        outcome
    };
    match &side.server {
        ServerKind::Managed(own) => with_server(own, usage, |server| {
            let mut session = server.target(DATABASE).connect()?;
            session.query("BEGIN")?;
            in_session(session)
        })
        .map(drop),
        ServerKind::Existing { existing_side, .. } => in_session(existing_side.sample_session()?),
    }
}

/// Runs one operation, and returns whether it came to its end. A server that dies of it is no mistake
/// in the input, and is left for the measurement to report.
pub fn try_script(
    target: &Target,
    script: &ScriptSource,
    options: Options,
    hint: impl Fn(&Abort) -> Option<&'static str>,
) -> Result<bool> {
    let timeout = Some(options.driving.timeout.unwrap_or(Duration::MAX).min(LONGEST_STATEMENT));
    let options = Options { driving: Driving { timeout, ..Driving::default() }, ..options };
    let program = Arc::new(Program::compile(std::slice::from_ref(script), &options)?);
    let mut client = Clients::open(target, &program, Load::ONE, 0, &SideClock::start())?;
    let outcome = client.run(&Threads::start(1)?, Extent::Operations(1));
    crate::host::interrupt::check()?;
    match outcome.map_err(anyhow::Error::downcast::<Abort>) {
        Err(Ok(abort)) if abort.is_the_scripts_fault() => Err(bad_input!(
            "{abort}{}",
            hint(&abort).map(|hint| format!("\nhint: {hint}")).unwrap_or_default()
        )),
        Ok(_) => Ok(true),
        Err(Ok(_)) => Ok(false),
        Err(Err(other)) => Err(other),
    }
}
