//! Soaks: planted leaks, bloat and locks, and what must not pass for them.

use crate::debian;
use crate::fixture::{OWNED_DATABASE, ROLE, wait_until, with_landlord, with_server};
use crate::sandbox::{Done, Sandbox, finding, number};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pgversus::analysis::Analysis;
use pgversus::experiment::DATABASE;
use pgversus::host::home::Home;
use pgversus::report;
use pgversus::store::{Memory, Relation, Sample, SoakRecord, Stall, Store, Victim, Worst};
use serde_json::{Value, json};

const PREPARE: &str = "AS SELECT relname, oid FROM pg_class WHERE oid = $1 ORDER BY 1";

#[track_caller]
fn soak(sandbox: &Sandbox, line: &str) -> Value {
    sandbox.run(&format!("soak --json {line}")).expect_code(0).json()
}

/// What one more prepared statement costs a backend, by the kernel's count.
fn bytes_per_statement() -> f64 {
    let mut growth = 0.0;
    with_server(|server| {
        let mut session = server.administer(DATABASE).unwrap();
        let [before, after] = [0..1000, 1000..4000].map(|numbers| {
            numbers.for_each(|number| drop(session.query(&format!("PREPARE p{number} {PREPARE}")).unwrap()));
            procfs::process::Process::new(session.backend_pid()).unwrap().status().unwrap().rssanon.unwrap()
        });
        growth = (after - before) as f64 * 1024.0 / 3000.0;
    });
    growth
}

#[test]
fn prepared_statements_that_pile_up_are_a_leak_and_shared_buffers_that_fill_are_not() {
    let sandbox = Sandbox::new();
    let leak = format!("\\set n :n + 1\nPREPARE p:n {PREPARE};\n");
    sandbox.write("tidy.sql", format!("{leak}DEALLOCATE p:n;"));
    sandbox.write("leak.sql", leak);
    let report = soak(&sandbox, "18 -f leak.sql -f tidy.sql -b select-only -s 4 -D n=0 -T 5 -R 500");

    let [leak, tidy, reads] = [0, 1, 2].map(|case| &report["results"][case]["soak"]["memory"]);
    let leaks = report["findings"].as_array().unwrap().iter().filter(|it| it["code"] == "memory-grows");
    assert_eq!(Vec::from_iter(leaks.map(|it| &it["workload"])), ["leak.sql"], "{report}");
    assert_eq!([leak, tidy, reads].map(|memory| &memory["grows"]), [true, false, false]);
    let each = number(&report["results"][0]["metrics"]["memory_growth_bytes_per_op"]["side"]);
    assert!((0.8..1.2).contains(&(each / bytes_per_statement())), "{each}");
    assert!(number(&leak["bytes_per_op"]["low"]) > 0.0 && number(&leak["seconds_until_full"]) > 0.0);
    let message = finding(&report, "memory-grows").unwrap();
    assert!(message.contains("CachedPlanSource (") && message.contains("would run out"), "{message}");
    let shared = reads["shared_bytes"].as_array().unwrap();
    assert!(number(&shared[shared.len() - 1]) > number(&shared[0]) + 10e6, "{reads}");
    assert_eq!([finding(&report, "stalled"), finding(&report, "catalog-grows")], [None, None]);
}

#[test]
#[ignore = "slow"]
fn slow_a_leak_inside_one_endless_statement_is_stopped_at_the_limit() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "endless.sql",
        "DO $$ DECLARE kept text[]; BEGIN LOOP kept := kept || repeat('x', 200000); PERFORM pg_sleep(0.005); END LOOP; END $$",
    );
    let report = soak(&sandbox, "18 9.5 --job endless.sql --memory-limit 120MB --html r.html");
    for side in ["baseline_soak", "soak"] {
        let memory = &report["results"][0][side]["memory"];
        assert!(memory["reached_limit"] == true && memory["bytes_per_op"].is_null(), "{memory}");
        // The limit counts the server's other processes too, and the peak only the clients' backends.
        assert!((40e6..400e6).contains(&number(&memory["peak_bytes"])), "{memory}");
    }
    let text = sandbox.run("report").expect_code(0).stdout;
    assert!(text.contains("--memory-limit of 120.0 MB") && text.contains("Only from 14 on"), "{text}");
    assert!(text.contains("expanded array (") && sandbox.scratch_folders() == 0, "{text}");
}

#[test]
fn a_lock_on_a_catalog_is_a_stall_with_its_holder_and_temporary_tables_swell_the_catalogs() {
    let sandbox = Sandbox::new();
    let columns = Vec::from_iter((0..100).map(|number| format!("c{number} int"))).join(", ");
    sandbox.write(
        "churn.sql",
        format!(
            "\\set n :n + 1\n\\if :client_id = 1 AND :n = 20\nBEGIN;\nLOCK pg_attribute;\nSELECT pg_sleep(2);\nCOMMIT;\n\\endif\n\
             \\if :client_id = 0\nCREATE TEMP TABLE t ({columns});\nDROP TABLE t;\n\\else\n\\sleep 50 ms\n\\endif"
        ),
    );
    let report =
        soak(&sandbox, "'18 fsync=off autovacuum=off' -f churn.sql -D n=0 -c 2 -T 7 --markdown r.md");
    let stalls = report["results"][0]["soak"]["stalls"].as_array().unwrap();
    let stall = stalls.iter().find(|stall| !stall["lock"].is_null()).unwrap();
    assert!(number(&stall["seconds"]) > 1.2 && stall["held_up"][0] == "new-connections", "{stall}");
    assert_eq!(
        [&stall["lock"]["object"], &stall["lock"]["holder_client"]],
        [&json!("pg_attribute"), &json!(2)]
    );
    let message = finding(&report, "stalled").unwrap();
    assert!(
        message.contains("AccessExclusiveLock on pg_attribute") && message.contains("SELECT pg_sleep(2)"),
        "{message}"
    );
    let message = finding(&report, "catalog-grows").unwrap();
    assert!(message.contains("pg_attribute from") && message.contains("no vacuum had come by"), "{message}");
    assert!(
        std::fs::read_to_string(sandbox.path("r.md"))
            .unwrap()
            .contains("| AccessExclusiveLock on pg_attribute |")
    );
}

#[test]
fn a_locked_catalog_has_its_holder_even_when_all_caches_have_just_been_emptied() {
    let sandbox = Sandbox::new();
    // One commit that overflows the queue of invalidations makes every other backend forget what it knew.
    sandbox.write(
        "flood.sql",
        "\\set n :n + 1\n\\if :n = 10\n\
         DO $$ BEGIN FOR i IN 1..30 LOOP EXECUTE format('CREATE TEMP TABLE t%s (%s)', i,\
         (SELECT string_agg(format('c%s int', c), ',') FROM generate_series(1, 1000) c)); END LOOP; COMMIT;\n\
         LOCK pg_attribute; PERFORM pg_sleep(2); END $$;\n\\endif\n\\sleep 50 ms",
    );
    let report = soak(&sandbox, "18 -f flood.sql -D n=0 -T 7");
    let message = finding(&report, "stalled").unwrap();
    assert!(
        message.contains("AccessExclusiveLock on pg_attribute") && message.contains("(client 1)"),
        "{message}"
    );
}

#[test]
fn an_existing_server_is_soaked_only_on_request_and_ctrl_c_keeps_what_was_seen() {
    with_landlord(|landlord| {
        let (sandbox, before, uri) = (Sandbox::new(), landlord.belongings(), landlord.uri());
        sandbox.write("nap.sql", "SELECT pg_sleep(0.02)");
        landlord.column(&format!("GRANT pg_monitor TO \"{ROLE}\""));
        assert!(
            sandbox
                .run(&format!("soak {uri} -f nap.sql"))
                .expect_code(2)
                .stderr
                .contains("--memory-limit off")
        );

        let child = sandbox.start(&format!("soak {uri} -f nap.sql --memory-limit off --json"));
        wait_until("the soak is stored", || {
            sandbox.run("list").stdout.contains("nap.sql") && landlord.running("pg_sleep") > 0
        });
        std::thread::sleep(std::time::Duration::from_secs(1));
        let mut stranger = landlord.server.administer(OWNED_DATABASE).unwrap();
        stranger.query("BEGIN; LOCK pg_attribute; SELECT pg_sleep(2.5), 'password=hunter2'; COMMIT").unwrap();
        kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
        let done = Done::from(child.wait_with_output().unwrap());
        let (report, holder) =
            (done.json(), format!("held by process {} at `BEGIN; LOCK", stranger.backend_pid()));
        assert!(
            finding(&report, "stalled").unwrap().contains(&holder) && !done.stdout.contains("hunter"),
            "{report}"
        );
        assert!(report["complete"] == false && report["results"][0]["soak"]["memory"].is_null());
        assert!(done.stdout.contains("memory cannot be seen") && number(&report["results"][0]["rate"]) > 1.0);
        assert_eq!(landlord.belongings(), before);
    });
}

#[test]
fn what_does_not_suit_a_soak_is_refused_and_so_is_a_build_without_jit() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT 1");
    for (line, expected) in [
        ("soak 18 -C", "keeps its server and its connections"),
        ("soak 18 --job q.sql --fresh", "keeps its server and its connections"),
        ("soak 18 --job q.sql -c 2", "give the file with -f"),
        ("soak 18 --budget 1m", "-T sets its length"),
        ("soak 18 --memory-limit 4", "at least 30MB"),
        ("soak 18 -b insert-benchmark", "cannot be soaked"),
        ("run txid-scalability --memory-limit 1GB", "are for soaks"),
        ("run jit-memory 18", "this side has no JIT"),
    ] {
        let done = sandbox.run(line).expect_code(2);
        assert!(done.stderr.contains(expected), "{line}: {}", done.stderr);
    }
}

/// With readings as often as a real one takes them, and with something happening all the time.
fn simulated(hours: u64) -> SoakRecord {
    let mut record = SoakRecord::default();
    for tick in 0..hours * 36_000 {
        let (seconds, private) = (tick as f64 / 10.0, 30_000_000 + tick * 100 + tick % 300 * 30_000);
        let memory = Memory { private, peak: private, others: 9_000_000, shared: 250_000_000 };
        record.samples.push(seconds, Sample { operations: tick * 1000, memory: Some(memory) });
        record.probes.push(seconds, Worst(0.003 + (tick % 7) as f64 / 1000.0));
        if tick % 50 == 0 {
            record.checkpoints.push(seconds, tick / 3000);
            let relation = Relation {
                toast_bytes: 0,
                bytes: tick * 800,
                index_bytes: tick * 300,
                dead_rows: tick % 977,
                vacuums: tick / 600,
            };
            (0..20).for_each(|number| record.note_relation(seconds, &format!("pg_{number}"), true, relation));
            (0..5).for_each(|number| {
                record.note_relation(seconds, &format!("t{}", tick / 900 + number), false, relation)
            });
        }
        if tick % 200 == 0 {
            let end = seconds + 1.0 + (tick % 13) as f64;
            record.note_stall(Stall {
                start: seconds,
                end,
                held_up: [Victim::NewConnections].into(),
                blockage: None,
            });
        }
    }
    record
}

#[test]
fn a_day_takes_no_more_room_than_an_hour_and_its_page_stays_small() {
    let (hour, day) = (simulated(1), simulated(24));
    let size = |record: &SoakRecord| serde_json::to_string(record).unwrap().len();
    assert!(size(&day) < size(&hour) * 2 && size(&day) < 1_500_000, "{} and {}", size(&hour), size(&day));

    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT 1");
    soak(&sandbox, "18 18 -f q.sql -T 0.2");
    let mut run = Store::open(&Home::at(&sandbox.home())).unwrap().run("last").unwrap();
    run.cases[0].rounds[0].sides.iter_mut().for_each(|side| side.totals.soak = Some(day.clone()));
    let analysis = Analysis::of(&run).unwrap();
    let growth = analysis.cases[0].soaked(1).unwrap().growth().unwrap();
    assert!((0.099..0.101).contains(&growth.per_operation.unwrap().slope));
    let page = report::html::run(&analysis).unwrap();
    assert!(page.len() < 7_000_000 && page.contains("longest of 4320 stalls"), "{}", page.len());
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/simulated-day.html"), page).unwrap();
}

#[test]
#[ignore = "compiles PostgreSQL with LLVM, and needs Debian's postgresql-15, llvm-14-dev and clang-14"]
fn the_leak_in_jit_is_found_where_its_fix_is_disabled_and_not_where_it_works() {
    let sandbox = Sandbox::without_builds();
    let script = format!(
        "mkdir pg; cd pg; tar xf {} --strip-components=1
         sed -i 's/^#define LLVMJIT_LLVM_CONTEXT_REUSE_MAX .*/#define LLVMJIT_LLVM_CONTEXT_REUSE_MAX 1000000000/' src/backend/jit/llvm/llvmjit.c
         git init -qb main; git add -f .; git commit -qm leak",
        debian::source("postgresql-15").display()
    );
    crate::source::shell(&sandbox, &script);
    let leaking =
        "git:pg#main --name=leaking --configure='--with-llvm LLVM_CONFIG=llvm-config-14 CLANG=clang-14'";
    let report = sandbox
        .run(&format!("run jit-memory /usr/lib/postgresql/15 \"{leaking}\" --json"))
        .expect_code(0)
        .json();
    eprintln!("{}", sandbox.run("report").stdout);
    assert_eq!(
        ["baseline_soak", "soak"].map(|side| &report["results"][0][side]["memory"]["grows"]),
        [false, true]
    );
    assert!(finding(&report, "memory-grows").unwrap().contains("outside the memory contexts"));
}

#[test]
fn the_time_that_the_probes_take_to_connect_is_not_taken_from_the_soak() {
    let sandbox = Sandbox::new();
    // Once the clients are there, each further connection takes longer than the whole soak.
    sandbox.write(
        "setup.sql",
        "CREATE FUNCTION dawdle() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             PERFORM pg_sleep(1.5) WHERE (SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend') > 5;
         END $$;
         CREATE EVENT TRIGGER dawdle ON login EXECUTE FUNCTION dawdle()",
    );
    sandbox.write("nap.sql", "SELECT pg_sleep(0.05)");
    let report = soak(&sandbox, "18 --setup setup.sql -f nap.sql -c 4 -T 1 --stall-time 1m");
    // It would be 80 if the server only slept, and next to nothing if the clock had run meanwhile.
    assert!(number(&report["results"][0]["rate"]) > 20.0, "{report}");
}
