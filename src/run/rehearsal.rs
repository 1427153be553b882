//! Tries each script once on each side, so that a mistake in one gets a clear message before
//! measuring starts.

use super::datasets::Datasets;
use super::{options, settings};
use crate::bad_input;
use crate::builds::Build;
use crate::driver::{Abort, Clients, Extent, Options, Program, Threads};
use crate::experiment::{Driving, Experiment, Load, ScriptSource};
use crate::lab::{Contender, Own, Venue};
use crate::observe::counters::Writes;
use crate::server::{Config, DATABASE, Server, Template};
use crate::store::SideRecord;
use crate::wire::Target;
use anyhow::Result;
use std::sync::Arc;
use std::time::Duration;

/// Mistakes show at once. What takes longer is left for the measurement to judge.
const LONGEST_STATEMENT: Duration = Duration::from_secs(5);

/// A side, tried and ready.
pub struct Rehearsed<'a> {
    pub contender: Contender<'a>,
    pub record: SideRecord,
    /// For each workload, the share of its weight that is in scripts which write.
    pub writing_shares: Vec<f64>,
}

/// `experiment` holds only sides that we start.
pub fn on_own_server<'a>(
    experiment: &'a Experiment,
    index: usize,
    build: &'a Build,
    datasets: &'a Datasets<'a>,
) -> Result<Rehearsed<'a>> {
    let side = &experiment.sides[index];
    let (template, config) = (datasets.template_of(index), settings::config_of(experiment, side));
    let (mut described, mut writing_shares) = (None, Vec::new());
    for workload in &experiment.workloads {
        let (mut total, mut writing) = (0.0, 0.0);
        // Each alone, since a rare one might not be drawn until measuring is under way.
        for script in workload.scripts.iter().filter(|script| script.weight != Some(0)) {
            let wrote = on_a_copy(template, build, &config, experiment, |server| {
                if described.is_none() {
                    described = Some(settings::describe(experiment, side, server, template)?);
                }
                try_script(&server.target(DATABASE), script, options(experiment, workload, side), |abort| {
                    abort
                        .to_string()
                        .contains("relation \"pgbench_")
                        .then_some("-s SCALE creates pgbench's tables")
                })
            })?;
            let weight = f64::from(script.weight.unwrap_or(1));
            total += weight;
            writing += if wrote { weight } else { 0.0 };
        }
        writing_shares.push(writing / total);
    }
    let (record, shared_buffers_bytes) = described.unwrap_or_default();
    let venue = Venue::Own(Own { build, template, config, shared_buffers_bytes });
    Ok(Rehearsed { contender: Contender { name: &side.name, venue }, record, writing_shares })
}

/// Runs `work` on a server with a copy of the data, and returns whether it changed that data.
fn on_a_copy<'a>(
    template: &Template<'a>,
    build: &'a Build,
    config: &Config,
    experiment: &Experiment,
    work: impl FnOnce(&Server) -> Result<()>,
) -> Result<bool> {
    let cluster = template.lend()?;
    let server = Server::start(&cluster, build, config)?;
    let mut admin = server.administer(DATABASE)?;
    let before = Writes::read(&mut admin, build.version)?;
    work(&server)?;
    // None if the server died.
    let wrote =
        Writes::read(&mut admin, build.version).ok().map(|after| after.since(before).transactions > 0);
    drop(admin);
    if wrote == Some(false) && !experiment.no_settle && server.stop().is_ok() {
        template.take_back(cluster);
    }
    Ok(wrote == Some(true))
}

/// Runs one operation. A server that dies of it is no mistake in the input, and is left for the
/// measurement to report.
pub fn try_script(
    target: &Target,
    script: &ScriptSource,
    options: Options,
    hint: impl Fn(&Abort) -> Option<&'static str>,
) -> Result<()> {
    let timeout = Some(options.driving.timeout.unwrap_or(Duration::MAX).min(LONGEST_STATEMENT));
    let options = Options { driving: Driving { timeout, ..Driving::default() }, ..options };
    let program = Arc::new(Program::compile(std::slice::from_ref(script), &options)?);
    let mut client = Clients::open(target, &program, Load { clients: 1, threads: 1 }, 0)?;
    match Threads::start(1)?.run(&mut client, Extent::Operations(1)).map_err(anyhow::Error::downcast::<Abort>)
    {
        Err(Ok(abort)) if abort.is_the_scripts_fault() => Err(bad_input!(
            "{abort}{}",
            hint(&abort).map(|hint| format!("\nhint: {hint}")).unwrap_or_default()
        )),
        Ok(_) | Err(Ok(_)) => Ok(crate::host::interrupt::check()?),
        Err(Err(other)) => Err(other),
    }
}
