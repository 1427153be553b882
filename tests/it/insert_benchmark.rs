//! The Insert Benchmark, step by step, as a server saw it.

use crate::fixture::{Landlord, with_landlord};
use crate::sandbox::{Sandbox, finding, number};
use regex::Regex;
use serde_json::{Value, json};

const STEPS: [&str; 10] =
    ["l.i0", "l.x", "l.i1", "l.i2", "qr100", "qp100", "qr500", "qp500", "qr1000", "qp1000"];
const ONCE: &str = "-b insert-benchmark --rounds 1 --set synchronous_commit=off";

/// Logs what the table holds before its first index is built, and before it is dropped.
const WITNESS: &str = "
    CREATE FUNCTION witness() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
    DECLARE seen text;
    BEGIN
      IF tg_tag = 'DROP SCHEMA' OR NOT EXISTS (SELECT FROM pg_class WHERE relname = 'pi1_marketsegment') THEN
        EXECUTE format($q$SELECT concat_ws(' ', count(*), min(transactionid), min(cashregisterid), max(cashregisterid),
                            max(customerid) > 99000 AND max(productid) > 9900, min(price), max(price),
                            min(length(data)), max(length(data))) FROM %s$q$,
                       (SELECT oid::regclass FROM pg_class WHERE relname = 'pi1')) INTO seen;
        RAISE LOG 'holds %', seen;
      END IF;
    END $$;
    CREATE EVENT TRIGGER witness ON ddl_command_start WHEN TAG IN ('CREATE INDEX', 'DROP SCHEMA') EXECUTE FUNCTION witness()";

fn step<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["results"].as_array().unwrap().iter().find(|result| result["workload"] == name).unwrap()
}

/// The steps that have a finding with this code, each with its sides.
fn raised(report: &Value, code: &str) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == code);
    findings
        .map(|finding| format!("{} {}", finding["workload"].as_str().unwrap(), finding["sides"]))
        .collect()
}

/// Runs the benchmark there, and returns the report with the server's log.
fn witnessed(landlord: &Landlord, flags: &str) -> (Value, String) {
    landlord.column(WITNESS);
    let settings = [
        "log_statement = 'all'",
        "session_preload_libraries = 'auto_explain'",
        "auto_explain.log_min_duration = 0",
        "auto_explain.sample_rate = 0.02",
    ];
    for setting in settings {
        landlord.column(&format!("ALTER SYSTEM SET {setting}"));
    }
    landlord.admit("host all all 127.0.0.1/32 scram-sha-256");
    let before = landlord.belongings();
    let report = Sandbox::new().compare(&format!("{} {ONCE} {flags}", landlord.uri()));
    assert_eq!(landlord.belongings(), before);
    let log = std::fs::read_to_string(format!("/proc/{}/fd/2", landlord.server.pid())).unwrap();
    (report, Regex::new(r"pgversus_[0-9a-f]{16}\.").unwrap().replace_all(&log, "").into_owned())
}

#[test]
fn every_step_sends_what_the_benchmark_prescribes_and_an_existing_server_is_left_as_it_was() {
    with_landlord(|landlord| {
        let (report, log) = witnessed(landlord, "--rows 20k --write-rows 5000");
        // Any other protocol would be logged as `execute`.
        let sent = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("LOG:  statement: ")));
        let starting = |start: &'static str| sent.iter().copied().filter(move |line| line.starts_with(start));
        assert_eq!(
            Vec::from_iter(report["results"].as_array().unwrap().iter().map(|it| &it["workload"])),
            STEPS
        );

        let row =
            r"\('\d{4}-\d\d-\d\d \d\d:\d\d:\d\d',\d{1,3},\d{1,5},\d{1,4},\d{1,3}\.00,'a{7,13}[\w+/]{3,7}'\)";
        let columns = r"\(dateandtime, cashregisterid, customerid, productid, price, data\)";
        let insert = Regex::new(&format!("(?-u)^INSERT INTO pi1 {columns} VALUES {row}(,{row})*$")).unwrap();
        assert!(starting("INSERT").all(|line| insert.is_match(line)));
        let runs =
            |sizes: Vec<usize>| Vec::from_iter(sizes.chunk_by(|a, b| a == b).map(|run| (run.len(), run[0])));
        let inserts = runs(starting("INSERT").map(|line| line.matches("('").count()).collect());
        assert_eq!(inserts, [(201, 100), (80, 50), (200, 5), (64, 50)]);

        let delete =
            Regex::new(r"^DELETE FROM pi1 WHERE \(transactionid >= (\d+) AND transactionid < (\d+)\)$")
                .unwrap();
        let bounds = |line| {
            delete.captures(line).unwrap().extract::<2>().1.map(|bound| bound.parse::<usize>().unwrap())
        };
        let deletes = Vec::from_iter(starting("DELETE").map(bounds));
        assert_eq!(runs(deletes.iter().map(|[from, to]| to - from).collect()), inserts[1..]);
        assert!(deletes[0][0] == 1 && deletes.windows(2).all(|pair| pair[0][1] == pair[1][0]));
        // So the table keeps its size throughout: the queues hold 8, and one of each may be under way.
        let mut lead = -201;
        for line in sent.iter().skip_while(|line| !line.starts_with("CREATE TABLE")) {
            lead += i32::from(line.starts_with("INSERT")) - i32::from(line.starts_with("DELETE"));
            assert!(lead <= 10 && (lead >= -10 || !line.starts_with("DELETE")), "{lead}");
        }
        let held = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("LOG:  holds ")));
        let extremes = "0 999 t 0 499 10 20";
        assert_eq!(held, [format!("20100 1 {extremes}"), format!("20100 8201 {extremes}")]);

        let others = sent.iter().filter(|line| {
            ["CREATE", "ALTER S", "VACUUM", "CHECKPOINT"].iter().any(|it| line.starts_with(it))
        });
        assert_eq!(
            Vec::from_iter(others.skip_while(|line| !line.starts_with("CREATE TABLE")).skip(1).copied()),
            [
                "ALTER SEQUENCE pi1_transactionid_seq CACHE 1000",
                "CREATE INDEX pi1_marketsegment ON pi1 (productid, customerid, price)",
                "CREATE INDEX pi1_registersegment ON pi1 (cashregisterid, customerid, price)",
                "CREATE INDEX pi1_pdc ON pi1 (price, dateandtime, customerid)",
                "VACUUM (VERBOSE, ANALYZE, INDEX_CLEANUP ON) pi1",
            ]
        );
        for prepared in [
            "marketsegment (int) AS SELECT productid, customerid, price FROM pi1 WHERE productid >= $1 ORDER BY productid, customerid, price LIMIT 10",
            "registersegment (int) AS SELECT cashregisterid, customerid, price FROM pi1 WHERE cashregisterid > $1 ORDER BY cashregisterid, customerid, price LIMIT 10",
            "pdc (int) AS SELECT price, dateandtime, customerid FROM pi1 WHERE price >= $1 ORDER BY price, dateandtime, customerid LIMIT 10",
            "point (int, int, int, int, int, int, int, int, int, int) AS SELECT transactionid, productid, data FROM pi1 \
             WHERE transactionid IN ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        ] {
            assert!(starting("PREPARE ").any(|line| line[8..] == *prepared), "{prepared}");
        }
        let queries = |names: [&str; 3]| {
            names
                .map(|name| number(&step(&report, name)["step"]["side"]["statements"]["query"]["statements"]))
        };
        let ranges = ["EXECUTE marketsegment (", "EXECUTE registersegment (", "EXECUTE pdc ("]
            .map(|it| starting(it).count() as f64);
        assert_eq!(ranges.iter().sum::<f64>(), queries(["qr100", "qr500", "qr1000"]).iter().sum::<f64>());
        assert!(ranges.iter().all(|count| *count > ranges.iter().sum::<f64>() / 5.0), "{ranges:?}");
        let points = queries(["qp100", "qp500", "qp1000"]);
        assert_eq!(
            starting("EXECUTE point (").filter(|line| line.split(',').count() == 10).count() as f64,
            points.iter().sum::<f64>()
        );
        // One at the start, and one after each 100 queries but the last.
        assert_eq!(
            starting("SELECT max(").count() as f64,
            points.map(|count| (count / 100.0).ceil()).iter().sum::<f64>()
        );
        let scans = Regex::new(r"Limit .*\n\s+->  (\w[\w ]*? using pi1_\w+|.*)").unwrap();
        let scans =
            std::collections::BTreeSet::from_iter(scans.captures_iter(&log).map(|found| found[1].to_owned()));
        let secondary = Vec::from_iter(scans.into_iter().filter(|scan| !scan.ends_with("pkey")));
        assert_eq!(
            secondary,
            ["marketsegment", "pdc", "registersegment"].map(|it| format!("Index Only Scan using pi1_{it}"))
        );

        for (name, rate) in STEPS[4..].iter().zip([100.0, 100.0, 500.0, 500.0, 1000.0, 1000.0]) {
            let own = &step(&report, name)["step"]["side"];
            let rows = ["insert", "delete"].map(|kind| number(&own["statements"][kind]["rows"]));
            assert_eq!((rows, number(&own["write_rate"]), &own["sla_met"]), ([rate; 2], rate, &json!(true)));
        }
    });
}

#[test]
#[ignore = "slow"]
fn slow_lagging_deletes_miss_the_sla_only_where_the_rate_is_high() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "slow.sql",
        "CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.08); RETURN NULL; END';
         CREATE FUNCTION plant() RETURNS event_trigger LANGUAGE plpgsql
           AS 'BEGIN CREATE OR REPLACE TRIGGER nap AFTER DELETE ON pi1 EXECUTE FUNCTION nap(); END';
         CREATE EVENT TRIGGER plant ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION plant();",
    );
    let report = sandbox.compare(&format!(
        "18 '18 --setup=slow.sql --name=slow' {ONCE} --rows 2000 --write-rows 100 --html r.html --markdown r.md"
    ));
    let missed = raised(&report, "rate-missed");
    assert!(missed.ends_with(&[r#"qr1000 ["slow"]"#.into(), r#"qp1000 ["slow"]"#.into()]), "{missed:?}");
    assert!(missed.iter().all(|it| !it.contains("100 ") && !it.contains("18")), "{missed:?}");
    // 19 of the 20 deletes come after the limiter's first sleep.
    let late = &step(&report, "qr1000")["step"]["side"];
    assert!(number(&late["write_rate"]) < 1000.0 / (19.0 * 0.08) && late["sla_met"] == false, "{late}");
    assert!(number(&late["statements"]["delete"]["latency_p50_us"]) > 80e3);
    for result in report["results"].as_array().unwrap() {
        assert!(
            number(&result["ratio"]) > 0.0 && result["low"].is_null() && result["verdict"] == "undecided"
        );
    }

    let read = |name| std::fs::read_to_string(sandbox.path(name)).unwrap();
    for text in [sandbox.run("report").stdout, read("r.md"), read("r.html")] {
        let has = |pattern: &str| Regex::new(pattern).unwrap().is_match(&text);
        assert!(
            has(r"\(▼ 0\.0\d\)")
                && has(r"target\D+100\D+100\D+500\D+500\D+1,000\D+1,000")
                && has(r"[ >]![1-6]\d\d\b")
        );
    }
}

#[test]
#[ignore = "slow"]
fn slow_only_a_vacuum_that_may_skip_the_indexes_raises_the_false_alarm() {
    let (sandbox, sizes) = (Sandbox::new(), "--rows 100k --write-rows 1000 --set autovacuum=off");
    let report = sandbox.compare(&format!("13 14 {ONCE} {sizes} --index-cleanup auto"));
    assert_eq!(
        raised(&report, "index-cleanup-skipped"),
        Vec::from_iter(STEPS[4..].iter().map(|it| format!(r#"{it} ["14"]"#)))
    );
    assert!(
        finding(&report, "index-cleanup-skipped").unwrap().contains("of pi1 and left 1,000 dead entries")
    );

    let report = sandbox.compare(&format!("9.5 14 {ONCE} {sizes} -c 2 -j 2 --delete-shape subquery"));
    assert_eq!(finding(&report, "index-cleanup-skipped"), None);
    for side in ["baseline", "side"] {
        let rows =
            |name: &str, kind: &str| number(&step(&report, name)["step"][side]["statements"][kind]["rows"]);
        assert_eq!(
            [rows("l.i0", "insert"), rows("l.i1", "delete"), rows("l.i2", "delete"), rows("qp500", "delete")],
            [100e3, 800.0, 200.0, 1000.0]
        );
    }
    let plans = step(&report, "qr100")["statements"].to_string();
    assert_eq!(
        (plans.matches("Index Only Scan using pi1_pdc").count(), plans.matches("LIMIT 50").count()),
        // Its first line, and its whole text on each side.
        (2, 3)
    );
}

#[test]
fn what_does_not_suit_the_benchmark_is_refused_with_its_cure() {
    let sandbox = Sandbox::without_builds();
    for (flags, expected) in [
        ("-T 10", "--step-time"),
        ("-s 10", "--rows"),
        ("-M prepared", "part of it"),
        ("-b select-only@1", "cannot be mixed"),
        ("-b insert", "given twice"),
        ("-b select-only --sequence", "sequence of its own"),
        ("--driver pgbench", "our own driver"),
        ("--rows 1,5M", "whole number"),
        ("--rows 3000 -c 4", "raise --rows to 4000"),
        ("--rows 3G", "more tables"),
        ("--rows 100G -c 64", "not enough disk space"),
        ("--step-time 1.5", "whole seconds"),
        ("postgres://127.0.0.1:1/none --preset cached", "add --rows"),
        ("postgres://127.0.0.1:1/none --in-place", "its own tables"),
    ] {
        sandbox.refuses(&format!("18 -b insert-benchmark {flags}"), &[expected]);
    }
    sandbox.refuses("18 --rows 1M", &["add -b insert-benchmark"]);
    sandbox.refuses("18 -b ibench", &["select-only, sysbench, tpcc-like, tpch-like, insert-benchmark"]);

    let printed =
        sandbox.run("compare 18 -b Insert --rows 1.5M --preset cached --step-time 2m --print-experiment");
    sandbox.write("e.toml", printed.expect_code(0).stdout);
    let plan = sandbox.run("run e.toml --dry-run --settle-time 10").expect_code(0).stdout;
    assert!(
        plan.contains("1,500,000 rows loaded, 2,500,000 written, query steps of 120 s and 10 s of settling"),
        "{plan}"
    );
}
