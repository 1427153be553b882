//! An upgrade check from end to end, on a shop's dump with 50 queries. Its parts are `upgrade` (4 minutes),
//! `identical` (18) and `large` (7, and 25 GB of disk). It needs the locale en_US.UTF-8.

mod common;
#[path = "../tests/shop/mod.rs"]
mod shop;

use anyhow::{Result, ensure};
use common::{command, is_wanted};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Four tables of 1210 times these rows come to 10 GB.
const LARGE: &str =
    "CREATE TABLE part (id int, filler text); ALTER TABLE part ALTER filler SET STORAGE PLAIN;
    INSERT INTO part SELECT n, repeat(md5(n::text), 60) FROM generate_series(1, 1000) n";

struct Timed {
    report: Value,
    until_measuring: Duration,
    whole: Duration,
}

fn compare(folder: &Path, line: &str) -> Result<Timed> {
    let (began, output) = (Instant::now(), tempfile::NamedTempFile::new()?);
    let words = shlex::split(line).unwrap_or_default();
    let mut child = command()
        .args(["compare", "--json"])
        .args(words)
        .current_dir(folder)
        .stdout(output.reopen()?)
        .stderr(Stdio::piped())
        .spawn()?;
    let (mut until_measuring, mut log) = (Duration::ZERO, String::new());
    for line in
        child.stderr.take().into_iter().flat_map(|log| BufReader::new(log).lines().map_while(Result::ok))
    {
        until_measuring = if line.starts_with("Trying") { began.elapsed() } else { until_measuring };
        log += &(line + "\n");
    }
    ensure!(matches!(child.wait()?.code(), Some(0 | 4)) && output.as_file().metadata()?.len() > 0, "{log}");
    Ok(Timed { report: serde_json::from_reader(output)?, until_measuring, whole: began.elapsed() })
}

fn show(what: &str, Timed { report, until_measuring, whole }: &Timed) {
    let lots = report["queries"].as_object().into_iter().flatten();
    let counts = lots.map(|(lot, queries)| format!(", {} {lot}", queries.as_array().map_or(0, Vec::len)));
    println!(
        "{what}: data ready after {until_measuring:.1?}, then {:.0?}{}",
        *whole - *until_measuring,
        String::from_iter(counts)
    );
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = folder.path();
    if is_wanted("upgrade") || is_wanted("identical") {
        shop::write(folder, 200, |_| true)?;
        compare(
            folder,
            "'14 --initdb=--locale=en_US.UTF-8' --setup schema.sql --job-command 'pg_dump -Fc -f app.dump' --fresh --rounds 1",
        )?;
    }
    if is_wanted("upgrade") {
        let timed = compare(folder, "14 18 --restore app.dump --queries queries")?;
        show("14 against 18", &timed);
        println!(
            "{} and {} lead",
            timed.report["queries"]["broken"][0], timed.report["queries"]["slower"][0]
        );
    }
    for _ in (0..5).filter(|_| is_wanted("identical")) {
        show("18 twice", &compare(folder, "18 18 --restore app.dump --queries queries")?);
    }
    if is_wanted("large") {
        large(folder)?;
    }
    let listed: Value = serde_json::from_slice(&command().args(["builds", "--json"]).output()?.stdout)?;
    let is_ours =
        |data: &&Value| data["source"].as_str().is_some_and(|source| Path::new(source).starts_with(folder));
    for id in listed["datasets"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(is_ours)
        .filter_map(|data| data["id"].as_str())
    {
        ensure!(command().args(["builds", "remove", id]).status()?.success(), "cannot remove the data");
    }
    Ok(())
}

fn large(folder: &Path) -> Result<()> {
    let tables = (0..4).map(|table| {
        format!(
            "CREATE TABLE t{table} (LIKE part INCLUDING STORAGE);
             INSERT INTO t{table} SELECT n * 1000 + id, filler FROM generate_series(0, 1209) n, part;
             ALTER TABLE t{table} ADD PRIMARY KEY (id);\n"
        )
    });
    std::fs::write(folder.join("large.sql"), format!("{LARGE};\n{}", String::from_iter(tables)))?;
    std::fs::write(
        folder.join("q.sql"),
        "SELECT length(filler) FROM t0 JOIN t3 USING (id, filler) WHERE id = $1",
    )?;
    std::fs::write(
        folder.join("q.csv"),
        String::from_iter((1..2000).map(|number| format!("{}\n", number * 601))),
    )?;

    let places = ["datasets", "scratch"].map(|name| common::home_folder().join(name));
    let (taken, is_done) = (|| pgversus::host::disk::taken(&places), AtomicBool::new(false));
    let (before, line) =
        (taken(), &format!("14 18 --setup {:?} --queries q.sql --rounds 6", folder.join("large.sql")));
    let (most, runs) = std::thread::scope(|scope| {
        let watch = scope.spawn(|| {
            let readings =
                std::iter::repeat_with(|| (std::thread::sleep(Duration::from_millis(500)), taken()).1);
            readings.take_while(|_| !is_done.load(SeqCst)).max()
        });
        let runs = [(); 2].map(|()| compare(folder, line));
        is_done.store(true, SeqCst);
        (watch.join().ok().flatten().unwrap_or(before), runs)
    });
    for run in runs {
        let run = run?;
        show(
            &format!("{} bytes a side", run.report["results"][0]["metrics"]["database_bytes"]["side"]),
            &run,
        );
    }
    println!("{} bytes of disk at most", most - before);
    Ok(())
}
