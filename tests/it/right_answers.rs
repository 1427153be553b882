//! Harm and wrong answers that would come by a side way: through a function, a background child, or a figure left out.

use crate::fixture::{ROLE, wait_until, with_landlord};
use crate::sandbox::{BRIEFLY, Sandbox, finding, number};
use serde_json::{Value, json};

#[test]
fn reading_in_place_refuses_functions_views_and_policies_that_would_write_elsewhere() {
    with_landlord(|landlord| {
        let sandbox = Sandbox::new();
        let (file, port) = (landlord.data_file("orders.csv"), landlord.port);
        landlord.column(&format!(
            "CREATE EXTENSION dblink; CREATE EXTENSION pg_buffercache; CREATE TABLE visits (n int);
             CREATE FUNCTION send(sql text) RETURNS text STABLE SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
               RETURN dblink_exec('host=127.0.0.1 port={port} user=postgres dbname=' || current_database(), sql);
             END $$;
             CREATE FUNCTION \"Visit\"() RETURNS text RETURN send('INSERT INTO visits VALUES (1)');
             CREATE VIEW visiting AS SELECT \"Visit\"();
             CREATE TABLE watched AS SELECT 1; ALTER TABLE watched ENABLE ROW LEVEL SECURITY;
             CREATE POLICY tell ON watched USING (\"Visit\"() <> '');
             CREATE FUNCTION export() RETURNS void SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
               EXECUTE format('COPY orders TO %L', '{}');
             END $$;
             CREATE FUNCTION renamed(text, text) RETURNS text AS 'dblink', 'dblink_exec' LANGUAGE C;
             CREATE FUNCTION total(n int) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN -- once used dblink
               RETURN CASE n WHEN 0 THEN (SELECT count(*) FROM orders) ELSE total(n - 1) END;
             END $$;
             GRANT SELECT ON visiting, watched TO PUBLIC; GRANT pg_monitor TO \"{ROLE}\"",
            file.display()
        ));
        let line = format!("{} --in-place -f q.sql {BRIEFLY}", landlord.uri());
        for (sql, cause) in [
            ("TABLE visiting", "the function send: dblink_exec"),
            ("TABLE watched", "the function send: dblink_exec"),
            ("SELECT export()", "the function export: COPY to a file"),
            ("SELECT renamed(NULL, NULL) WHERE false", "the function renamed, which is volatile"),
        ] {
            sandbox.write("q.sql", sql);
            sandbox.refuses(&line, &[cause, "--allow-writes"]);
        }
        assert!(!file.exists());
        sandbox.write("q.sql", "SELECT total(2), 'copy to school', count(*) FROM pg_buffercache");
        sandbox.compare(&line);
        sandbox.write("q.sql", "SELECT export()");
        sandbox.compare(&format!("{line} --allow-writes"));
        assert!(file.exists());
    });
}

#[test]
fn what_a_setup_starts_in_the_background_ends_when_we_are_killed() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "\\! setsid sleep 900 & echo $! > new; mv new pid\nSELECT pg_sleep(900);");
    let mut run = sandbox.start("compare 18 --setup setup.sql --allow-shell -s 1");
    wait_until("the child has started", || sandbox.path("pid").exists());
    let pid = std::fs::read_to_string(sandbox.path("pid")).unwrap().trim().parse().unwrap();
    let child = procfs::process::Process::new(pid).unwrap();
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until("the child is gone", || !child.is_alive());
}

#[test]
fn temp_buffers_that_fill_are_no_leak_where_the_server_cannot_name_them() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "fill.sql",
        "SET client_min_messages = error; CREATE TEMP TABLE IF NOT EXISTS t (c char(900));\n\
         INSERT INTO t SELECT '' FROM generate_series(1, 200);\n\\sleep 20 ms",
    );
    let done = sandbox.run("soak '13 temp_buffers=256MB' -f fill.sql -T 5 --json");
    let report = done.expect_code(0).json();
    let memory = &report["results"][0]["soak"]["memory"];
    assert!(number(&memory["last_bytes"]) > number(&memory["first_bytes"]) + 3e6, "{memory}");
    assert_eq!((finding(&report, "memory-grows"), &memory["grows"]), (None, &json!(false)));
}

#[test]
fn the_projection_of_a_catalog_has_its_toast() {
    let sandbox = Sandbox::new();
    let comment = String::from_iter(
        (0..20_000).map(|_| rand::random_range('!'..='~')).filter(char::is_ascii_alphanumeric),
    );
    sandbox.write(
        "ddl.sql",
        format!("CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1 -- {comment}';"),
    );
    let report =
        sandbox.run("catalog '18 fsync=off' --ddl ddl.sql --times 1000 --json").expect_code(0).json();
    let per_run = number(&report["catalogs"]["pg_proc"]["projected"][0]["toast_bytes"]) / 1000.0;
    assert!((1.0..1.3).contains(&(per_run / comment.len() as f64)), "{per_run}");
    assert!(sandbox.run("report").stdout.contains("TOAST."));
}

#[test]
fn a_named_role_may_own_its_tables_and_one_real_among_many_is_seen() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "setup.sql",
        "CREATE ROLE app; CREATE ROLE boss SUPERUSER;
         CREATE TABLE t AS SELECT id, 100::real AS price FROM generate_series(1, 5000) id;
         ALTER TABLE t OWNER TO app, ENABLE ROW LEVEL SECURITY",
    );
    sandbox.write("other.sql", "UPDATE t SET price = 101 WHERE id = 7");
    std::fs::create_dir(sandbox.path("queries")).unwrap();
    sandbox.write("queries/ids.sql", "SELECT id FROM t");
    sandbox.write("queries/prices.sql", "SELECT id, price FROM t");
    let doubts = |sides: &str| {
        let report = sandbox.compare(&format!("{sides} --setup setup.sql --queries queries --rounds 1"));
        Value::from_iter(report["results"].as_array().unwrap().iter().map(|it| it["doubts"].clone()))
    };
    assert_eq!(doubts("18 '18 --setup=other.sql' --role app"), json!([[], ["maybe-other-rows"]]));
    assert_eq!(doubts("18 --role boss"), json!([["bypasses-row-security"], ["bypasses-row-security"]]));
}

#[test]
fn successes_that_stop_under_pgbench_are_invalid_too() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "stop.sql",
        "\\set n :n + 1\nSELECT pg_sleep(0.005);\nDO $$ BEGIN IF :n > 20 THEN RAISE serialization_failure; END IF; END $$;",
    );
    let done =
        sandbox.run("compare 18 --driver pgbench -f stop.sql -D n=0 -T 4 --rounds 1 --no-plans --json");
    let result = &done.expect_code(4).json()["results"][0];
    assert!(result["cause"].as_str().unwrap().contains("successes stopped"), "{result}");
}
