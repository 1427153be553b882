//! Whether our short, restarted measurements give the ratio that pgbench does on servers that stay up, and so meet their
//! checkpoints and autovacuums.
//!
//! Parts: `settings` (30 minutes) and `sleep` (3 minutes).

mod common;

use anyhow::{Context, Result};
use common::{Outcome, VERSION, compare_all, is_wanted, pgbench, with_template};
use pgversus::data::Template;
use pgversus::server::{Build, Config, Server};
use pgversus::stats::{Confidence, Estimate, Quotient};
use rand::seq::SliceRandom;

type Settings = &'static [(&'static str, &'static str)];

struct Study<'a> {
    /// The first is the baseline.
    sides: &'a [Settings],
    /// Flags that pgbench and pgversus both take.
    workload: &'a [&'a str],
    seconds_a_run: u32,
    /// Of pgbench on each side, between two of our runs.
    runs_in_a_block: usize,
    budget: &'a str,
}

/// The tools take turns this often, since the disk's speed wanders and some ratios with it.
const BLOCKS: usize = 3;
const SCHEDULES: [&str; 2] = ["suspended", "whole"];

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
        measure(&Study {
            sides: &[
                &[],
                &[("synchronous_commit", "off")],
                &[("max_wal_size", "32MB")],
                &[("wal_compression", "on")],
                EAGER_AUTOVACUUM,
            ],
            workload: &["-b", "tpcb-like", "-c", "4"],
            seconds_a_run: 10,
            runs_in_a_block: 7,
            budget: "110s",
        })?;
    }
    if is_wanted("sleep") {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(file.path(), HALF_ASLEEP)?;
        measure(&Study {
            sides: &[&[("planted.rows", "40000")], &[("planted.rows", "80000")]],
            workload: &["-f", &file.path().to_string_lossy(), "-M", "prepared"],
            seconds_a_run: 3,
            runs_in_a_block: 4,
            budget: "12s",
        })?;
    }
    Ok(())
}

fn measure(study: &Study) -> Result<()> {
    let side = |settings: &Settings| {
        VERSION.to_owned()
            + &String::from_iter(settings.iter().map(|(name, value)| format!(" {name}={value}")))
    };
    let sides = Vec::from_iter(study.sides.iter().map(side));
    let (runs, ours) = with_template(|template, build| take_turns(study, &sides, template, build))?;
    for (side, name) in sides.iter().enumerate().skip(1) {
        let pair = |tps: &Vec<f64>| (Quotient::new(tps[0], 1.0), Quotient::new(tps[side], 1.0));
        let reference =
            Estimate::of_totals(&Vec::from_iter(runs.iter().map(pair))).context("pgbench did nothing")?;
        let interval = reference.interval(Confidence::Plain).context("pgbench gave no interval")?;
        println!("{name}\n  pgbench {:.4} [{:.4}, {:.4}]", reference.ratio(), interval.low, interval.high);
        for (schedule, blocks) in SCHEDULES.iter().zip(&ours) {
            let outcomes = || blocks.iter().map(|block| &block[side - 1]);
            let mean = outcomes().map(|it| it.ratio.ln()).sum::<f64>() / BLOCKS as f64;
            let squares: f64 = outcomes().map(|it| ((it.high / it.low).ln() / 2.0).powi(2)).sum();
            let [low, ratio, high] =
                [-1.0, 0.0, 1.0].map(|sign| (mean + sign * squares.sqrt() / BLOCKS as f64).exp());
            println!("  {schedule} {ratio:.4} [{low:.4}, {high:.4}]");
        }
    }
    Ok(())
}

/// For each schedule, the results of each of our runs.
type OurRuns = [Vec<Vec<Outcome>>; SCHEDULES.len()];

/// Also returns each side's tps in each of pgbench's runs. Its servers stay up, and have a new order each time.
fn take_turns(
    study: &Study,
    sides: &[String],
    template: &Template,
    build: &Build,
) -> Result<(Vec<Vec<f64>>, OurRuns)> {
    let copies = study.sides.iter().map(|_| template.lend()).collect::<Result<Vec<_>>>()?;
    let start = |(copy, settings): (_, &Settings)| {
        Server::start(copy, build, &Config::for_clients(4).with(settings.iter().copied()))
    };
    let servers: Vec<Server> = copies.iter().zip(study.sides).map(start).collect::<Result<_>>()?;
    let run_each = || {
        let (mut order, mut tps) = (Vec::from_iter(0..servers.len()), vec![0.0; servers.len()]);
        order.shuffle(&mut rand::rng());
        for side in order {
            tps[side] = pgbench(&servers[side], study.workload, study.seconds_a_run)?;
        }
        println!("  tps: {tps:.0?}");
        anyhow::Ok(tps)
    };
    // The warm-up.
    run_each()?;
    let (mut runs, mut ours) = (Vec::new(), OurRuns::default());
    for _ in 0..BLOCKS {
        for _ in 0..study.runs_in_a_block {
            runs.push(run_each()?);
        }
        for (schedule, blocks) in SCHEDULES.iter().zip(&mut ours) {
            let flags = ["--schedule", schedule, "--budget", study.budget, "--precision", "0", "--no-plans"];
            let sides = Vec::from_iter(sides.iter().map(String::as_str));
            let outcomes = compare_all(&[&sides, &flags[..], study.workload].concat())?;
            outcomes.iter().for_each(|outcome| println!("  {schedule} {outcome}"));
            blocks.push(outcomes);
        }
    }
    Ok((runs, ours))
}
