//! Whether our short, restarted measurements of a writing workload give the ratio that long pgbench
//! runs on servers that stay up do. It takes 15 to 25 minutes, depending on the machine's noise.

mod common;

use anyhow::{Context, Result};
use common::{VERSION, compare, pgbench, with_template};
use pgversus::builds::Build;
use pgversus::data::Template;
use pgversus::server::{Config, Server};
use pgversus::stats::{Confidence, Estimate, MIN_ROUNDS, Quotient};

const CHANGES: [(&str, &str); 2] = [("synchronous_commit", "off"), ("max_wal_size", "32MB")];
const CLIENTS: usize = 4;
const PGBENCH_SECONDS: u32 = 30;
const WANTED_HALF_WIDTH: f64 = 0.05;
const MOST_REPETITIONS: usize = 12;

fn main() -> Result<()> {
    let references = with_template(long_pgbench_runs)?;
    for ((name, value), reference) in CHANGES.into_iter().zip(references) {
        let side = format!("{VERSION} {name}={value}");
        let ours = compare(&[VERSION, &side, "-b", "tpcb-like", "-c", &CLIENTS.to_string()])?;
        let interval = reference.interval(Confidence::Plain).context("pgbench gave no interval")?;
        println!(
            "{name}={value}: pgversus {ours}; pgbench {:.4} [{:.4}, {:.4}] from {} pairs",
            reference.ratio(),
            interval.low,
            interval.high,
            reference.rounds()
        );
    }
    Ok(())
}

/// Each change against the default. The default runs in the middle, next to both.
fn long_pgbench_runs(template: &Template, build: &Build) -> Result<Vec<Estimate>> {
    let copies = [template.lend()?, template.lend()?, template.lend()?];
    let settings = [Some(CHANGES[0]), None, Some(CHANGES[1])];
    let start = |(copy, change)| Server::start(copy, build, &Config::for_clients(CLIENTS).with(change));
    let servers: Vec<Server> = copies.iter().zip(settings).map(start).collect::<Result<_>>()?;
    let mut repetitions: Vec<[f64; 3]> = Vec::new();
    loop {
        let mut tps = [0.0; 3];
        for index in if repetitions.len().is_multiple_of(2) { [0, 1, 2] } else { [2, 1, 0] } {
            tps[index] = pgbench(&servers[index], "tpcb-like", CLIENTS, PGBENCH_SECONDS)?;
        }
        println!("  tps of {}, the default and {}: {tps:.0?}", CHANGES[0].0, CHANGES[1].0);
        repetitions.push(tps);
        let estimate = |index: usize| {
            let pair = |tps: &[f64; 3]| (Quotient::new(tps[1], 1.0), Quotient::new(tps[index], 1.0));
            Estimate::of_totals(&Vec::from_iter(repetitions.iter().map(pair))).context("pgbench did nothing")
        };
        let estimates = vec![estimate(0)?, estimate(2)?];
        let good = |estimate: &Estimate| {
            estimate.half_width(Confidence::Plain).is_some_and(|half| half <= WANTED_HALF_WIDTH)
        };
        if repetitions.len() == MOST_REPETITIONS
            || (repetitions.len() >= MIN_ROUNDS && estimates.iter().all(good))
        {
            return Ok(estimates);
        }
    }
}
