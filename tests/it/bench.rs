//! `pgversus bench` beside pgbench: the same tables, lines and exit codes.

use crate::fixture::{Rivals, wait_until, with_config, with_server};
use crate::sandbox::{Done, Sandbox, number};
use pgversus::server::Config;
use std::process::Stdio;

/// Each number becomes `#`, with the count of its decimals.
fn shape(text: &str) -> Vec<String> {
    let word = |word: &str| {
        let (start, end) =
            (word.find(|c: char| c.is_ascii_digit()), word.rfind(|c: char| c.is_ascii_digit()));
        start.zip(end).map_or(word.to_owned(), |(start, end)| {
            let decimals = word[start..=end].split('.').nth(1).map_or(0, str::len);
            format!("{}#{decimals}{}", &word[..start], &word[end + 1..])
        })
    };
    text.lines().map(|line| Vec::from_iter(line.split_whitespace().map(word)).join(" ")).collect()
}

#[test]
fn the_summary_and_progress_lines_are_pgbenchs_plus_percentiles() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        rivals.ours("-i --partitions 2").expect_code(0);
        rivals
            .sandbox
            .write("lose.sql", "\\if random(0, 1)\nDO $$ BEGIN RAISE deadlock_detected; END $$;\n\\endif");
        for flags in [
            "",
            "-S -c 3 -j 2 -M prepared -r",
            "-N -C -t 5 -v",
            "-S -N -S -t 100",
            "-n -f lose.sql -t 50 --failures-detailed",
            "-n -b se@3 -f lose.sql -b tpcb@0 -t 50 --max-tries 2 -r -L 5000",
            "-n -S -T 2 -P 1 -R 200 -L 500 --max-tries 0",
        ] {
            let [theirs, ours] = [rivals.pgbench(flags), rivals.ours(flags)].map(|done| done.expect_code(0));
            let mut lines = shape(&ours.stdout);
            let added = lines.iter().position(|line| line.starts_with("percentiles: p#0 = #3 ms,")).unwrap();
            lines.remove(added);
            // Our average leaves the failures out.
            assert_eq!(
                lines[1..],
                shape(&theirs.stdout.replace(" (including failures)", ""))[1..],
                "{flags}"
            );
            assert_eq!(shape(&ours.stderr).first(), shape(&theirs.stderr).first(), "{flags}");
        }
    });
}

#[test]
fn the_average_is_of_the_same_transactions_as_the_maximum() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        // One client is slow, and then fails, is cut off, or goes on after the others have ended.
        let slow =
            |then: &str| format!("\\if :client_id = 0\nSELECT pg_sleep(0.2);\n{then}\n\\endif\nSELECT 1");
        rivals.sandbox.write("fails.sql", slow("DO $$ BEGIN RAISE deadlock_detected; END $$;"));
        rivals.sandbox.write("aborts.sql", slow("SELECT 1 / 0;"));
        rivals.sandbox.write("lags.sql", slow(""));
        for flags in ["-f fails.sql", "-f aborts.sql", "-f lags.sql", "-f lags.sql -C"] {
            let summary = rivals.ours(&format!("-n -c 4 -t 1 {flags}")).stdout;
            let [average, most] = ["latency average = ", "max = "].map(|label| {
                summary.split_once(label).unwrap().1.split(' ').next().unwrap().parse::<f64>().unwrap()
            });
            assert!(0.0 < average && average <= most, "{summary}");
        }
    });
}

#[test]
fn initialising_makes_the_same_tables() {
    const EVERYTHING: &str = "
        SELECT concat_ws(' ', relname, relkind, relpersistence, reloptions, reltuples, reltablespace, pg_get_expr(relpartbound, oid),
                         (SELECT string_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull), ',' ORDER BY attnum)
                          FROM pg_attribute WHERE attrelid = oid AND attnum > 0))
        FROM pg_class WHERE relname ~ '^pgbench'
        UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE conname ~ '^pgbench'
        UNION ALL SELECT sum(hashtext(a::text))::text FROM pgbench_accounts a
        UNION ALL SELECT t::text FROM pgbench_tellers t UNION ALL SELECT b::text FROM pgbench_branches b ORDER BY 1";
    with_config(Config::for_clients(1).with([("autovacuum", "off")]), |server| {
        let rivals = Rivals::new(server);
        let mut admin = server.administer("postgres").unwrap();
        for sql in ["SET allow_in_place_tablespaces = on", "CREATE TABLESPACE \"My-Space\" LOCATION ''"] {
            admin.query(sql).unwrap();
        }
        for flags in [
            "-i",
            "-i -q -s 2 -n -F 80 --foreign-keys --unlogged-tables --partitions 3",
            "-i -I dtGp --partitions=2 --partition-method=hash ",
            "-i -I dtp --tablespace My-Space --index-tablespace My-Space",
        ] {
            rivals.pgbench(flags).expect_code(0);
            let theirs = rivals.column(EVERYTHING);
            assert!(rivals.ours(flags).expect_code(0).stderr.contains("\ndone in "));
            assert_eq!(rivals.column(EVERYTHING), theirs, "{flags}");
        }
    });
}

#[test]
fn mistakes_get_pgbenchs_exit_code_and_are_named() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        for (flags, words) in [
            ("-S", "bench -i"),
            ("-t 1 -T 1", "--time"),
            ("-c 0", "--client"),
            ("-i -c 2", "--client cannot be used with -i"),
            ("-i -R 5", "--rate cannot be used with -i"),
            ("-F 50", "--fillfactor needs -i"),
            ("--max-tries 0", "-L or -T"),
            ("--sampling-rate 0.5", "--log"),
            ("-l -T 5 --aggregate-interval 2", "multiple"),
            ("--progress-timestamp", "--progress"),
            ("-i --partition-method hash", "--partitions"),
            ("--random-seed soon", "seed"),
            ("-b se@0", "weight 0"),
            ("--no-such-flag", "--no-such-flag"),
            ("-n -f one.sql absent", "\"absent\" does not exist"),
            ("-n -f one.sql -c 500", "max_connections=100"),
        ] {
            rivals.sandbox.write("one.sql", "SELECT 1");
            rivals.pgbench(flags).expect_code(1);
            let done = rivals.ours(flags).expect_code(1);
            assert!(done.stderr.contains(words) && done.stdout.is_empty(), "{flags}: {}", done.stderr);
        }
        assert!(rivals.ours("--debug").expect_code(1).stderr.contains("--debug is not supported"));
        rivals.sandbox.write("shell.sql", "\\shell touch ran");
        assert!(
            rivals.ours("-n -f shell.sql").expect_code(1).stderr.contains("shell.sql:1: this line would run")
        );
        assert!(!rivals.sandbox.path("ran").exists());
    });
}

#[test]
fn the_logs_have_pgbenchs_fields() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        rivals
            .sandbox
            .write("lose.sql", "\\if random(0, 1)\nDO $$ BEGIN RAISE deadlock_detected; END $$;\n\\endif");
        let lines = |prefix: &str| {
            let files = std::fs::read_dir(rivals.sandbox.path("")).unwrap().flatten();
            let files = files.filter(|file| file.file_name().to_string_lossy().starts_with(prefix));
            let text = String::from_iter(files.map(|file| std::fs::read_to_string(file.path()).unwrap()));
            Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split(' ').map(str::to_owned))))
        };
        let flags = "-n -f lose.sql -c 2 -j 2 -t 40 -R 5000 --max-tries 2 --random-seed 1 --failures-detailed -l --sampling-rate 0.5";
        rivals.pgbench(&format!("{flags} --log-prefix theirs")).expect_code(0);
        rivals.ours(&format!("{flags} --log-prefix ours")).expect_code(0);
        let untimed = |prefix| {
            let fields = |line: &Vec<String>| {
                format!(
                    "{:?} {} {} {:?}",
                    &line[..2],
                    line[2].trim_matches(char::is_numeric),
                    line[3],
                    &line[7..]
                )
            };
            std::collections::BTreeSet::from_iter(lines(prefix).iter().map(fields))
        };
        assert!(untimed("ours").len() > 20);
        assert_eq!(untimed("ours"), untimed("theirs"));

        rivals
            .ours("-n -f lose.sql -T 2 -l --aggregate-interval 1 --log-prefix sums --failures-detailed")
            .expect_code(0);
        assert!(lines("sums").len() >= 2 && lines("sums").iter().all(|line| line.len() == 15));
        assert!(lines("sums")[1][1] != "0" && lines("sums")[1][14] != "0");
    });
}

#[test]
fn an_abort_ends_one_client_and_every_attempt_is_accounted_for() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        rivals.column("CREATE SEQUENCE attempts");
        rivals.sandbox.write(
            "mixed.sql",
            "\\if :client_id = 3\nSELECT pg_terminate_backend(pg_backend_pid());\n\\endif\nBEGIN;\n\
             DO $$ BEGIN IF nextval('attempts') % 3 > 0 THEN RAISE serialization_failure; END IF; END $$;\nCOMMIT;",
        );
        let done = rivals.ours("--json -n -f mixed.sql -c 4 -j 2 -T 0.5 --max-tries 2").expect_code(2);
        assert!(
            done.stderr.contains("client 3 aborted: mixed.sql:2: FATAL: terminating connection"),
            "{}",
            done.stderr
        );
        let total = &done.json()["total"];
        let [succeeded, failed, retries] =
            ["succeeded", "failed", "retries"].map(|field| number(&total[field]));
        assert!(succeeded > 0.0 && failed > 0.0);
        assert_eq!(
            (succeeded + failed + retries).to_string(),
            rivals.column("SELECT last_value FROM attempts")[0]
        );
        assert_eq!(rivals.ours("-n -f mixed.sql -c 4 -T 600 --exit-on-abort").expect_code(2).stdout, "");
    });
}

#[test]
fn a_stall_at_a_fixed_rate_is_billed_to_all_that_waited_behind_it() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        rivals.column("CREATE TABLE t (); CREATE SEQUENCE done");
        rivals.sandbox.write("read.sql", "SELECT nextval('done'), count(*) FROM t");
        let run =
            rivals.our_command("--json -n -f read.sql -R 100 -T 10").stdout(Stdio::piped()).spawn().unwrap();
        wait_until("it is under way", || {
            rivals.column("SELECT (last_value > 100)::text FROM done") == ["true"]
        });
        rivals.column("BEGIN; LOCK t; SELECT pg_sleep(2); COMMIT");

        let report = Done::from(run.wait_with_output().unwrap()).expect_code(0).json();
        // From each one's real start, a single operation in a thousand would be slow.
        assert!((1500.0..4000.0).contains(&number(&report["latency_ms"]["p99"])), "{report}");
        assert!((850.0..1150.0).contains(&number(&report["total"]["succeeded"])), "{report}");
    });
}

#[test]
fn a_latency_limit_skips_what_is_already_late() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        rivals.sandbox.write("slow.sql", "SELECT pg_sleep(0.1)");
        let report = rivals.ours("--json -n -f slow.sql -R 1000 -L 50 -t 300").expect_code(0).json();
        let [succeeded, skipped] = ["succeeded", "skipped"].map(|field| number(&report["total"][field]));
        assert!(
            succeeded + skipped == 300.0 && skipped > 250.0 && number(&report["late"]) == succeeded,
            "{report}"
        );
        assert!(rivals.ours("-n -f slow.sql -R 1000 -T 1").expect_code(0).stderr.contains("not sustained"));
    });
}

#[test]
fn the_open_file_limit_is_raised_or_the_clients_are_refused() {
    with_config(Config::for_clients(300), |server| {
        let sandbox = Sandbox::without_builds();
        sandbox.write("count.sql", "SELECT count(*) FROM pg_class");
        let run = |limit: &str| {
            let mut shell = std::process::Command::new("sh");
            shell.args([
                "-c",
                &format!("ulimit {limit} 100; exec \"$0\" bench -n -f count.sql -c 300 -t 5"),
                env!("CARGO_BIN_EXE_pgversus"),
            ]);
            Done::from(shell.envs(server.load_environment()).current_dir(sandbox.path("")).output().unwrap())
        };
        assert!(run("-Sn").expect_code(0).stdout.contains("1500/1500"));
        assert!(run("-n").expect_code(1).stderr.contains("the limit is 100"));
    });
}
