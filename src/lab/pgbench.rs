//! Measuring with a real pgbench, as a check on our own driver.

use crate::builds::Build;
use crate::driver::{Streak, Tally};
use crate::experiment::{Driving, Experiment, Load, Protocol, Workload};
use crate::host::supervisor;
use crate::server::{Log, Yard};
use crate::words;
use anyhow::{Context, Result, bail};
use std::time::Duration;

/// For connecting, beyond the run and one statement's timeout.
const SLACK: Duration = Duration::from_secs(30);

/// One binary with one workload, for all sides.
pub struct Pgbench<'a> {
    build: &'a Build,
    yard: &'a Yard,
    arguments: Vec<String>,
    /// For each side.
    protocols: Vec<Protocol>,
    driving: Driving,
}

impl<'a> Pgbench<'a> {
    pub fn new(
        experiment: &Experiment,
        workload: &Workload,
        build: &'a Build,
        yard: &'a Yard,
    ) -> Result<Self> {
        let driving = experiment.driving;
        let mut arguments = vec![
            "-n".to_owned(),
            "-P1".to_owned(),
            format!("-s{}", experiment.scale()),
            format!("--max-tries={}", driving.max_tries),
        ];
        for script in &workload.scripts {
            let path = yard.private_file("script", &script.text.replace("\r\n", "\n"))?;
            arguments.push(format!("-f{}@{}", path.display(), script.weight.unwrap_or(1)));
        }
        arguments.extend(experiment.variables.iter().map(|(name, value)| format!("-D{name}={value}")));
        arguments.extend(driving.rate.map(|rate| format!("-R{rate}")));
        arguments.extend(driving.latency_limit.map(|limit| format!("-L{}", limit.as_secs_f64() * 1e3)));
        arguments.extend(driving.reconnect.then(|| "-C".to_owned()));
        let protocols = experiment.sides.iter().map(|side| workload.protocol_on(side)).collect();
        Ok(Pgbench { build, yard, arguments, protocols, driving })
    }

    /// `environment` aims it at the side's server. `length` is rounded to whole seconds.
    pub(super) fn run(
        &self,
        side: usize,
        environment: Vec<(&str, String)>,
        load: Load,
        seed: u64,
        length: Duration,
    ) -> Result<Tally> {
        let seconds = (length.as_secs_f64().round() as u64).max(1);
        let mut command = self.build.command("pgbench");
        command.envs(environment).env("PGCLIENTENCODING", "UTF8").args(&self.arguments);
        command.args([format!("-c{}", load.clients), format!("-j{}", load.threads), format!("-T{seconds}")]);
        command.args([format!("-M{}", self.protocols[side]), format!("--random-seed={seed}")]);
        let log = Log::of(&mut command, self.yard)?;
        let patience = self.driving.timeout.map(|timeout| Duration::from_secs(seconds) + timeout + SLACK);
        let ended =
            supervisor::run_job(&command, log.path(), true, patience).context("cannot run pgbench")?;
        match ended.status() {
            Some(status) if status.success() => {}
            Some(status) => {
                bail!("pgbench failed ({status}):{}", log.tail(6, |line| !line.starts_with("progress:")))
            }
            None => bail!("pgbench was still running after {}; see --timeout", words::span(ended.time)),
        }
        let (summary, driver_cpu) = (ended.output, ended.cpu);
        let due = self.driving.rate.map(|rate| rate * seconds as f64);
        let tally = read_summary(&summary, load.clients, seconds, due);
        let tally = tally.with_context(|| format!("pgbench printed no summary:\n{summary}"))?;
        let (driver_wait, losing_streak) = (ended.waited * load.threads as u32, read_streak(log.lines()?));
        Ok(Tally { driver_cpu, driver_wait, losing_streak, ..tally })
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
