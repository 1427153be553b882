//! Someone else's server as a side: it is measured, and left as it was.

use crate::fixture::{OWNED_DATABASE, ROLE, wait_until, with_landlord};
use crate::sandbox::{BRIEFLY, Done, Sandbox, finding, number, require};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

#[test]
fn built_in_scripts_run_in_a_scratch_schema_beside_a_server_of_ours() {
    with_landlord(|landlord| {
        let (sandbox, before, uri) = (Sandbox::new(), landlord.belongings(), landlord.uri());
        let report = sandbox
            .compare(&format!("18 {uri} -s 1 -I dtgvpf -b tpcb-like -b select-only -c 2 -T 0.2 --rounds 2"));

        assert_eq!(landlord.belongings(), before);
        assert_eq!(report["sides"][1]["name"], format!("127.0.0.1:{}/{OWNED_DATABASE}", landlord.port));
        for result in report["results"].as_array().unwrap() {
            let cpu = &result["metrics"]["server_cpu_us_per_op"];
            assert!(
                number(&result["rate"]) > 0.0 && number(&cpu["baseline"]) > 0.0 && cpu["side"].is_null(),
                "{result}"
            );
        }
        assert!(finding(&report, "not-measured").unwrap().contains("reconnected instead of restarting"));
        assert!(
            finding(&report, "connection-differs").unwrap().contains("a socket (18) against loopback TCP")
        );
        assert!(report["findings"].to_string().contains("their share of checkpoints"));
        sandbox.compare(&format!("{uri} -s 1 --driver pgbench -T 1 --rounds 1"));
        assert_eq!(landlord.belongings(), before);
    });
}

#[test]
fn settings_reach_our_connections_alone_and_written_data_is_restored() {
    with_landlord(|landlord| {
        let (sandbox, before, uri) = (Sandbox::new(), landlord.belongings(), landlord.uri());
        sandbox.write("setup.sql", "DROP TABLE IF EXISTS orders; CREATE TABLE orders (id int, serial serial); CREATE VIEW all_orders AS TABLE orders;
             CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN new; END';
             CREATE TRIGGER pass BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION pass();");
        sandbox.write(
            "sleep.sql",
            "SELECT pg_sleep(current_setting('test.sleep')::float), count(*) FROM orders",
        );
        let sides = format!("'{uri} test.sleep=0.005' '{uri} test.sleep=0.05' --setup setup.sql");
        let report = sandbox.compare(&format!("{sides} -f sleep.sql --budget 8s --rounds 4"));
        assert_eq!(
            (&report["results"][0]["verdict"], &report["results"][0]["schedule"]),
            (&json!("slower"), &json!("sliced"))
        );

        let starts_empty = format!(
            "\\set n :n + 1\nINSERT INTO orders VALUES (1);\n{}",
            require("(SELECT count(*) FROM orders) = :n")
        );
        sandbox.write("grow.sql", starts_empty);
        sandbox.compare(&format!("{sides} -f grow.sql -D n=0 -T 0.1 --rounds 2"));

        let bounds = "SELECT array_length(histogram_bounds, 1) FROM pg_stats WHERE attname = 'aid' AND schemaname = current_schema AND tablename ~ 'accounts'";
        sandbox.write(
            "shaped.sql",
            require(&format!("({bounds}) = current_setting('default_statistics_target')::int + 1")),
        );
        sandbox.compare(&format!("{uri} '{uri} default_statistics_target=7' -s 1 -f shaped.sql {BRIEFLY}"));
        assert_eq!(landlord.belongings(), before);
    });
}

#[test]
fn whatever_would_touch_the_owners_things_is_refused() {
    with_landlord(|landlord| {
        let (sandbox, before, uri) = (Sandbox::new(), landlord.belongings(), landlord.uri());
        sandbox.write("bare.sql", "DELETE FROM orders");
        sandbox.write("qualified.sql", "SELECT 1;\nDELETE FROM public.orders");
        sandbox.write(
            "dump.sql",
            "-- a dump\nSELECT pg_catalog.set_config('search_path', '', false);\nDROP TABLE public.orders;",
        );
        sandbox.write("hidden.sql", "\\set file dump.sql\n\\i :file");
        sandbox.write("unlock.sql", "BEGIN READ WRITE; DELETE FROM orders; COMMIT");
        for (rest, expected) in [
            ("' -f bare.sql", &["\"orders\" does not exist", "--in-place"][..]),
            ("' -f qualified.sql", &["qualified.sql:2", "--in-place"]),
            ("' --setup dump.sql", &["dump.sql:2", "search_path"]),
            ("' -f bare.sql -D n=search_path", &["-D n"]),
            ("' --setup hidden.sql", &["hidden.sql:2", "plain path"]),
            (" search_path=public' -f bare.sql", &["--in-place"]),
            ("' -f bare.sql --in-place", &["bare.sql:1", "--allow-writes"]),
            ("' -f unlock.sql --in-place", &["READ WRITE", "--allow-writes"]),
            ("' -b tpcb-like --in-place", &["--allow-writes"]),
            ("' --in-place", &["pgbench_branches"]),
            (" default_transaction_read_only=off' -f bare.sql --in-place", &["--allow-writes"]),
            (" shared_buffers=1GB'", &["never reconfigures"]),
            (" fsync=on'", &["never reconfigures"]),
            (" wrok_mem=1MB'", &["did you mean work_mem?"]),
            (" work_mem=lots'", &["invalid value"]),
            (" log_statement=all'", &["permission denied"]),
            ("' -c 38", &["38 connections", "max_connections=40"]),
        ] {
            sandbox.refuses(&format!("'{uri}{rest}"), expected);
        }
        sandbox.refuses(&format!("{uri} {uri} -c 20"), &["40 connections", "--schedule whole"]);
        sandbox.refuses(&uri.replace(OWNED_DATABASE, "postgres"), &["cannot create a scratch schema"]);
        landlord.column("CREATE PUBLICATION everything FOR ALL TABLES");
        sandbox.refuses(&uri, &["everything", "subscribers"]);
        landlord.column("DROP PUBLICATION everything");
        landlord.column(&format!("ALTER ROLE \"{ROLE}\" CONNECTION LIMIT 5"));
        sandbox.refuses(&format!("{uri} -c 6"), &["the role's limit of 5"]);
        assert_eq!(landlord.belongings(), before);
    });
}

#[test]
fn in_place_settles_and_writes_only_when_allowed() {
    with_landlord(|landlord| {
        let (sandbox, before, uri) = (Sandbox::new(), landlord.belongings(), landlord.uri());
        sandbox.write("read.sql", require("(SELECT count(*) FROM orders) = 100"));
        sandbox.write("write.sql", "INSERT INTO orders VALUES (0)");
        let report = sandbox.compare(&format!("{uri} '{uri} work_mem=1MB' --in-place -f read.sql {BRIEFLY}"));
        assert_eq!((finding(&report, "data-differs"), finding(&report, "connection-differs")), (None, None));
        assert_eq!(landlord.belongings(), before);

        sandbox.compare(&format!("{uri} --in-place --allow-writes -f write.sql {BRIEFLY}"));
        assert_eq!(landlord.column("SELECT (count(*) > 100)::text FROM orders"), ["true"]);
        assert_eq!(
            landlord.column("SELECT relname FROM pg_stat_user_tables WHERE vacuum_count > 0"),
            ["orders"]
        );

        let mut other = landlord.server.administer("postgres").unwrap();
        other.query("CREATE TABLE orders AS SELECT generate_series(1, 1000000) AS id; GRANT SELECT ON orders TO public").unwrap();
        sandbox.write("any.sql", "SELECT * FROM orders LIMIT 1");
        let report = sandbox.compare(&format!(
            "{uri} {} --in-place -f any.sql {BRIEFLY}",
            uri.replace(OWNED_DATABASE, "postgres")
        ));
        assert!(finding(&report, "data-differs").unwrap().contains("orders takes"));

        sandbox.run(&format!("bench -i -s 2 {uri}")).expect_code(0);
        assert!(
            sandbox
                .run(&format!("compare {uri} --in-place {BRIEFLY}"))
                .expect_code(0)
                .stdout
                .contains("scale 2")
        );
    });
}

#[test]
fn an_interrupted_run_leaves_nothing_and_a_killed_one_is_cleared_by_the_next() {
    with_landlord(|landlord| {
        let (sandbox, uri) = (Sandbox::new(), landlord.uri());
        landlord.column(&format!("CREATE SCHEMA pgversus_0123456789abcdef AUTHORIZATION \"{ROLE}\""));
        let before = landlord.belongings();
        sandbox.write("one.sql", "SELECT 1");
        sandbox.write(
            "hang.sql",
            "\\set n :n + 1\nSELECT pg_sleep(CASE WHEN :n > 1 THEN 3600 END), count(*) FROM pgbench_tellers",
        );
        sandbox.write("slow.sql", "CREATE TABLE slow AS SELECT pg_sleep(3600)::text");
        let mut loading = sandbox.start(&format!("compare {uri} -f one.sql --setup slow.sql"));
        wait_until("the setup hangs", || landlord.running("TABLE slow") == 1);
        kill(Pid::from_raw(loading.id() as i32), Signal::SIGINT).unwrap();
        loading.wait().unwrap();
        assert_eq!((landlord.belongings(), landlord.running("pg_sleep")), (before.clone(), 0));

        for signal in [Signal::SIGINT, Signal::SIGKILL] {
            let mut run =
                sandbox.start(&format!("compare {uri} -s 1 -f hang.sql -D n=0 -c 3 -j 2 --timeout 0"));
            // Not all need do so, since the last to end a slice begins no further operation.
            wait_until("clients hang", || landlord.running("WHEN 2 > 1") > 0);
            let hanging = landlord.running("WHEN 2 > 1");
            let mut from_elsewhere = sandbox.command(&format!("compare {uri} -f one.sql {BRIEFLY}"));
            assert!(
                from_elsewhere.env("PGVERSUS_LOCK", sandbox.path("other")).output().unwrap().status.success()
            );
            assert!(landlord.running("WHEN 2 > 1") >= hanging, "a second run must leave the first alone");

            kill(Pid::from_raw(run.id() as i32), signal).unwrap();
            run.wait().unwrap();

            if signal == Signal::SIGKILL {
                assert_ne!(landlord.belongings(), before);
                landlord.column(&format!(
                    "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '{ROLE}'"
                ));
                sandbox.compare(&format!("{uri} -f one.sql {BRIEFLY}"));
            }
            assert_eq!((landlord.belongings(), landlord.running("pg_sleep")), (before.clone(), 0));
        }
    });
}

#[test]
fn a_schema_that_someone_has_built_on_is_left_standing() {
    with_landlord(|landlord| {
        let (sandbox, uri) = (Sandbox::new(), landlord.uri());
        sandbox.write("wait.sql", "SELECT pg_sleep(0.1)");
        let run = sandbox.start(&format!("compare {uri} -s 1 -f wait.sql -T 3600 --rounds 1"));
        wait_until("it is under way", || landlord.running("pg_sleep") > 0);
        let schema = &landlord.column("SELECT nspname FROM pg_namespace WHERE nspname ~ '^pgversus'")[0];
        landlord.column(&format!("CREATE VIEW theirs AS TABLE {schema}.pgbench_tellers"));

        kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();

        assert!(Done::from(run.wait_with_output().unwrap()).stderr.contains("public.theirs depends on"));
        sandbox.compare(&format!("{uri} -f wait.sql {BRIEFLY}"));
        assert_eq!(landlord.column("SELECT count(*) FROM theirs"), ["10"]);
    });
}
