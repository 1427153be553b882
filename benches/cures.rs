//! From a slower query to a cure. Its parts are `plans`, `rewrite`, `break-even` and `attribute`, of a minute or two each.

mod common;

use anyhow::{Context, Result, ensure};
use common::{VERSION, command, compare, is_wanted};
use serde_json::Value;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

const SCHEMA: &str = "
    CREATE TABLE customers AS SELECT g AS id, g % 5 AS region, md5(g::text) AS name FROM generate_series(1, 2000) g;
    CREATE TABLE orders AS SELECT g AS id, g % 1990 AS customer, g / 10 AS day, (g > 198000)::int AS open, g % 4 AS shop,
        g % 97 AS amount FROM generate_series(1, 200000) g;
    ALTER TABLE customers ADD PRIMARY KEY (id); ALTER TABLE orders ADD PRIMARY KEY (id);
    CREATE INDEX ON orders (day); CREATE INDEX ON orders (open); CREATE INDEX ON orders (shop, customer);";

/// Two releases, and a query that they plan differently.
const PLAN_CHANGES: [(&str, &str, &str); 5] = [
    ("11", "12", "WITH o AS (SELECT * FROM orders) SELECT * FROM o WHERE id = 4711"),
    ("12", "13", "SELECT * FROM orders WHERE open = 1 ORDER BY day, id LIMIT 1"),
    (
        "13",
        "14",
        "SELECT sum(n) FROM orders o, LATERAL (SELECT count(*) AS n FROM customers WHERE region = o.shop) c WHERE o.id <= 500",
    ),
    (
        "16",
        "17",
        "SELECT count(*) FROM customers c WHERE id <= 20 AND region IN (SELECT amount FROM orders WHERE customer = c.id)",
    ),
    ("17", "18", "SELECT sum(amount) FROM orders WHERE customer = 77"),
];

fn run(line: &str) -> Result<Value> {
    let done = command().args(shlex::split(line).context("a quote is open")?).arg("--json").output()?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    Ok(serde_json::from_slice(&done.stdout)?)
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    fs::write("schema.sql", SCHEMA)?;
    for (old, new, sql) in PLAN_CHANGES.into_iter().filter(|_| is_wanted("plans")) {
        fs::write("q.sql", sql)?;
        let result = &run(&format!("compare {old} {new} --setup schema.sql --queries q.sql --rounds 4"))?["results"]
            [0];
        println!("{old} to {new}: {sql}\n  {}", result["explanation"]["text"]);
        for plan in ["baseline_execution", "execution"] {
            for node in result["statements"][0][plan]["nodes"].as_array().into_iter().flatten() {
                let indent = 4 + 2 * node["depth"].as_u64().unwrap_or_default() as usize;
                println!("{:indent$}{}: {} loops, {} ms", "", node["title"], node["loops"], node["ms"]);
            }
        }
    }
    if is_wanted("rewrite") {
        fs::write("q.sql", "SELECT id FROM customers WHERE id NOT IN (SELECT customer FROM orders)")?;
        fs::write(
            "fixed.sql",
            "SELECT id FROM customers c WHERE NOT EXISTS (SELECT FROM orders WHERE customer = c.id)",
        )?;
        let sides = [VERSION, &format!("{VERSION} --queries=fixed.sql")];
        let flags = ["--setup", "schema.sql", "--queries", "q.sql", "--set", "work_mem=1MB"];
        println!("NOT EXISTS against NOT IN: {}", compare(&[&sides[..], &flags].concat())?);
    }
    if is_wanted("break-even") {
        break_even()?;
    }
    if is_wanted("attribute") {
        attribute_on_a_busy_machine()?;
    }
    Ok(())
}

/// The mix is also run at a third of the stated ratio and at three times it, where the index must lose and win.
fn break_even() -> Result<()> {
    fs::write("index.sql", "CREATE INDEX ON customers (name)")?;
    fs::write("read.sql", "SELECT id FROM customers WHERE name = md5('77')")?;
    fs::write("write.sql", "UPDATE customers SET name = md5(name) WHERE id BETWEEN 1000 AND 1019")?;
    let common = format!("compare {VERSION} '{VERSION} --setup=index.sql' --setup schema.sql");
    let even = &run(&format!("{common} --queries read.sql --queries write.sql --budget 10s"))?["costs"][0]["break_even"]
        [0];
    println!("stated: {even}");
    let stated = even["reads_per_write"].as_f64().context("no ratio was stated")?;
    for factor in [1.0 / 3.0, 1.0, 3.0] {
        let reads = (stated * factor * 1e3).round();
        let mix = &run(&format!(
            "{common} -f read.sql@{reads} -f write.sql@1000 --set synchronous_commit=off --budget 20s"
        ))?["results"][0];
        println!("  {reads} reads to 1000 writes: {} [{}, {}]", mix["ratio"], mix["low"], mix["high"]);
    }
    Ok(())
}

fn attribute_on_a_busy_machine() -> Result<()> {
    fs::write(
        "q.sql",
        "SELECT count(name) FROM orders JOIN customers c ON c.id = customer WHERE day < 2000",
    )?;
    let side =
        format!("{VERSION} enable_hashjoin=off work_mem=8MB wal_buffers=16MB effective_cache_size=8GB");
    let (has_ended, began) = (AtomicBool::new(false), Instant::now());
    let cpus = std::thread::available_parallelism()?.get();
    let report = std::thread::scope(|scope| {
        for _ in 0..cpus {
            scope.spawn(|| {
                while !has_ended.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let report = run(&format!("attribute {VERSION} '{side}' --setup schema.sql --queries q.sql"));
        has_ended.store(true, Ordering::Relaxed);
        report
    })?;
    println!("{} and {} in {:.0?}", report["plan_changes"], report["attribution"], began.elapsed());
    Ok(())
}
