//! The standard suites. Its parts are `steps` (10 minutes), `client` (1, and needs sysbench), `tpcc` (3) and `tpch` (3).

mod common;

use anyhow::{Context, Result, ensure};
use common::{VERSION, command, compare, compare_all, is_wanted};
use serde_json::Value;
use std::collections::BTreeSet;
use std::time::Instant;

/// sysbench's own scripts, our steps that are the same, and the statements in an operation.
const SHIPPED: [(&str, &str, f64); 8] = [
    ("oltp_point_select", "point-query", 1.0),
    ("oltp_read_only", "read-only-100", 16.0),
    ("oltp_read_write", "read-write-100", 20.0),
    ("oltp_write_only", "write-only", 6.0),
    ("oltp_update_index", "update-index", 1.0),
    ("oltp_update_non_index", "update-nonindex", 1.0),
    ("oltp_delete", "delete", 1.0),
    ("oltp_insert", "insert", 1.0),
];

fn main() -> Result<()> {
    if is_wanted("steps") {
        let (began, all) = (Instant::now(), compare_all(&["16", "17", "-b", "sysbench"])?);
        all.iter().for_each(|step| println!("  {} {step}", step.json["workload"]));
        let decided = all.iter().filter(|step| step.json["verdict"] != "undecided").count();
        println!("{decided} of {} steps decided in {:.0?}", all.len(), began.elapsed());
    }
    if is_wanted("client") {
        beside_sysbench()?;
    }
    if is_wanted("tpcc") {
        let outcome =
            compare(&[VERSION, VERSION, "-b", "tpcc-like", "-s", "4", "-c", "16", "--budget", "2m"])?;
        let shares =
            outcome.json["scripts"].as_array().into_iter().flatten().map(|it| it["side"]["share"].as_f64());
        println!("identical sides: {outcome}; shares {:.3?}", Vec::from_iter(shares.flatten()));
    }
    if is_wanted("tpch") {
        let began = Instant::now();
        let done =
            command().args(["compare", "14", "18", "-b", "tpch-like", "-s", "0.1", "--no-keep"]).output()?;
        ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        println!(
            "{}\nin {:.0?}",
            String::from_utf8_lossy(&done.stdout).trim().lines().next().unwrap_or_default(),
            began.elapsed()
        );
    }
    Ok(())
}

/// Both drive one server, by turns. `bench` runs our step's script there.
fn beside_sysbench() -> Result<()> {
    use pgversus::experiment::DATABASE;
    use pgversus::host::child::cpu_of_ended;
    use pgversus::server::{Config, Server};
    common::with_template(|template, build| {
        let settings = [("shared_preload_libraries", "pg_stat_statements"), ("synchronous_commit", "off")];
        let (cluster, suite) =
            (template.lend()?, pgversus::suite::find("sysbench").context("no such suite")?);
        let server = Server::start(&cluster, build, &Config::for_clients(1).with(settings))?;
        let (target, script) = (server.administering(DATABASE), tempfile::NamedTempFile::new()?);
        pgversus::data::load_suite(suite, 5.0, true, &|| Ok(target.connect()?))?;
        let mut admin = target.connect()?;
        admin.query("CREATE EXTENSION pg_stat_statements; ANALYZE")?;
        for (theirs, ours, statements) in SHIPPED {
            let step = (suite.steps)().into_iter().find(|step| step.name == ours).context("no such step")?;
            std::fs::write(&script, &step.scripts[0].1)?;
            let (count, environment) = ((100_000.0 / statements) as u64, server.load_environment());
            let mut sysbench = std::process::Command::new("sysbench");
            sysbench.args([
                theirs,
                "--db-driver=pgsql",
                "--table-size=500000",
                "--rand-type=uniform",
                "--time=0",
                &format!("--events={count}"),
            ]);
            let options = ["host", "port", "user", "db"].iter().zip(&environment);
            sysbench.args(options.map(|(name, (_, value))| format!("--pgsql-{name}={value}"))).arg("run");
            let protocol =
                if step.form == pgversus::suite::StepForm::Prepared { "prepared" } else { "simple" };
            let mut bench = command();
            bench
                .args(["bench", "-n", "-s5", "-M", protocol, "-t", &count.to_string(), "-f"])
                .arg(script.path())
                .envs(environment);
            let mut measure = |mut client: std::process::Command| {
                admin.query("SELECT pg_stat_statements_reset()")?;
                let (before, done) = (cpu_of_ended()?, client.output()?);
                let micros = (cpu_of_ended()? - before).as_secs_f64() * 1e6 / (count as f64 * statements);
                ensure!(done.status.success(), "{done:?}");
                let rows = admin.query(r"SELECT regexp_replace(query, '\$\d+', '?', 'g') || ' x' || calls FROM pg_stat_statements WHERE query ~ 'sbtest1'")?;
                Ok((micros, rows.iter().map(|row| row.get(0)).collect::<Result<BTreeSet<String>, _>>()?))
            };
            let [(their_cpu, their_texts), (our_cpu, our_texts)] = [measure(sysbench)?, measure(bench)?];
            let differing = Value::from_iter(their_texts.symmetric_difference(&our_texts).cloned());
            println!(
                "{ours}: {our_cpu:.1} µs against {their_cpu:.1}, {:.2}; statements that differ: {differing}",
                our_cpu / their_cpu
            );
        }
        Ok(())
    })
}
