//! One run of a job on one side.

use crate::driver::{Extent, Tally};
use crate::experiment::{Job, Load};
use crate::measure::{Finished, ManagedServer, Progress, Running, RunningSide, SideFailure, Start, Turn};
use crate::server::CommandRun;
use crate::store::{Latencies, Totals};
use crate::workload::scripts::ScriptRun;
use anyhow::{Context, Result, anyhow};

pub struct JobRun {
    work: JobWork,
    seed: u64,
    is_a_repeat: bool,
    /// The statistics are for this run too.
    is_counted: bool,
    share_on_device: Option<f64>,
    tally: Tally,
}

enum JobWork {
    Script(Box<ScriptRun>),
    /// The command's text, and its run once that has begun.
    Command(String, Option<Box<CommandRun>>),
}

impl JobRun {
    pub fn start(job: &Job, side: &mut RunningSide, Start { seed, plan, run }: Start) -> Result<Self> {
        side.run_preparation(seed)?;
        // The statistics would hold the preparations too, or end with a restart. They are then for the last run.
        let is_last = plan.is_some_and(|(plan, _)| run + 1 == plan.runs());
        if job.before_each.is_some() && !job.cold && is_last {
            side.observe(ManagedServer::take_activity)?;
        }
        let share_on_device = if job.cold { side.restart_cold()? } else { None };
        let work = match &job.command {
            Some(text) => JobWork::Command(text.clone(), None),
            None => JobWork::Script(Box::new(ScriptRun::open_for(Load::ONE, side, seed)?)),
        };
        let is_counted = is_last || (job.before_each.is_none() && !job.cold);
        Ok(JobRun { work, seed, is_a_repeat: run > 0, is_counted, share_on_device, tally: Tally::default() })
    }
}

impl Running for JobRun {
    fn backends(&self) -> Vec<i32> {
        if let JobWork::Script(script) = &self.work { script.backends() } else { Vec::new() }
    }

    fn advance(&mut self, side: &mut RunningSide, turn: Turn) -> Result<Progress> {
        let progress = match &mut self.work {
            JobWork::Script(script) => {
                script.advance(side, Turn { extent: Extent::Operations(1), traced_length: None, ..turn })
            }
            JobWork::Command(text, run) => {
                let ended = advance_command(text, run, side, self.seed);
                side.explained(ended).map(Progress::of)
            }
        };
        if let Ok(Progress::Done(tally)) = progress {
            self.tally = tally;
        }
        progress.map_err(|error| match self.is_a_repeat && !error.is::<SideFailure>() {
            true => anyhow!("{error:#}\n{}", Job::CURE_FOR_A_SECOND_RUN),
            false => error,
        })
    }

    fn finish(&mut self, side: &mut RunningSide) -> Result<Finished> {
        let totals = match &mut self.work {
            JobWork::Script(script) => script.finish(side)?.totals,
            JobWork::Command(..) => side.case.totals_of(&self.tally),
        };
        let mut latencies = Latencies::new()?;
        latencies.record(self.tally.client_time);
        let totals =
            Totals { run_seconds: vec![totals.seconds], share_on_device: self.share_on_device, ..totals };
        Ok(Finished { totals, latencies, counted: self.is_counted.into() })
    }
}

fn advance_command(
    text: &str,
    run: &mut Option<Box<CommandRun>>,
    side: &RunningSide,
    seed: u64,
) -> Result<Option<Tally>> {
    let (server, limit) =
        (&side.server.as_ref().context("the server is not running")?.server, side.case.needs.driving.timeout);
    let run = match run {
        Some(run) => run,
        None => run.insert(Box::new(CommandRun::start(server, text, limit)?)),
    };
    let Some(ended) = run.wait()? else { return Ok(None) };
    let time = ended.status().map(|_| ended.time);
    let time =
        time.ok_or_else(|| SideFailure::of_command(side.side, seed, text, limit.unwrap_or_default()))?;
    Ok(Some(Tally {
        succeeded: 1,
        latency: time,
        client_time: time,
        driver_cpu: ended.cpu,
        ..Tally::default()
    }))
}
