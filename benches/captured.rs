//! Captured workloads. Its parts are `speed` (1 minute, and 2 GB of disk), `drawn` (2) and `plant` (5).

mod common;
#[path = "../tests/shop/mod.rs"]
mod shop;

use anyhow::{Context, Result, ensure};
use common::{command, is_wanted};
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::Value;
use std::fs::{self, File};
use std::io::{BufWriter, Seek, Write};
use std::path::Path;
use std::time::Instant;

const LOG_BYTES: u64 = 2_000_000_000;
/// It runs on the data that the dump is then made of. One of the queries fails there.
const TRAFFIC: &str = r#"pgbench -i -s 5 -q && psql -qc 'CREATE EXTENSION pg_stat_statements' -c 'SELECT pg_stat_statements_reset()'
    for script in tpcb-like simple-update select-only; do pgbench -n -b $script -t 1000; done
    for query in queries/*.sql; do
        (echo '\set id random(1, 1000)'; sed 's/$1/:id/g' $query) > script
        pgbench -n -M extended -f script -t 20 || true
    done
    psql -qc '\copy (SELECT * FROM pg_stat_statements) TO statements.csv CSV HEADER' && pg_dump -Fc -f app.dump"#;

fn run(folder: &Path, line: &str) -> Result<Value> {
    let done =
        command().args(shlex::split(line).unwrap_or_default()).arg("--json").current_dir(folder).output()?;
    ensure!(!done.stdout.is_empty(), "{line}: {}", String::from_utf8_lossy(&done.stderr));
    Ok(serde_json::from_slice(&done.stdout)?)
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_default()
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    for (name, part) in [("speed", speed as fn(&Path) -> Result<()>), ("drawn", drawn), ("plant", plant)] {
        is_wanted(name).then(|| part(folder.path())).transpose()?;
    }
    Ok(())
}

/// Short lines are the slowest for each byte. One statement in a thousand has a text of its own, and sessions come and go.
fn speed(folder: &Path) -> Result<()> {
    let (mut log, mut turn) = (BufWriter::new(File::create(folder.join("large.log"))?), 0u64);
    while !turn.is_multiple_of(1000) || log.stream_position()? < LOG_BYTES {
        let (key, table) = (turn * 7919 % 1_000_003, turn % 97);
        let start = format!("2026-12-29 04:02:09.482 UTC [{}] app@shop", 1000 + turn / 50);
        for sql in [
            "BEGIN;".to_owned(),
            format!("UPDATE accounts_{table} SET balance = balance + -{table} WHERE id = {key};"),
            format!("INSERT INTO history (account, note, made) VALUES ({key}, 'note {turn}', now());"),
            "END;".to_owned(),
        ] {
            writeln!(log, "{start} LOG:  duration: 0.031 ms  statement: {sql}")?;
        }
        let alias = if turn.is_multiple_of(200) { turn } else { 0 };
        writeln!(
            log,
            "{start} LOG:  duration: 0.012 ms  execute S_1: SELECT name AS a{alias}\n\tFROM customers WHERE email = $1"
        )?;
        writeln!(log, "{start} DETAIL:  Parameters: $1 = '{key}@example.invalid'")?;
        turn += 1;
    }
    drop(log);
    let began = Instant::now();
    let captured = run(folder, "capture large.log -o large")?;
    println!(
        "{:.0} MB/s in {} MB of memory; left out {}",
        LOG_BYTES as f64 / 1e6 / began.elapsed().as_secs_f64(),
        getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() / 1000,
        captured["left_out"]
    );
    Ok(fs::remove_file(folder.join("large.log"))?)
}

fn drawn(folder: &Path) -> Result<()> {
    shop::write(folder, 20, |_| true)?;
    fs::write(folder.join("traffic.sh"), TRAFFIC)?;
    let side = "'14 shared_preload_libraries=pg_stat_statements'";
    run(
        folder,
        &format!("compare {side} --setup schema.sql --job-command 'sh traffic.sh' --fresh --rounds 1"),
    )?;
    let captured = run(folder, "capture statements.csv -o captured")?;
    let report = run(folder, "compare 14 18 --restore app.dump --queries captured --rounds 1 --no-keep")?;
    let planned = report["planned_only"].as_array().context("nothing was replayed")?;
    planned.iter().for_each(|query| println!("  {} {}", query["workload"], query["reason"]));
    println!(
        "{:.1} % of the queries' calls were measured, in {} of {} queries; left out {}",
        number(&report["total"][0]["share_of_calls"]) * 100.0,
        report["results"].as_array().map_or(0, Vec::len),
        captured["queries"].as_array().map_or(0, Vec::len),
        captured["left_out"]
    );
    Ok(())
}

/// Each query's time is that of a loop, whose length the side sets. The third stays as it is.
fn plant(folder: &Path) -> Result<()> {
    const QUERIES: [(&str, f64, f64, f64); 3] = [
        ("frequent", 900.0, 20_000.0, 1.2),
        ("rare", 10.0, 20_000.0, 3.0),
        ("unchanged", 90.0, 40_000.0, 1.0),
    ];
    let total = |planted: bool| {
        QUERIES
            .iter()
            .map(|(_, calls, turns, factor)| calls * turns * if planted { *factor } else { 1.0 })
            .sum::<f64>()
    };
    let (truth, planted) = (total(false) / total(true), folder.join("planted"));
    fs::create_dir(&planted)?;
    for (name, calls, turns, factor) in QUERIES {
        let turns =
            format!("CASE current_setting('work_mem') WHEN '4MB' THEN {turns} ELSE {} END", turns * factor);
        fs::write(
            planted.join(format!("{name}.sql")),
            format!("-- calls: {calls}\nSELECT count(*) FROM (SELECT generate_series(1, 5 * {turns})) s"),
        )?;
    }
    for _ in 0..10 {
        let total = &run(folder, "compare 18 '18 work_mem=5MB' --queries planted")?["total"][0];
        let [ratio, low, high] = ["ratio", "low", "high"].map(|key| number(&total[key]));
        let order = [0, 1, 2].map(|place| total["queries"][place]["workload"].as_str().unwrap_or_default());
        println!(
            "{ratio:.4} [{low:.4}, {high:.4}] holds {truth:.4}: {}; {order:?}",
            (low..=high).contains(&truth)
        );
    }
    Ok(())
}
