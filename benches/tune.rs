//! `tune`. Its parts are `grid` (15 minutes), `idle` (20), `holds` (30) and `tpcc` (15). `RUNS` replaces the ten runs of
//! the middle two, and `BUDGET` that of every search.

mod common;

use anyhow::{Result, ensure};
use common::{VERSION, command, compare, compare_all, is_wanted};
use serde_json::Value;
use std::fs;
use std::time::Instant;

/// 540 MB, of which each operation sorts 12 MB and looks up 20,000 rows.
const SETUP: &str = "CREATE TABLE events AS SELECT g AS id, (g::bigint * 7919 % 2500000)::int AS other, repeat(md5(g::text), 5) AS note
    FROM generate_series(0, 2499999) g; ALTER TABLE events ADD PRIMARY KEY (id);";
const SCRIPT: &str = "\\set low random(0, 2400000)
    SELECT count(note) FROM (SELECT note FROM events WHERE id BETWEEN :low AND :low + 60000 ORDER BY other OFFSET 0) sorted;
    SELECT sum((SELECT length(b.note) FROM events b WHERE b.id = a.other)) FROM events a WHERE id BETWEEN :low AND :low + 20000;";

fn tune(arguments: &[&str], budget: &str) -> Result<Value> {
    let (budget, began) = (std::env::var("BUDGET").unwrap_or(budget.to_owned()), Instant::now());
    let done = command().args(["tune", VERSION, "--json", "--budget", &budget]).args(arguments).output()?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    let tune = serde_json::from_slice::<Value>(&done.stdout)?["tuned"].take();
    let trials = tune["trials"].as_array().map_or(0, Vec::len);
    println!(
        "  {} {} {} after {trials} trials in {:.0?}",
        tune["outcome"],
        tune["settings"],
        tune["gain"],
        began.elapsed()
    );
    Ok(tune)
}

fn side_by_side(sides: &[String], workload: &[&str], budget: &str) -> Result<()> {
    let named = sides.iter().map(|side| format!("{VERSION} {side}")).collect::<Vec<_>>();
    let arguments = [VERSION].into_iter().chain(named.iter().map(String::as_str)).chain(["--budget", budget]);
    for (side, outcome) in
        sides.iter().zip(compare_all(&Vec::from_iter(arguments.chain(workload.iter().copied())))?)
    {
        println!("  {side}: {outcome}");
    }
    Ok(())
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    fs::write("setup.sql", SETUP)?;
    fs::write("report.sql", SCRIPT)?;
    let (spilling, tuned) = (["--setup", "setup.sql", "-f", "report.sql"], format!("{VERSION} tuned.conf"));
    let runs = std::env::var("RUNS").map_or(Ok(10), |runs| runs.parse())?;
    if is_wanted("grid") {
        tune(&spilling, "10m")?;
        let points = ["256MB", "1GB"].map(|buffers| {
            ["4MB", "64MB"].map(|memory| format!("shared_buffers={buffers} work_mem={memory}"))
        });
        side_by_side(&[&points.concat()[1..], &["tuned.conf".to_owned()]].concat(), &spilling, "90s")?;
    }
    if is_wanted("idle") {
        fs::write("sum.sql", "SELECT sum(sqrt(g)) FROM generate_series(1, 20000) g")?;
        let named = ["random_page_cost", "shared_buffers", "wal_buffers", "effective_cache_size", "jit"]
            .map(|name| ["--vary", name]);
        let mut kept = 0;
        for _ in 0..runs {
            kept += usize::from(
                tune(&[&["-f", "sum.sql"], named.as_flattened()].concat(), "2m")?["outcome"] == "keep",
            );
        }
        println!("{kept} of {runs} said to keep what you have");
    }
    if is_wanted("holds") {
        fs::write("sort.sql", "SELECT count(DISTINCT g % 50000) FROM generate_series(1, 150000) g")?;
        let (spilling, mut overlapping) = (["-f", "sort.sql"], 0);
        for _ in 0..runs {
            let gain = &tune(&spilling, "2m")?["gain"];
            // A search that proves nothing counts as a miss.
            let Some((low, high)) = gain["low"].as_f64().zip(gain["high"].as_f64()) else { continue };
            let again = compare(&[&[VERSION, &tuned, "--budget", "15s"], &spilling[..]].concat())?;
            println!("  compare: {again}");
            overlapping += usize::from(again.low <= high && low <= again.high);
        }
        println!("{overlapping} of {runs} overlap");
    }
    if is_wanted("tpcc") {
        let workload = ["-b", "tpcc-like", "-s", "4", "-c", "16"];
        tune(&workload, "10m")?;
        // What calculators advise for transactions on an SSD.
        let advice = "shared_buffers=25% effective_cache_size=75% maintenance_work_mem=6% work_mem=8MB wal_buffers=16MB \
                      min_wal_size=2GB max_wal_size=8GB random_page_cost=1.1 effective_io_concurrency=200";
        side_by_side(&[advice, "tuned.conf"].map(String::from), &workload, "2m")?;
    }
    Ok(())
}
