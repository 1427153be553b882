//! From a slower query to a tested cure: the node to blame, rewrites, an index's cost, and searches that go by plans.

use crate::fixture::with_landlord;
use crate::sandbox::{Sandbox, number};
use serde_json::json;
use std::fs;

const TABLES: &str = "CREATE TABLE customers AS SELECT g AS id, 'name' || g || 'x' AS name FROM generate_series(1, 600) g;
    CREATE TABLE orders AS SELECT g AS id, g % 590 AS customer, g % 3 AS shop FROM generate_series(1, 18000) g;
    INSERT INTO orders VALUES (0, NULL, 2);";
const NOT_IN: &str = "SELECT id, name FROM customers
    WHERE id NOT IN (SELECT customer FROM orders WHERE shop <> $1)
    ORDER BY id LIMIT 4711";

fn with_queries(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("schema.sql", TABLES);
    for (name, text) in files {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        sandbox.write(name, text);
    }
    sandbox
}

#[test]
fn a_right_rewrite_is_faster_and_the_rows_of_a_wrong_one_stay_on_the_terminal() {
    let wrong = "SELECT id, name FROM customers c WHERE NOT EXISTS (SELECT FROM orders WHERE shop <> $1 AND customer = c.id)";
    let no_null = "AND NOT EXISTS (SELECT FROM orders WHERE shop <> $1 AND customer IS NULL)";
    let sandbox = with_queries(&[
        ("old/idle.sql", NOT_IN),
        ("old/idle.csv", "shop\n2\n77\n"),
        ("right/idle.sql", &format!("{wrong} {no_null} ORDER BY id")),
        ("wrong/idle.sql", &format!("{wrong} ORDER BY id")),
    ]);
    let common = "--setup schema.sql --queries old --set work_mem=64kB";
    let report = sandbox.compare(&format!("18 '18 --queries=right' {common} --rounds 4"));
    let result = &report["results"][0];
    assert!(result["verdict"] == "faster" && result["statements"][0]["same_results"] == true, "{result}");
    let why = result["explanation"]["text"].as_str().unwrap();
    assert!(why.contains("18 spends the extra time in SubPlan over orders"), "{why}");
    let text = sandbox.run("report").stdout;
    assert!(text.contains("LIMIT 4711") && text.contains("Filter: (shop <> $1)"), "{text}");

    let line = format!("compare 18 '18 --queries=wrong' {common} --rounds 1 --html r.html --markdown r.md");
    let text = sandbox.run(&line).expect_code(0).stdout;
    assert!(
        text.contains("Other rows") && text.contains("with $1 = 77") && text.contains("name59"),
        "{text}"
    );
    let has_a_row = |name| String::from_utf8_lossy(&fs::read(sandbox.path(name)).unwrap()).contains("name59");
    assert_eq!(["r.html", "r.md", "home/results.sqlite"].map(has_a_row), [false; 3]);
    sandbox.run(&format!("{line} --keep-rows")).expect_code(0);
    assert!(has_a_row("r.html") && has_a_row("r.md") && sandbox.run("report").stdout.contains("name59"));
}

#[test]
fn a_rewrite_that_replaces_nothing_or_draws_otherwise_is_refused() {
    let sandbox = with_queries(&[
        ("old/a.sql", "SELECT 1"),
        ("old/orders.sql", "SELECT 2"),
        ("misnamed/order.sql", "SELECT 2"),
        ("more/a.sql", "SELECT $1"),
        ("one.sql", "\\set a random(1, 5)\nSELECT :a"),
        ("two.sql", "\\set a random(1, 6)\nSELECT :a"),
    ]);
    sandbox.refuses("18 '18 --queries=misnamed' --queries old", &["did you mean orders.sql?"]);
    sandbox.refuses("18 '18 --queries=more' --queries old", &["has 1 parameter, and the original has 0"]);
    sandbox.refuses("18 '18 --file=two.sql' -f one.sql", &["other \\set lines"]);
}

#[test]
fn a_script_can_be_rewritten_too() {
    let sandbox = with_queries(&[
        ("one.sql", "\\set a random(1, 5)\nSELECT :a FROM pg_sleep(0.01)"),
        ("two.sql", "\\set a random(1, 5)\nSELECT :a + 0 FROM pg_sleep(0.001)"),
    ]);
    let result = &sandbox.compare("18 '18 --file=two.sql' -f one.sql -T 0.1 --rounds 2")["results"][0];
    assert!(number(&result["ratio"]) > 1.5, "{result}");
    assert!(result["statements"][0]["sql"].as_str().unwrap().contains("+ 0"), "{result}");
}

#[test]
fn an_index_has_its_costs_beside_its_gain() {
    let sandbox = with_queries(&[
        ("q/read.sql", "SELECT id FROM orders WHERE md5(customer::text) = md5('7')"),
        ("q/write.sql", "UPDATE customers SET name = md5(name) || 'y' WHERE id <= 5"),
        (
            "index.sql",
            "CREATE INDEX ON orders (md5(customer::text));
             CREATE FUNCTION slowly(text) RETURNS text IMMUTABLE LANGUAGE sql
                 AS $$ SELECT $1 FROM pg_sleep(CASE WHEN $1 ~ 'y' THEN 0.002 ELSE 0 END) $$;
             CREATE INDEX ON customers (slowly(name));",
        ),
    ]);
    let report = sandbox.compare("18 '18 --setup=index.sql' --setup schema.sql --queries q --rounds 4");
    let cost = &report["costs"][0];
    assert!((1e5..2e6).contains(&number(&cost["setups"][0]["bytes"])), "{cost}");
    let added = |index: usize| {
        let result = &report["results"][index];
        1e6 / number(&result["rate"]) - 1e6 / number(&result["baseline_rate"])
    };
    let even = &cost["break_even"][0];
    assert!((number(&even["reads_per_write"]) * -added(0) / added(1) - 1.0).abs() < 0.05, "{cost}");
    assert!(
        number(&cost["writers"][0]["wal_bytes"]) > number(&cost["writers"][0]["baseline_wal_bytes"]),
        "{cost}"
    );
    assert!(sandbox.run("report").stdout.contains("breaks even"));
}

#[test]
fn an_index_is_billed_for_the_hot_updates_that_it_prevents() {
    let sandbox = with_queries(&[
        ("q.sql", "UPDATE customers SET name = reverse(name) WHERE id <= 20"),
        ("key.sql", "ALTER TABLE customers ADD PRIMARY KEY (id)"),
        ("index.sql", "CREATE INDEX ON customers (name)"),
    ]);
    let report = sandbox
        .compare("18 '18 --setup=index.sql' --setup schema.sql --setup key.sql --queries q.sql --rounds 1");
    let wal = &report["results"][0]["metrics"]["wal_bytes_per_op"];
    // With a rollback both add to the primary key, and the ratio is 1.4.
    assert!(number(&wal["side"]) > 2.0 * number(&wal["baseline"]), "{wal}");
}

#[test]
fn attribute_lays_a_plan_to_its_setting_without_timing() {
    let sandbox = with_queries(&[
        ("q/join.sql", "SELECT count(*) FROM orders JOIN customers c ON c.id = customer"),
        ("q/other.sql", "SELECT 1"),
    ]);
    let side = "'18 enable_hashjoin=off jit=off wal_buffers=1MB commit_delay=1'";
    let done = sandbox.run(&format!("attribute 18 {side} --setup schema.sql --queries q --rounds 2 --json"));
    let changes = &done.expect_code(0).json()["plan_changes"];
    let found = changes.as_array().unwrap().iter().map(|it| json!([it["settings"], it["workload"]]));
    assert_eq!(Vec::from_iter(found), [json!([["enable_hashjoin"], "join.sql"])]);
}

#[test]
#[ignore = "slow"]
fn slow_attribute_finds_the_planner_setting_that_brings_an_old_plan_back() {
    let sandbox = with_queries(&[
        (
            "schema.sql",
            "CREATE TABLE t AS SELECT g AS id, g / 10 AS day, (g > 148500)::int AS open FROM generate_series(1, 150000) g;
             CREATE INDEX ON t (day); CREATE INDEX ON t (open);",
        ),
        ("q/first.sql", "SELECT * FROM t WHERE open = 1 ORDER BY day, id LIMIT 1"),
    ]);
    let done = sandbox.run("attribute 12 13 --setup schema.sql --queries q --rounds 4 --json").expect_code(0);
    let found = &done.json()["planner_settings"][0];
    assert_eq!(found["setting"], "enable_incremental_sort=off", "{found}");
    assert!(number(&found["with_the_setting"]["ratio"]) > 5.0 * number(&found["change"]["ratio"]), "{found}");
}

#[test]
fn an_existing_server_can_stand_beside_a_dump() {
    with_landlord(|landlord| {
        let sandbox = with_queries(&[
            ("q/sum.sql", "SELECT sum(id) FROM orders"),
            ("app.sql", "CREATE TABLE orders (id int); INSERT INTO orders SELECT generate_series(1, 100);"),
        ]);
        let (line, before) =
            (format!("'{}' 18 --restore app.sql --queries q", landlord.uri()), landlord.belongings());
        sandbox.refuses(&line, &["--in-place"]);
        let report = sandbox.compare(&format!("{line} --in-place --rounds 1"));
        assert_eq!(report["results"][0]["statements"][0]["same_results"], true, "{report}");
        assert_eq!(landlord.belongings(), before);
    });
}
