//! What DDL costs the catalogs, and surveys of a live database.

use crate::fixture::{OWNED_DATABASE, ROLE, column, wait_until, with_config, with_landlord};
use crate::sandbox::{Done, Sandbox, finding, number};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pgversus::experiment::DATABASE;
use pgversus::server::Config;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

const THE_THREE: [&str; 3] = ["pg_attribute", "pg_attrdef", "pg_class"];

fn of_the_recipe(name: &str) -> String {
    let recipe: toml::Table = include_str!("../../recipes/catalog-bloat.toml").parse().unwrap();
    recipe["files"][name].as_str().unwrap().to_owned()
}

fn rows(catalogs: &Value) -> [f64; 3] {
    THE_THREE.map(|name| number(&catalogs[name]["rows_per_run"]))
}

#[test]
#[ignore = "slow"]
fn slow_the_published_examples_are_counted_and_a_projection_comes_true() {
    let sandbox = Sandbox::new();
    ["pivot.sql", "shop.sql"].iter().for_each(|name| sandbox.write(name, of_the_recipe(name)));
    let report = sandbox
        .run("catalog 18 --ddl pivot.sql --ddl shop.sql --times 1000,200 --json")
        .expect_code(0)
        .json();
    assert_eq!(
        [rows(&report["catalogs"]), rows(&report["ddl"][1]["catalogs"])],
        [[62.0, 27.0, 9.0], [232.0, 3.0, 32.0]]
    );
    let relations = report["ddl"][0]["relations"].as_array().unwrap();
    let table = relations.iter().find(|relation| relation["kind"] == "table").unwrap();
    assert_eq!(
        (relations.len(), &table["rows"]["pg_attribute"], &table["rows"]["pg_attrdef"]),
        (9, &json!(37), &json!(27))
    );
    assert!(
        report["catalogs"]["pg_namespace"].is_null() && !sandbox.run("report").stdout.contains("others, or")
    );

    require_to_come_true(&report, 1, 200, "bytes_if_all_kept");
}

/// It rests on repeats that have a time limit, and a busy machine makes too few of them.
#[test]
#[ignore = "slow: a thousand sessions"]
fn slow_a_projection_that_counts_on_pruning_comes_true() {
    let sandbox = Sandbox::new();
    sandbox.write("pivot.sql", of_the_recipe("pivot.sql"));
    let report = sandbox.run("catalog 18 --ddl pivot.sql --times 1000 --json").expect_code(0).json();
    require_to_come_true(&report, 0, 1000, "bytes");
}

fn require_to_come_true(report: &Value, place: usize, times: usize, key: &str) {
    let growth = growth_by_really_doing(&of_the_recipe("pivot.sql"), times, key == "bytes_if_all_kept");
    for (name, real) in THE_THREE.into_iter().zip(growth) {
        let projected = number(&report["catalogs"][name]["projected"][place][key]);
        assert!((projected / real - 1.0).abs() <= 0.1, "{key} of {name}: {projected} for {real}");
    }
}

fn growth_by_really_doing(ddl: &str, times: usize, under_an_old_transaction: bool) -> [f64; 3] {
    let mut growth = [0.0; 3];
    with_config(Config::for_clients(1).with([("autovacuum", "off")]), |server| {
        let mut watcher = server.administer(DATABASE).unwrap();
        if under_an_old_transaction {
            watcher.query("BEGIN; SELECT txid_current()").unwrap();
        }
        let mut size = |name| {
            column(&mut watcher, &format!("SELECT pg_relation_size('{name}')"))[0].parse::<f64>().unwrap()
        };
        let before = THE_THREE.map(&mut size);
        for _ in 0..times {
            let mut session = server.administer(DATABASE).unwrap();
            let backend = Path::new("/proc").join(&column(&mut session, "SELECT pg_backend_pid()")[0]);
            session.query(ddl).unwrap();
            drop(session);
            // A backend drops its temporary tables after its client has left. Overlapping with that would hinder
            // pruning, by as much as the scheduler pleases.
            while backend.exists() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        growth = std::array::from_fn(|place| size(THE_THREE[place]) - before[place]);
    });
    growth
}

#[test]
fn what_is_dropped_again_still_counts_and_what_cannot_be_repeated_goes_by_its_width() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE SCHEMA app");
    sandbox.write(
        "once.sql",
        "\u{feff}CREATE TABLE app.kept (a int);\r\nCREATE TABLE gone (a int, b int);\r\nDROP TABLE gone;\r\n",
    );
    let line = "catalog 9.5 --setup setup.sql --ddl once.sql --times 60k";
    let report = sandbox.run(&format!("{line} --json")).expect_code(0).json();
    let attributes = &report["catalogs"]["pg_attribute"];
    assert_eq!(
        [&attributes["rows_per_run"], &attributes["rows_per_page_from"]],
        [&json!(15), &json!("row-width")]
    );
    assert!((45.0..62.0).contains(&number(&attributes["rows_per_page"])), "{attributes}");
    let text = sandbox.run("report").stdout;
    assert!(
        text.contains("others, or dropped again") && text.contains("could not be run again: once.sql:1"),
        "{text}"
    );

    sandbox.write(
        "e.toml",
        sandbox.run(&format!("{line} --rows-per-page 23 --print-experiment")).expect_code(0).stdout,
    );
    let report = sandbox.run("run e.toml --json --html r.html").expect_code(0).json();
    let projected = &report["catalogs"]["pg_attribute"]["projected"][0];
    assert_eq!(
        [&projected["rows"], &projected["pages"], &projected["bytes"]],
        [900_000, 39_131, 39_131 * 8192]
    );

    for (line, expected) in [
        ("catalog 18", "add --ddl"),
        ("catalog 18 --ddl once.sql", "once.sql:1: ERROR: schema \"app\" does not exist"),
        ("catalog postgres://127.0.0.1:1/none --ddl once.sql", "would bloat an existing server's"),
    ] {
        assert!(sandbox.run(line).expect_code(2).stderr.contains(expected), "{line}");
    }
}

#[test]
fn a_monitoring_role_gets_estimates_or_counts_and_changes_nothing() {
    with_landlord(|landlord| {
        let (sandbox, uri) = (Sandbox::without_builds(), landlord.uri());
        let columns = Vec::from_iter((0..294).map(|number| format!("c{number} int"))).join(", ");
        let churn = format!(
            "DO $$ BEGIN FOR i IN 1..100 LOOP CREATE TEMP TABLE t ({columns}); DROP TABLE t; END LOOP; END $$"
        );
        landlord.column(&format!(
            "ALTER DATABASE \"{OWNED_DATABASE}\" OWNER TO postgres; GRANT pg_monitor TO \"{ROLE}\""
        ));
        let survey = || {
            let state = || landlord.column("SELECT txid_snapshot_xmax(txid_current_snapshot())");
            let (before, report) =
                (state(), sandbox.run(&format!("catalog {uri} --json")).expect_code(0).json());
            assert_eq!(state(), before);
            report
        };
        assert_eq!(survey()["findings"], json!([]));

        // Otherwise the dead rows would be pruned, and their number would be anyone's guess.
        let mut old = landlord.server.administer(OWNED_DATABASE).unwrap();
        old.query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").unwrap();
        landlord.column(&churn);
        wait_until("the statistics know", || survey()["catalogs"]["pg_attribute"]["dead_rows"] == 30_000);
        let estimated = survey();
        landlord.column("CREATE SCHEMA \"To ols\"; CREATE EXTENSION pgstattuple SCHEMA \"To ols\"; CREATE EXTENSION pageinspect");
        assert_eq!(
            survey()["extensions"],
            json!({"pgstattuple": "not-permitted", "pageinspect": "not-permitted"})
        );
        landlord.column("GRANT USAGE ON SCHEMA \"To ols\" TO PUBLIC");
        let (counted, live) =
            (survey(), landlord.column("SELECT count(*) FROM pg_attribute")[0].parse::<f64>().unwrap());
        for (report, is_estimated, tolerance) in [(&estimated, true, 0.1), (&counted, false, 0.0)] {
            let attributes = &report["catalogs"]["pg_attribute"];
            assert_eq!(
                [&attributes["estimated"], &attributes["dead_rows"]],
                [&json!(is_estimated), &json!(30_000)]
            );
            assert!((number(&attributes["live_rows"]) / live - 1.0).abs() <= tolerance, "{attributes}");
            assert!(
                finding(report, "catalog-bloated").unwrap().contains("dead rows in pg_attribute")
                    && report["run"].is_null()
            );
        }
        assert!(sandbox.run(&format!("catalog {uri}")).stdout.contains("pageinspect needs a superuser"));
        drop(old);

        landlord.column(&format!("ALTER ROLE \"{ROLE}\" SUPERUSER"));
        let mut child = sandbox.start(&format!("catalog {uri} --every 0.2s --json"));
        let mut lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let first = lines.next().unwrap();
        assert!(
            (45.0..70.0).contains(&number(&first["catalogs"]["pg_attribute"]["rows_per_page"]["mode"])),
            "{first}"
        );
        landlord.column(&churn);
        assert!(lines.any(|survey| finding(&survey, "catalog-grows").is_some()));
        kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
        assert_eq!(Done::from(child.wait_with_output().unwrap()).stderr, "");
        let stored = sandbox.run("report --json --html r.html").expect_code(0).json();
        let sizes = stored["catalog_series"]["pg_attribute"]["bytes"].as_array().unwrap();
        assert!(number(&sizes[sizes.len() - 1]) > number(&sizes[0]) + 1e6 && stored["complete"] == true);
        assert_eq!(sandbox.run("list --json").json()["runs"].as_array().unwrap().len(), 1);
    });
}
