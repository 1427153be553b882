//! Timed jobs, and where their data lies.

use crate::fixture::wait_until;
use crate::sandbox::{BRIEFLY, Sandbox, finding, number, require};
use std::fs;
use std::path::Path;

#[test]
fn a_slower_job_is_found_and_what_comes_before_it_is_not_timed() {
    let sandbox = Sandbox::new();
    sandbox.write("nap.sql", "SELECT pg_sleep(current_setting('test.sleep')::float)");
    sandbox.write("before.sql", "SELECT pg_sleep(0.2 - current_setting('test.sleep')::float)");
    let report = sandbox.compare(
        "'18 test.sleep=0.03' '18 test.sleep=0.18' --job nap.sql --job-command 'psql -f nap.sql' --before-each before.sql --rounds 6",
    );
    for result in report["results"].as_array().unwrap() {
        assert!(result["verdict"] == "slower" && number(&result["high"]) < 0.8, "{result}");
        assert!((2.0..1.0 / 0.18).contains(&number(&result["rate"])), "{result}");
    }
}

#[test]
fn a_command_gets_each_sides_programs_and_server() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "note.sh",
        "echo $(psql -V | cut -d' ' -f3) $(psql -Atc 'SHOW server_version') $PGDATABASE >> seen",
    );
    let mut command = sandbox.command("compare 10 18 --job-command 'sh note.sh' --fresh --rounds 1 --tcp");
    assert!(command.env("PGHOST", "/nowhere").env("PGSERVICE", "none").output().unwrap().status.success());

    let seen = fs::read_to_string(sandbox.path("seen")).unwrap();
    let seen =
        std::collections::BTreeSet::from_iter(seen.lines().map(|line| Vec::from_iter(line.split(' '))));
    assert!(
        seen.len() == 2 && seen.iter().all(|words| words[0] == words[1] && words[2] == "pgversus"),
        "{seen:?}"
    );
    sandbox.refuses("18 --job-command 'vacuumdb -t none'", &["`vacuumdb -t none` failed", "does not exist"]);
    sandbox.write("bad.sql", "SELECT * FROM none;\nSELECT 1;");
    sandbox.refuses("18 --job-command 'psql -f bad.sql >/dev/null 2>&1'", &["failed (exit status: 3)"]);
    sandbox.refuses("18 --job-command 'psql -Xf bad.sql'", &["met an error", "does not exist"]);
    sandbox.refuses("18 --job-command 'psql password=x'", &["holds a password"]);
}

#[test]
fn a_job_that_cannot_run_twice_needs_fresh_data_or_to_be_undone() {
    let sandbox = Sandbox::new();
    sandbox.write("make.sql", "CREATE TABLE t ()");
    sandbox.write("undo.sql", "DROP TABLE IF EXISTS t");
    sandbox.refuses("18 --job make.sql", &["make.sql:1", "already exists", "--fresh"]);
    assert_eq!(sandbox.compare("18 --job make.sql --fresh --rounds 3")["results"][0]["runs_per_round"], 1);
    let undone = sandbox.compare("18 --job make.sql --before-each undo.sql --rounds 2");
    assert!(number(&undone["results"][0]["runs_per_round"]) > 1.0);
    sandbox.refuses("18 --job make.sql -T 5", &["-T is for scripts"]);
}

#[test]
fn fresh_restores_what_changed_without_a_transaction() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "freeze.sql",
        require("SELECT age(relfrozenxid) > 0 FROM pg_class WHERE relname = 't'") + "VACUUM FREEZE t",
    );
    sandbox.write("setup.sql", "CREATE TABLE t AS SELECT 1; CREATE TABLE later ()");
    sandbox.compare("18 --setup setup.sql --job freeze.sql --fresh --rounds 3");
}

#[test]
fn later_runs_with_nothing_left_to_do_are_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE t AS SELECT 1 AS n");
    sandbox.write("work.sql", "DELETE FROM t WHERE pg_sleep(0.05) IS NOT NULL");
    let line = "18 --setup setup.sql --job work.sql --rounds 3";
    assert!(finding(&sandbox.compare(line), "not-steady").unwrap().contains("--fresh restores"));
    assert_eq!(finding(&sandbox.compare(&format!("{line} --fresh")), "not-steady"), None);
}

#[test]
fn a_command_that_times_out_alone_is_slower_and_leaves_no_process() {
    let sandbox = Sandbox::new();
    sandbox.write("nap.sh", "sleep $(psql -Atc 'SHOW test.sleep') & echo $! >> pids; wait");
    let report =
        sandbox.compare("'18 test.sleep=0' '18 test.sleep=999' --job-command 'sh nap.sh' --timeout 2s");
    assert!(
        report["results"][0]["verdict"] == "slower"
            && report["results"][0]["timed_out"] == "18 test.sleep=999"
    );
    let is_asleep =
        |pid: &str| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.ends_with(b"999\0"));
    wait_until("the sleeps are gone", || {
        !fs::read_to_string(sandbox.path("pids")).unwrap().lines().any(is_asleep)
    });
}

#[test]
fn a_cold_job_reads_from_the_disk_unless_its_data_is_in_memory() {
    // The sandbox itself may be on a tmpfs.
    let (sandbox, disk) = (Sandbox::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    let bytes_read = "substring(pg_read_file('/proc/self/io', 0, 999) FROM '\\nread_bytes: (\\d+)')";
    sandbox.write("scan.sql", format!("SELECT sum(abalance) FROM pgbench_accounts; SELECT {bytes_read} AS n \\gset\n\\shell echo :n > read"));
    let run = |folder: &Path, flags: &str| {
        let report = sandbox.compare(&format!(
            "'16 --data-dir={}' --job scan.sql --allow-shell --rounds 2 {flags}",
            folder.display()
        ));
        let read: u64 = fs::read_to_string(sandbox.path("read")).unwrap().trim().parse().unwrap();
        (read > 5_000_000, finding(&report, "not-cold").is_some())
    };
    assert_eq!(run(disk.path(), "-s 1 --cold"), (true, false));
    assert_eq!(run(disk.path(), "-s 1"), (false, false));
    assert_eq!(run(memory.path(), "-s 1 --cold"), (false, true));
}

fn entries(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn data_goes_into_the_users_folders_and_only_ours_are_deleted() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("just a disk")).unwrap();
    sandbox.write("just a disk/precious", "");
    sandbox.write(
        "setup.sql",
        "CREATE TABLE t AS SELECT generate_series(1, 100000) AS n; CREATE TABLE starts (at timestamptz)",
    );
    let checks = [
        "current_setting('data_directory') LIKE '%/new/pgversus-%'",
        "SELECT pg_tablespace_location(oid) LIKE '% a disk/pgversus-%' AND spcoptions = '{random_page_cost=2}' \
         FROM pg_tablespace WHERE spcname = 'pgversus'",
        "pg_relation_filepath('t') LIKE 'pg_tblspc/%'",
        // Each round has its own copy of the tablespace.
        "NOT EXISTS (SELECT FROM starts WHERE at <> pg_postmaster_start_time())",
    ];
    sandbox.write(
        "check.sql",
        checks.map(require).concat() + "INSERT INTO starts VALUES (pg_postmaster_start_time())",
    );
    let storage = r#"--data-dir=new --tablespace=\"just a disk,random_page_cost=2\""#;
    let report = sandbox.compare(&format!(
        "\"10 {storage}\" \"18 {storage}\" --setup setup.sql -f check.sql -T 0.1 --rounds 2"
    ));

    let metrics = &report["results"][0]["metrics"];
    assert!(number(&metrics["database_bytes"]["side"]) > 3e6 && number(&metrics["disk_bytes"]["side"]) > 1e5);
    assert_eq!(entries(&sandbox.path("just a disk")), ["precious"]);
    assert!(!sandbox.path("new").exists());
    sandbox.refuses("'18 --tablespace=new,compression=true'", &["cannot make the tablespace", "compression"]);
    sandbox.refuses("'18 --data-dir=no/such'", &["is the disk mounted?"]);
    sandbox.write("PG_VERSION", "18");
    sandbox.refuses(&format!("'18 --data-dir=inner' {BRIEFLY}"), &["a server's own data directory"]);
}

#[test]
fn what_a_killed_run_left_in_the_users_folder_is_cleared_by_the_next() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("disk/pgversus-of-someone-else")).unwrap();
    let mut run = sandbox.start("compare '18 --data-dir=disk' --job-command 'touch began; exec sleep 99'");
    wait_until("the job begins", || sandbox.path("began").exists());
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(entries(&sandbox.path("disk")).len(), 2);

    wait_until("it is cleared", || sandbox.run("list").code == Some(0) && sandbox.scratch_folders() == 0);
    assert_eq!(entries(&sandbox.path("disk")), ["pgversus-of-someone-else"]);
}

#[test]
fn a_command_is_charged_its_cpu_and_leaves_nothing_for_the_next_run() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.sh",
        "test -s pid && kill -0 $(cat pid) && exit 1
         rm -f pid; (setsid sh -c 'echo $$ > pid; exec sleep 60' &)
         until test -s pid; do :; done
         until test $(cut -d' ' -f14 /proc/$$/stat) -ge 5; do i=0; while test $((i += 1)) -lt 9999; do :; done; done",
    );
    let report = sandbox.compare("18 --job-command 'sh job.sh' --rounds 1");
    // It works until the kernel has counted five ticks.
    assert!(number(&report["results"][0]["metrics"]["client_cpu_us_per_op"]["side"]) >= 40_000.0, "{report}");
}
