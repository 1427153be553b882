//! Real servers with a known answer: no difference, a small one, and rare stalls.
//!
//! Parts: `identical` (4 minutes), `planted` (3 minutes), `repeated` (7 minutes), `stalls` (2 minutes).

mod common;

use anyhow::{Context, Result};
use common::{Outcome, VERSION, compare, is_wanted};

const SERIES: &str = "SELECT count(*) FROM generate_series(1, current_setting('planted.rows')::int)";

/// One operation in 19 runs its statement twice, on the side that has the setting. So the ratio is 0.95, whatever
/// the machine's state does to the parts of a statement.
const REPEATED: &str = "\\set draw random(1, 19)
SELECT count(*), current_setting('planted.again')::int AS again FROM generate_series(1, 10000) \\gset
\\if :draw <= :again
SELECT count(*), current_setting('planted.again')::int AS again FROM generate_series(1, 10000) \\gset
\\endif";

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
    if is_wanted("planted") {
        let outcomes =
            repeat(10, || planted(SERIES, "planted.rows", ["10000", "10526"], &["--budget", "15s"]))?;
        let found = outcomes.iter().filter(|outcome| outcome.json["verdict"] == "slower").count();
        println!("5 % slower by design: {found} of 10 runs say `slower`");
    }
    if is_wanted("repeated") {
        let outcomes = repeat(30, || planted(REPEATED, "planted.again", ["0", "1"], &["--budget", "10s"]))?;
        let held = outcomes.iter().filter(|outcome| outcome.holds(0.95)).count();
        println!("exactly 5 % slower: {held} of 30 intervals hold 0.95");
    }
    if is_wanted("stalls") {
        for outcome in repeat(3, || planted(STALLS, "planted.stall", ["0", "0.2"], &["--budget", "30s"]))? {
            let seconds = 1.0 / outcome.json["baseline_rate"].as_f64().context("no baseline rate")?;
            let truth = seconds / (seconds + STALL_SECONDS_PER_OPERATION);
            println!("rare stalls: measured {outcome}; by arithmetic {truth:.4}");
        }
    }
    Ok(())
}

fn repeat(times: usize, run: impl Fn() -> Result<Outcome>) -> Result<Vec<Outcome>> {
    (0..times).map(|_| run().inspect(|outcome| println!("  {outcome}"))).collect()
}

fn planted(script: &str, setting: &str, values: [&str; 2], flags: &[&str]) -> Result<Outcome> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(file.path(), script)?;
    let [baseline, side] = values.map(|value| format!("{VERSION} {setting}={value}"));
    compare(&[&[&baseline, &side, "-f", &file.path().to_string_lossy()], flags].concat())
}
