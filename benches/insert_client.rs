//! What the Insert Benchmark's client costs for each loaded row, and its memory. It takes 3 minutes.

mod common;

use anyhow::{Context, Result, ensure};
use common::{VERSION, command};
use procfs::process::Process;
use serde_json::Value;
use std::process::Stdio;
use std::time::Duration;

fn main() -> Result<()> {
    for (rows, way) in [("1M", None), ("1M", Some("--tcp")), ("10M", Some("--tcp"))] {
        let report = tempfile::NamedTempFile::new()?;
        let mut child = command()
            .args([
                "compare",
                "--json",
                VERSION,
                "-b",
                "insert-benchmark",
                "--rounds",
                "1",
                "--write-rows",
                "50k",
            ])
            .args(["--set", "synchronous_commit=off", "--set", "shared_buffers=2GB", "--rows", rows])
            .args(way)
            .stdout(report.reopen()?)
            .stderr(Stdio::null())
            .spawn()?;
        // The kernel would add the servers' memory to what it tells of an exited child.
        let (process, mut peak_kilobytes) = (Process::new(child.id() as i32)?, 0);
        while child.try_wait()?.is_none() {
            peak_kilobytes = process.status().ok().and_then(|status| status.vmhwm).unwrap_or(peak_kilobytes);
            std::thread::sleep(Duration::from_millis(200));
        }
        ensure!(child.wait()?.success(), "pgversus failed");
        let load = serde_json::from_reader::<_, Value>(report)?["results"][0].take();
        let cpu = |name: &str| load["metrics"][name]["side"].as_f64().context("no CPU time");
        println!(
            "{rows} rows {}: {:.0} rows/s; for each, {:.3} µs in the client and {:.2} µs in the server; {:.1} MB at most",
            way.unwrap_or_default(),
            load["rate"].as_f64().context("no rate")?,
            cpu("client_cpu_us_per_op")?,
            cpu("server_cpu_us_per_op")?,
            peak_kilobytes as f64 * 1024.0 / 1e6
        );
    }
    Ok(())
}
