//! Whether our short, restarted measurements give the ratio that pgbench does on servers that stay up, and so meet their
//! checkpoints and autovacuums.
//!
//! Parts: `settings` (35 minutes) and `sleep` (4 minutes).

mod common;

use anyhow::{Context, Result};
use common::{VERSION, compare, is_wanted, pgbench, with_template};
use pgversus::builds::Build;
use pgversus::data::Template;
use pgversus::server::{Config, Server};
use pgversus::stats::{Confidence, Estimate, Quotient};
use rand::seq::SliceRandom;

type Settings = &'static [(&'static str, &'static str)];

struct Study<'a> {
    /// The first is the baseline.
    sides: &'a [Settings],
    /// Flags that pgbench and pgversus both take.
    workload: &'a [&'a str],
    seconds_a_run: u32,
    runs: usize,
    budget: &'a str,
}

const EAGER_AUTOVACUUM: Settings = &[
    ("autovacuum_naptime", "1s"),
    ("autovacuum_vacuum_scale_factor", "0"),
    ("autovacuum_analyze_scale_factor", "0"),
    ("autovacuum_vacuum_cost_delay", "0"),
];

/// The series takes about as long as the sleep.
const HALF_ASLEEP: &str =
    "SELECT pg_sleep(0.005);\nSELECT count(*) FROM generate_series(1, current_setting('planted.rows')::int);";

fn main() -> Result<()> {
    if is_wanted("settings") {
        run(&Study {
            sides: &[
                &[],
                &[("synchronous_commit", "off")],
                &[("max_wal_size", "32MB")],
                &[("wal_compression", "on")],
                EAGER_AUTOVACUUM,
            ],
            workload: &["-b", "tpcb-like", "-c", "4"],
            seconds_a_run: 10,
            runs: 26,
            budget: "90s",
        })?;
    }
    if is_wanted("sleep") {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(file.path(), HALF_ASLEEP)?;
        run(&Study {
            sides: &[&[("planted.rows", "40000")], &[("planted.rows", "80000")]],
            workload: &["-f", &file.path().to_string_lossy(), "-M", "prepared"],
            seconds_a_run: 3,
            runs: 15,
            budget: "20s",
        })?;
    }
    Ok(())
}

fn run(study: &Study) -> Result<()> {
    let side = |settings: Settings| {
        VERSION.to_owned()
            + &String::from_iter(settings.iter().map(|(name, value)| format!(" {name}={value}")))
    };
    let references = with_template(|template, build| by_pgbench(study, template, build))?;
    for (settings, reference) in study.sides[1..].iter().zip(references) {
        let (baseline, side) = (side(study.sides[0]), side(settings));
        let interval = reference.interval(Confidence::Plain).context("pgbench gave no interval")?;
        println!("{side}\n  pgbench {:.4} [{:.4}, {:.4}]", reference.ratio(), interval.low, interval.high);
        for schedule in ["suspended", "whole"] {
            let flags =
                [&baseline, &side, "--schedule", schedule, "--budget", study.budget, "--precision", "0"];
            println!("  {schedule} {}", compare(&[&flags, study.workload].concat())?);
        }
    }
    Ok(())
}

/// Each side against the first. All servers stay up, and take their runs in a new order each time.
fn by_pgbench(study: &Study, template: &Template, build: &Build) -> Result<Vec<Estimate>> {
    let copies = study.sides.iter().map(|_| template.lend()).collect::<Result<Vec<_>>>()?;
    let start = |(copy, settings): (_, &Settings)| {
        Server::start(copy, build, &Config::for_clients(4).with(settings.iter().copied()))
    };
    let servers: Vec<Server> = copies.iter().zip(study.sides).map(start).collect::<Result<_>>()?;
    let (mut order, mut runs) = (Vec::from_iter(0..servers.len()), Vec::new());
    // The first is the warm-up.
    for _ in 0..=study.runs {
        let mut tps = vec![0.0; servers.len()];
        order.shuffle(&mut rand::rng());
        for &side in &order {
            tps[side] = pgbench(&servers[side], study.workload, study.seconds_a_run)?;
        }
        println!("  tps: {tps:.0?}");
        runs.push(tps);
    }
    let estimate = |side: usize| {
        let pair = |tps: &Vec<f64>| (Quotient::new(tps[0], 1.0), Quotient::new(tps[side], 1.0));
        Estimate::of_totals(&Vec::from_iter(runs[1..].iter().map(pair))).context("pgbench did nothing")
    };
    (1..servers.len()).map(estimate).collect()
}
