//! Identical sides through pgversus and through the usual method, for the same wall time. The true
//! ratio is 1, so every departure from it is error.
//!
//! Parts: `one-client` and `four-clients` (22 minutes each), `sixty-seconds` (6 minutes), and against the
//! whole schedule `one-writer`, `four-writers` and `many-clients` (9 minutes each).

mod common;

use anyhow::Result;
use common::{VERSION, compare, is_wanted, median, pgbench, with_template};
use pgversus::data::Template;
use pgversus::server::{Build, Config, Server};

const REPETITIONS: usize = 20;
const RUNS_OF_A_MINUTE: usize = 5;
const RUNS_OF_EACH_SCHEDULE: usize = 4;

fn main() -> Result<()> {
    for (part, clients) in [("one-client", 1), ("four-clients", 4)] {
        if is_wanted(part) {
            with_template(|template, build| against_the_usual_method(template, build, clients))?;
        }
    }
    if is_wanted("sixty-seconds") {
        let mut half_widths = Vec::new();
        for _ in 0..RUNS_OF_A_MINUTE {
            let ours = compare(&[VERSION, VERSION, "--precision", "0"])?;
            println!("  {ours}");
            half_widths.push(ours.half_width());
        }
        println!("1 client, 60 s: median interval ±{:.2} %", median(half_widths) * 100.0);
    }
    for (part, workload) in [
        ("one-writer", ["-b", "tpcb-like", "-c", "1"]),
        ("four-writers", ["-b", "tpcb-like", "-c", "4"]),
        ("many-clients", ["-b", "select-only", "-c", "512"]),
    ] {
        if is_wanted(part) {
            against_the_whole_schedule(&workload)?;
        }
    }
    Ok(())
}

fn against_the_whole_schedule(workload: &[&str]) -> Result<()> {
    let mut schedules = [("auto", Vec::new()), ("whole", Vec::new())];
    for _ in 0..RUNS_OF_EACH_SCHEDULE {
        for (schedule, outcomes) in &mut schedules {
            let flags = [VERSION, VERSION, "--budget", "60s", "--precision", "0", "--schedule", schedule];
            let outcome = compare(&[&flags, workload].concat())?;
            println!("  {} {outcome}", outcome.json["schedule"]);
            outcomes.push(outcome);
        }
    }
    for (schedule, outcomes) in schedules {
        println!(
            "{}, {schedule}: RMS error {:.2} %, median interval ±{:.2} %",
            workload.join(" "),
            rms_error(outcomes.iter().map(|outcome| outcome.ratio)) * 100.0,
            median(outcomes.iter().map(|outcome| outcome.half_width()).collect()) * 100.0,
        );
    }
    Ok(())
}

/// The two methods take turns, so that both meet the same moods of the machine.
fn against_the_usual_method(template: &Template, build: &Build, clients: usize) -> Result<()> {
    let (mut ours, mut usual) = (Vec::new(), Vec::new());
    for _ in 0..REPETITIONS {
        let outcome =
            compare(&[VERSION, VERSION, "-c", &clients.to_string(), "--budget", "30s", "--precision", "0"])?;
        let ratio = usual_method(template, build, clients)?;
        println!("  pgversus {outcome}; usual method {ratio:.4}");
        ours.push(outcome);
        usual.push(ratio);
    }
    let our_error = rms_error(ours.iter().map(|outcome| outcome.ratio));
    let usual_error = rms_error(usual.into_iter());
    println!(
        "-c {clients}, 30 s: RMS error {:.2} % against {:.2} %, or {:.3} of it; median interval ±{:.2} %; {} of {REPETITIONS} intervals miss 1",
        our_error * 100.0,
        usual_error * 100.0,
        our_error / usual_error,
        median(ours.iter().map(|outcome| outcome.half_width()).collect()) * 100.0,
        ours.iter().filter(|outcome| !outcome.holds(1.0)).count()
    );
    Ok(())
}

/// Three runs of 5 s on A, then three on B, and the ratio of the means.
fn usual_method(template: &Template, build: &Build, clients: usize) -> Result<f64> {
    let copies = [template.lend()?, template.lend()?];
    let start = |copy| Server::start(copy, build, &Config::for_clients(clients));
    let (a, b) = (start(&copies[0])?, start(&copies[1])?);
    let workload = ["-b", "select-only", "-c", &clients.to_string()];
    let three_runs = |server| (0..3).map(|_| pgbench(server, &workload, 5)).sum::<Result<f64>>();
    let (on_a, on_b) = (three_runs(&a)?, three_runs(&b)?);
    a.stop()?;
    b.stop()?;
    copies.into_iter().for_each(|copy| template.take_back(copy));
    Ok(on_b / on_a)
}

fn rms_error(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(|ratio| ratio.ln().powi(2)).sum::<f64>() / count).sqrt()
}
