//! Measuring with a real pgbench, as a check on our own driver.

use super::run::ScriptRun;
use crate::driver::{Tally, Threads};
use crate::host::supervisor::{self, Supervised};
use crate::measure::{Finished, Needs, PreparedCase, Progress, Running, RunningSide, ServerKind, Turn};
use crate::server::{Build, Log};
use crate::store::{Latencies, Streak};
use crate::words;
use anyhow::{Context, Result, bail};
use std::process::Command;
use std::time::Duration;

/// For connecting, beyond the run and one statement's timeout.
const SLACK: Duration = Duration::from_secs(30);

/// Our own clients warm the server up, and leave before pgbench is measured.
pub struct PgbenchRun {
    warm_up: ScriptRun,
    command: Command,
    log: Log,
    is_warm: bool,
    process: Option<Supervised>,
    tally: Tally,
}

impl PgbenchRun {
    pub fn after(warm_up: ScriptRun, side: &RunningSide, build: &Build, seed: u64) -> Result<Self> {
        let PreparedCase { experiment, workload, load, env, needs: Needs { driving, .. }, .. } = side.case;
        let environment = match &side.case.sides[side.side].server {
            ServerKind::Existing { existing_side, .. } => existing_side.environment(driving.timeout),
            ServerKind::Managed(_) => {
                side.server.iter().flat_map(|it| it.server.load_environment()).collect()
            }
        };
        let mut command = build.command("pgbench");
        command.envs(environment).env("PGCLIENTENCODING", "UTF8").args(["-n", "-P1"]);
        command.args([
            format!("-s{}", experiment.scale_variable(side.case.workload)),
            format!("--max-tries={}", driving.max_tries),
        ]);
        for script in &workload.scripts {
            let path = env.private_file("script", &script.text.replace("\r\n", "\n"))?;
            command.arg(format!("-f{}@{}", path.display(), script.weight.unwrap_or(1)));
        }
        command.args(experiment.variables.iter().map(|(name, value)| format!("-D{name}={value}")));
        command.args(driving.rate.map(|rate| format!("-R{rate}"))).args(driving.reconnect.then_some("-C"));
        command.args(driving.latency_limit.map(|limit| format!("-L{}", limit.as_secs_f64() * 1e3)));
        command.args([
            format!("-c{}", load.clients),
            format!("-j{}", load.threads),
            format!("--random-seed={seed}"),
        ]);
        command.arg(format!("-M{}", workload.protocol_on(&experiment.sides[side.side])));
        let log = Log::of(&mut command, env)?;
        Ok(PgbenchRun { warm_up, command, log, is_warm: false, process: None, tally: Tally::default() })
    }

    fn go_on(&mut self, case: &PreparedCase, length: Duration) -> Result<Option<Tally>> {
        let (seconds, driving) = ((length.as_secs_f64().round() as u64).max(1), case.needs.driving);
        let patience = driving.timeout.map(|timeout| Duration::from_secs(seconds) + timeout + SLACK);
        let process = match &mut self.process {
            Some(process) => process,
            none => none.insert(supervisor::start_job(
                self.command.arg(format!("-T{seconds}")),
                self.log.path(),
                true,
                patience,
            )?),
        };
        let Some(ended) = process.wait().context("cannot run pgbench")? else { return Ok(None) };
        match ended.status() {
            Some(status) if status.success() => {}
            Some(status) => {
                bail!("pgbench failed ({status}):{}", self.log.tail(6, |line| !line.starts_with("progress:")))
            }
            None => bail!("pgbench was still running after {}; see --timeout", words::span(ended.time)),
        }
        let tally = read_summary(
            &ended.output,
            case.load.clients,
            seconds,
            driving.rate.map(|rate| rate * seconds as f64),
        );
        let tally = tally.with_context(|| format!("pgbench printed no summary:\n{}", ended.output))?;
        let (driver_wait, losing_streak) =
            (ended.waited * case.load.threads as u32, read_streak(self.log.lines()?));
        self.tally = Tally { driver_cpu: ended.cpu, driver_wait, losing_streak, ..tally };
        Ok(Some(self.tally))
    }
}

impl Running for PgbenchRun {
    fn backends(&self) -> Vec<i32> {
        self.warm_up.backends()
    }

    fn end_warm_up(&mut self, _: &mut RunningSide, _: &Threads) -> Result<()> {
        self.warm_up.clients.close();
        self.is_warm = true;
        Ok(())
    }

    fn advance(&mut self, side: &mut RunningSide, turn: Turn) -> Result<Progress> {
        if !self.is_warm {
            return self.warm_up.advance(side, turn);
        }
        let ended = self.go_on(side.case, turn.traced_length.unwrap_or_default());
        side.explained(ended).map(Progress::of)
    }

    fn finish(&mut self, side: &mut RunningSide) -> Result<Finished> {
        let counted = self.warm_up.total.succeeded + self.tally.succeeded;
        Ok(Finished { totals: side.case.totals_of(&self.tally), latencies: Latencies::new()?, counted })
    }
}

/// From lines such as "progress: 2.0 s, 0.0 tps, lat 0.000 ms stddev 0.000, 950 failed", which come every second.
fn read_streak(log: impl Iterator<Item = String>) -> Streak {
    log.filter(|line| line.starts_with("progress:")).fold(Streak::default(), |streak, line| {
        let figure = |unit| line.split(", ").find_map(|part| part.strip_suffix(unit)?.parse::<f64>().ok());
        let lost = figure(" failed").unwrap_or(0.0) + figure(" retries").unwrap_or(0.0);
        match figure(" tps") == Some(0.0) {
            true => Streak { tries: streak.tries + lost as u64, time: streak.time + Duration::from_secs(1) },
            false => Streak::default(),
        }
    })
}

/// `due` is the number of operations that a fixed rate asked for, on average.
fn read_summary(summary: &str, clients: usize, seconds: u64, due: Option<f64>) -> Option<Tally> {
    let figure = |opening: &str| {
        let line = summary.lines().find(|line| line.starts_with(opening))?;
        line.split_once([':', '='])?.1.trim_start().split([' ', '/']).next()?.parse::<f64>().ok()
    };
    let count = |opening| figure(opening).unwrap_or_default() as u64;
    let succeeded = figure("number of transactions actually processed")?;
    let seconds = figure("tps").filter(|tps| *tps > 0.0).map_or(seconds as f64, |tps| succeeded / tps);
    let (failed, skipped) = (count("number of failed transactions"), count("number of transactions skipped"));
    // It drops its backlog at the end without a word, so what is missing beyond chance must be that.
    let dropped = due.map_or(0.0, |due| due - 3.0 * due.sqrt() - succeeded - (failed + skipped) as f64);
    Some(Tally {
        succeeded: succeeded as u64,
        failed,
        skipped: skipped + dropped as u64,
        late: count("number of transactions above"),
        retries: count("total number of retries"),
        latency: Duration::try_from_secs_f64(figure("latency average").unwrap_or_default() / 1e3 * succeeded)
            .unwrap_or_default(),
        client_time: Duration::try_from_secs_f64(seconds * clients as f64).ok()?,
        ..Tally::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_totals_are_read_and_a_dropped_backlog_is_noticed() {
        let summary = "number of transactions actually processed: 400\nnumber of failed transactions: 7 (1.7%)\n\
            number of transactions skipped: 3 (0.7%)\nnumber of transactions above the 5.0 ms latency limit: 9/400 (2.2%)\n\
            latency average = 2.500 ms\ntps = 200.000000 (without initial connection time)\n - latency average = 9.0 ms";
        let tally = read_summary(summary, 4, 2, Some(420.0)).unwrap();
        assert_eq!((tally.succeeded, tally.failed, tally.skipped, tally.late), (400, 7, 3, 9));
        assert_eq!((tally.time(4), tally.latency), (Duration::from_secs(2), Duration::from_secs(1)));
        assert_eq!(read_summary(summary, 4, 2, Some(900.0)).unwrap().skipped, 403);
    }
}
