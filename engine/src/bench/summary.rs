//! The end of a run in pgbench's words, which scripts read, and as JSON.

use super::figures::BenchFigures;
use super::plan::{BenchPlan, Surveyed};
use crate::driver::{Extent, Program, Tally};
use crate::experiment::ScriptSource;
use crate::script::Builtin;
use crate::store::{CommandTally, Latencies};
use serde_json::{Value, json};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

const PERCENTILES: [(&str, f64); 6] =
    [("p50", 0.5), ("p90", 0.9), ("p95", 0.95), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)];

pub struct Summary<'a> {
    pub(super) plan: &'a BenchPlan<'a>,
    pub(super) server: Surveyed,
    pub(super) program: Arc<Program>,
    pub(super) scripts: Vec<BenchFigures>,
    pub(super) tally: Tally,
    pub(super) latencies: Latencies,
    pub(super) commands: Vec<CommandTally>,
    pub(super) connection_time: Duration,
    pub(super) duration: Duration,
    pub aborted: bool,
}

fn label(script: &ScriptSource) -> String {
    match Builtin::find(&script.name) {
        Ok(builtin) if script.builtin => builtin.label().to_owned(),
        _ => script.name.clone(),
    }
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

impl Summary<'_> {
    fn total(&self) -> BenchFigures {
        BenchFigures::total(self.scripts.iter().copied())
    }

    fn tps(&self, figures: &BenchFigures) -> f64 {
        figures.succeeded() as f64 / self.duration.as_secs_f64()
    }

    /// Operations that were due at a fixed rate, and that no client had begun when the time was up.
    pub fn left_waiting(&self) -> u64 {
        self.tally.skipped.saturating_sub(self.total().skipped)
    }

    fn percentiles(&self) -> impl Iterator<Item = (&'static str, f64)> {
        PERCENTILES
            .into_iter()
            .filter_map(|(name, quantile)| Some((name, milliseconds(self.latencies.quantile(quantile)?))))
    }

    /// Each script's commands, by their first lines.
    fn commands_of(&self, script: usize) -> impl Iterator<Item = (&str, &CommandTally)> {
        let all = self
            .program
            .commands()
            .enumerate()
            .flat_map(|(owner, commands)| commands.iter().map(move |command| (owner, command)));
        let own = all.zip(&self.commands).filter(move |((owner, _), _)| *owner == script);
        own.map(|((_, command), tally)| (command.first_line.as_str(), tally))
    }

    pub fn json(&self) -> Value {
        let counts = |figures: &BenchFigures| {
            json!({
                "succeeded": figures.succeeded(),
                "failed": figures.failed(),
                "skipped": figures.skipped,
                "retries": figures.retries,
                "tps": self.tps(figures),
                "latency_mean_ms": (figures.succeeded() > 0).then(|| figures.latency.mean_ms()),
            })
        };
        let script = |(index, (source, figures)): (usize, (&ScriptSource, &BenchFigures))| {
            let command = |(text, tally): (&str, &CommandTally)| {
                let latency = tally.mean_seconds().map(|seconds| seconds * 1e3);
                json!({ "text": text, "latency_mean_ms": latency, "failures": tally.failures, "retries": tally.retries })
            };
            let mut script = counts(figures);
            script["name"] = source.name.clone().into();
            script["commands"] = self.commands_of(index).map(command).collect();
            script
        };
        json!({
            "format": 1,
            "complete": !self.aborted,
            "seed": self.plan.seed.to_string(),
            "seconds": self.duration.as_secs_f64(),
            "client_cpu_seconds": self.tally.driver_cpu.as_secs_f64(),
            "total": counts(&self.total()),
            "late": self.tally.late,
            "latency_ms": Value::from_iter(self.percentiles()),
            "scripts": Value::from_iter(self.plan.scripts.iter().zip(&self.scripts).enumerate().map(script)),
        })
    }

    fn write_heading(&self, f: &mut fmt::Formatter, total: &BenchFigures) -> fmt::Result {
        let BenchPlan { scripts, options, load, extent, .. } = self.plan;
        let server = self.server.version.as_ref().map(|version| format!(", server {version}"));
        writeln!(f, "pgversus ({}{})", env!("CARGO_PKG_VERSION"), server.unwrap_or_default())?;
        writeln!(
            f,
            "transaction type: {}",
            if let [only] = &scripts[..] { label(only) } else { "multiple scripts".into() }
        )?;
        writeln!(f, "scaling factor: {}", self.server.scale)?;
        if let Some((method, count)) = &self.server.partitions {
            writeln!(f, "partition method: {method}\npartitions: {count}")?;
        }
        writeln!(f, "query mode: {}", options.protocol)?;
        writeln!(f, "number of clients: {}\nnumber of threads: {}", load.clients, load.threads)?;
        if options.driving.max_tries > 0 {
            writeln!(f, "maximum number of tries: {}", options.driving.max_tries)?;
        }
        let processed = format!("number of transactions actually processed: {}", total.succeeded());
        match extent {
            Extent::Operations(count) => {
                writeln!(
                    f,
                    "number of transactions per client: {count}\n{processed}/{}",
                    count * load.clients as u64
                )
            }
            Extent::Time(time) => writeln!(f, "duration: {} s\n{processed}", time.as_secs_f64()),
        }
    }

    fn write_counts(&self, f: &mut fmt::Formatter, lead: &str, figures: &BenchFigures) -> fmt::Result {
        let driving = self.plan.options.driving;
        let share = |f: &mut fmt::Formatter, what: &str, count: u64| {
            writeln!(f, "{lead}number of {what}: {count} ({:.3}%)", percent(count, figures.all()))
        };
        share(f, "failed transactions", figures.failed())?;
        if self.plan.failures_detailed {
            share(f, "serialization failures", figures.serialization_failures)?;
            share(f, "deadlock failures", figures.deadlocks)?;
        }
        if driving.max_tries != 1 {
            share(f, "transactions retried", figures.retried)?;
            writeln!(f, "{lead}total number of retries: {}", figures.retries)?;
        }
        if driving.rate.and(driving.latency_limit).is_some() {
            share(f, "transactions skipped", figures.skipped)?;
        }
        Ok(())
    }

    fn write_times(&self, f: &mut fmt::Formatter, total: &BenchFigures) -> fmt::Result {
        let driving = self.plan.options.driving;
        if let Some(limit) = driving.latency_limit {
            let (limit, late, all) = (milliseconds(limit), self.tally.late, total.succeeded());
            writeln!(
                f,
                "number of transactions above the {limit:.1} ms latency limit: {late}/{all} ({:.3}%)",
                percent(late, all)
            )?;
        }
        if driving.rate.is_some() || driving.latency_limit.is_some() || self.plan.progress.is_some() {
            write_latency(f, "", total)?;
        } else if total.succeeded() > 0 {
            // pgbench works this one out from the run's length, which is too much if clients end at different times.
            writeln!(f, "latency average = {:.3} ms", total.latency.mean_ms())?;
        }
        // Without the word "latency", which a script may be looking for.
        let percentiles =
            Vec::from_iter(self.percentiles().map(|(name, time)| format!("{name} = {time:.3} ms")));
        if !percentiles.is_empty() {
            writeln!(f, "percentiles: {}", percentiles.join(", "))?;
        }
        if driving.rate.is_some() {
            writeln!(
                f,
                "rate limit schedule lag: avg {:.3} (max {:.3}) ms",
                total.lag.mean_ms(),
                total.lag.max / 1e3
            )?;
        }
        if driving.reconnect {
            let each =
                milliseconds(self.tally.connecting) / (total.succeeded() + total.failed()).max(1) as f64;
            writeln!(
                f,
                "average connection time = {each:.3} ms\ntps = {:.6} (including reconnection times)",
                self.tps(total)
            )
        } else {
            let time = milliseconds(self.connection_time);
            writeln!(
                f,
                "initial connection time = {time:.3} ms\ntps = {:.6} (without initial connection time)",
                self.tps(total)
            )
        }
    }

    fn write_script(&self, f: &mut fmt::Formatter, index: usize, total: &BenchFigures) -> fmt::Result {
        let (scripts, figures) = (&self.plan.scripts, &self.scripts[index]);
        let weight = |script: &ScriptSource| u64::from(script.weight.unwrap_or(1));
        writeln!(f, "SQL script {}: {}", index + 1, label(&scripts[index]))?;
        let share = percent(weight(&scripts[index]), scripts.iter().map(weight).sum());
        writeln!(f, " - weight: {} (targets {share:.1}% of total)", weight(&scripts[index]))?;
        writeln!(
            f,
            " - {} transactions ({:.1}% of total)",
            figures.all(),
            percent(figures.all(), total.all())
        )?;
        if figures.all() > 0 {
            writeln!(
                f,
                " - number of transactions actually processed: {} (tps = {:.6})",
                figures.succeeded(),
                self.tps(figures)
            )?;
            self.write_counts(f, " - ", figures)?;
        }
        write_latency(f, " - ", figures)
    }

    fn write_commands(&self, f: &mut fmt::Formatter, lead: &str, script: usize) -> fmt::Result {
        let has_retries = self.plan.options.driving.max_tries != 1;
        writeln!(
            f,
            "{lead}statement latencies in milliseconds{}:",
            if has_retries { ", failures and retries" } else { " and failures" }
        )?;
        for (text, tally) in self.commands_of(script) {
            let retries = if has_retries { format!(" {:10}", tally.retries) } else { String::new() };
            writeln!(
                f,
                "   {:11.3}  {:10}{retries} {text}",
                tally.mean_seconds().unwrap_or_default() * 1e3,
                tally.failures
            )?;
        }
        Ok(())
    }
}

fn write_latency(f: &mut fmt::Formatter, lead: &str, figures: &BenchFigures) -> fmt::Result {
    if figures.succeeded() == 0 {
        return Ok(());
    }
    writeln!(f, "{lead}latency average = {:.3} ms", figures.latency.mean_ms())?;
    writeln!(f, "{lead}latency stddev = {:.3} ms", figures.latency.deviation_ms())
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let total = self.total();
        self.write_heading(f, &total)?;
        if total.all() == 0 {
            return Ok(());
        }
        self.write_counts(f, "", &total)?;
        self.write_times(f, &total)?;
        let has_several = self.scripts.len() > 1;
        for script in 0..self.scripts.len() {
            if has_several {
                self.write_script(f, script, &total)?;
            }
            if self.plan.options.driving.per_command {
                self.write_commands(f, if has_several { " - " } else { "" }, script)?;
            }
        }
        Ok(())
    }
}
