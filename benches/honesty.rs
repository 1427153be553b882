//! Real servers with a known answer: no difference, a small one, and rare stalls.
//!
//! Parts: `identical` (4 minutes), `busy` (7 minutes), `planted` (3 minutes), `planted-writers` (up to 40 minutes), `repeated-reads` and
//! `repeated-writes` (10 minutes each), `stalls` (3 minutes).

mod common;

use anyhow::{Context, Result};
use common::{Outcome, VERSION, compare, is_wanted};
use pgversus::host::threads;

const SERIES: &str = "SELECT count(*) FROM generate_series(1, current_setting('planted.rows')::int)";

const TABLE: &str =
    "CREATE UNLOGGED TABLE numbers AS SELECT n, md5(n::text) AS word FROM generate_series(1, 210520) n;
CREATE TABLE t (n int, word text); CREATE INDEX ON t (n); CREATE INDEX ON t (word);";
const INSERT: &str =
    "INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, current_setting('planted.rows')::int) n";
/// The condition must be a constant.
const CREATE_INDEX: &str = "DO $$ BEGIN
EXECUTE 'CREATE INDEX ON numbers (word) WHERE n <= ' || current_setting('planted.rows'); END $$";

/// One operation in 19 runs `statement` twice, on the side that has the setting. So the ratio is 0.95, whatever
/// the machine's state does to the parts of a statement.
fn repeated(statement: &str) -> String {
    let once = format!("{statement} current_setting('planted.again')::int AS again \\gset");
    format!("\\set draw random(1, 19)\n{once}\n\\if :draw <= :again\n{once}\n\\endif")
}
const READ: &str = "SELECT (SELECT count(*) FROM generate_series(1, 10000)),";
const WRITE: &str = "WITH new AS (INSERT INTO heap SELECT generate_series(1, 100)) SELECT";

/// Sleeps for 200 ms in every 2 s of the server's clock, on the side that has the setting. So the ratio is 0.9.
const PERIODIC: &str = "SELECT pg_sleep(greatest(0, current_setting('planted.stall')::float
    - (extract(epoch FROM clock_timestamp()) % 2)::float)), count(*) FROM generate_series(1, 5000)";

/// Sleeps for 200 ms once in 2000 operations, on the side that has the setting.
const STALLS: &str = "\\set draw random(1, 2000)
SELECT pg_sleep(CASE WHEN :draw = 1 THEN current_setting('planted.stall')::float ELSE 0 END), count(*)
FROM generate_series(1, 5000)";
const STALL_SECONDS_PER_OPERATION: f64 = 0.2 / 2000.0;

fn main() -> Result<()> {
    if is_wanted("identical") {
        let outcomes = repeat(20, || compare(&[VERSION, VERSION, "--budget", "8s"]))?;
        let misses = outcomes.iter().filter(|outcome| !outcome.holds(1.0)).count();
        println!("identical sides: {misses} of 20 intervals miss 1");
    }
    if is_wanted("busy") {
        let outcomes = identical_side_by_side()?;
        let misses = outcomes.iter().filter(|outcome| !outcome.holds(1.0)).count();
        println!("identical sides on a busy machine: {misses} of {} intervals miss 1", outcomes.len());
    }
    if is_wanted("planted") {
        let outcomes =
            repeat(10, || planted(SERIES, "planted.rows", ["10000", "10526"], &["--budget", "15s"]))?;
        let found = outcomes.iter().filter(|outcome| outcome.json["verdict"] == "slower").count();
        println!("5 % slower by design: {found} of 10 runs say `slower`");
    }
    if is_wanted("planted-writers") {
        for (flag, script, rows) in
            [("-f", INSERT, ["95", "100"]), ("--job", CREATE_INDEX, ["200000", "210520"])]
        {
            for (schedule, runs) in [("auto", 10), ("whole", 2)] {
                let flags = ["--budget", "90s", "--schedule", schedule];
                let outcomes =
                    repeat(runs, || planted_on(TABLE, [flag, script], "planted.rows", rows, &flags))?;
                let found = outcomes.iter().filter(|outcome| outcome.json["verdict"] == "slower").count();
                println!("{flag}, 5 % more rows, {schedule}: {found} of {runs} runs say `slower`");
            }
        }
    }
    for (part, statement) in [("repeated-reads", READ), ("repeated-writes", WRITE)] {
        if is_wanted(part) {
            let (setup, script) = ("CREATE TABLE heap (n int)", repeated(statement));
            let flags = ["--budget", "10s", "--no-plans"];
            let outcomes =
                repeat(50, || planted_on(setup, ["-f", &script], "planted.again", ["0", "1"], &flags))?;
            let held = outcomes.iter().filter(|outcome| outcome.holds(0.95)).count();
            println!("{part}, exactly 5 % slower: {held} of 50 intervals hold 0.95");
        }
    }
    if is_wanted("stalls") {
        for outcome in repeat(3, || planted(STALLS, "planted.stall", ["0", "0.2"], &["--budget", "30s"]))? {
            let seconds = 1.0 / outcome.json["baseline_rate"].as_f64().context("no baseline rate")?;
            let truth = seconds / (seconds + STALL_SECONDS_PER_OPERATION);
            println!("rare stalls: measured {outcome}; by arithmetic {truth:.4}");
        }
        let outcome = planted(PERIODIC, "planted.stall", ["0", "0.2"], &[])?;
        println!("stalls that follow the clock: measured {outcome}; by arithmetic 0.9");
    }
    Ok(())
}

fn repeat(times: usize, run: impl Fn() -> Result<Outcome>) -> Result<Vec<Outcome>> {
    (0..times).map(|_| run().inspect(|outcome| println!("  {outcome}"))).collect()
}

/// Each run has a lock of its own, and is the others' noise.
fn identical_side_by_side() -> Result<Vec<Outcome>> {
    let (folder, at_once) = (tempfile::tempdir()?, 4 * std::thread::available_parallelism()?.get());
    let series = |number: usize| {
        repeat(128usize.div_ceil(at_once), || {
            let mut command = common::command();
            command.env("PGVERSUS_LOCK", folder.path().join(number.to_string()));
            let line = [VERSION, VERSION, "-s", "1", "--rounds", "4", "--budget", "6s", "--no-plans"];
            common::outcomes(command, &line)?.pop().context("there is no result")
        })
    };
    let all = threads::map(0..at_once, series).into_iter().collect::<Result<Vec<_>>>()?;
    Ok(all.into_iter().flatten().collect())
}

fn planted(script: &str, setting: &str, values: [&str; 2], flags: &[&str]) -> Result<Outcome> {
    planted_on("SELECT 1", ["-f", script], setting, values, flags)
}

fn planted_on(
    setup: &str,
    [flag, script]: [&str; 2],
    setting: &str,
    values: [&str; 2],
    flags: &[&str],
) -> Result<Outcome> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).map(|()| path.display().to_string())
    };
    let (setup, script) = (write("setup.sql", setup)?, write("script.sql", script)?);
    let [baseline, side] = values.map(|value| format!("{VERSION} {setting}={value}"));
    compare(&[&[&baseline, &side, "--setup", &setup, flag, &script], flags].concat())
}
