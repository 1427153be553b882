//! A mistake gets one clear message and exit code 2, before anything is measured or stored.

use crate::sandbox::Sandbox;

#[track_caller]
fn assert_refused(sandbox: &Sandbox, line: &str, expected: &[&str]) {
    let done = sandbox.run(line).expect_code(2);
    for words in expected {
        assert!(done.stderr.contains(words), "`{line}` does not say `{words}`:\n{}", done.stderr);
    }
    assert_eq!(done.stderr.matches("error:").count(), 1, "{}", done.stderr);
    assert!(done.stdout.is_empty() && !done.stderr.contains("hunter2") && !done.stderr.contains("Measuring"));
    assert_eq!(sandbox.run("list --json").json()["runs"], serde_json::json!([]));
    assert_eq!(sandbox.scratch_folders(), 0);
}

#[test]
fn mistakes_in_flags_and_files_need_no_server() {
    let sandbox = Sandbox::without_builds();
    sandbox.write("typo.sql", "SELECT 1;\n\\set x randon(1, 2)\n");
    sandbox.write("latin.sql", b"SELECT 1;\nSELECT 'caf\xe9';");
    sandbox.write("shell.sql", "SELECT 1;\n\\shell true");
    sandbox.write("sets.sql", "-- tuning\nSET work_mem = 64; set jit = off;\n");
    sandbox.write("bang.sql", "\\! true");
    sandbox.write("dump", b"PGDMP\x01\x0e\0\x04");
    sandbox.write("huge.sql", "SELECT 1;".repeat(500_000));
    for (arguments, expected) in [
        ("17 18 -f missing.sql", &["missing.sql", "No such file"][..]),
        ("17 18 --setup missing.sql", &["missing.sql"]),
        ("17 18 -f typo.sql", &["typo.sql:2", "^", "random"]),
        ("17 18 -f latin.sql", &["latin.sql:2", "UTF-8"]),
        ("17 18 -f huge.sql", &["4 MiB"]),
        ("17 18 -f shell.sql", &["shell.sql:2", "--allow-shell"]),
        ("17 '18 --setup=bang.sql'", &["bang.sql:1", "--allow-shell"]),
        ("17 18 --setup sets.sql", &["only SET statements"]),
        ("17 18 --setup dump", &["dump:1", "pg_restore"]),
        ("17 18 -b tpcx", &["tpcb-like", "tpcc-like"]),
        ("17 18 -s 9000000", &["not enough disk space", "scale 9000000"]),
        ("17 18 work_mem=64MB", &["side 3", "same argument"]),
        ("17 .", &["not a PostgreSQL installation"]),
        ("17 18 -c 1,2,3 -j 1,2", &["pairs"]),
        ("17 18 -c 0", &["--client"]),
        ("17 18 --margin 2", &["2%"]),
        ("17 18 -T 5 --schedule sliced", &["--budget"]),
        ("17 18 -R 100 --schedule sliced", &["unsliced"]),
        ("17 18 -R 1 -T 1", &["fewer than 5"]),
        ("17 18 -R 0", &["--rate"]),
        ("17 18 --in-place", &["no side is one"]),
        ("17 18 --allow-writes", &["--in-place"]),
        ("17 18 --driver pgbench -T 0.5", &["whole seconds"]),
        ("17 postgres://me:hunter2/x@host/db", &["side 2", "%2F"]),
        ("17 'postgres://me:hunter2@host/db --initdb=-k'", &["--initdb is not for an existing server"]),
        ("17 18 -M postgres://me:hunter2@host/db", &["not a protocol"]),
        ("17 18 --cpus 1000", &["available here"]),
    ] {
        assert_refused(&sandbox, &format!("compare {arguments}"), expected);
    }
    assert_refused(&sandbox, "report 20010101-1", &["no run", "pgversus list"]);
    assert!(!sandbox.run("builds list").stdout.contains("17."));
}

#[test]
fn mistakes_that_only_a_server_can_see_show_its_reason() {
    let sandbox = Sandbox::new();
    sandbox.write("ok.sql", "SELECT 1");
    sandbox.write("broken.sql", "SELECT 1;\n\nSELECT * FROM nowhere;");
    sandbox.write("accounts.sql", "SELECT * FROM pgbench_accounts");
    sandbox.write("open.sql", "BEGIN;\nSELECT 1;");
    sandbox.write("archive.sql", "ALTER SYSTEM SET archive_command = 'true'");
    sandbox.write("role.sql", "DO $$ BEGIN CREATE ROLE postgres PASSWORD 'hunter2'; END $$");
    sandbox.write("alter.sql", "ALTER SYSTEM SET work_mem = '1MB'");
    for (arguments, expected) in [
        ("18 '18 wrok_mem=1MB'", &["on 18 wrok_mem=1MB", "did you mean work_mem?"][..]),
        ("'18 work_mem=lots'", &["invalid value for parameter \"work_mem\""]),
        ("10 --set jit=off", &["only to the sides that know it"]),
        ("'18 shared_preload_libraries=absent'", &["did not start", "absent"]),
        (
            "'18 shared_preload_libraries=auto_explain auto_explain.log_analyse=on'",
            &["did you mean auto_explain.log_analyze?"],
        ),
        ("'18 max_connections=20' -c 20", &["max_connections=20"]),
        ("'17 --initdb=--no-data-checksums'", &["initdb", "unrecognized option"]),
        ("18 -f ok.sql --setup broken.sql", &["broken.sql:3", "\"nowhere\" does not exist"]),
        ("18 -f ok.sql@9999 -f broken.sql@1", &["broken.sql:3", "\"nowhere\" does not exist"]),
        ("18 -f ok.sql --setup open.sql", &["open.sql ends inside a transaction"]),
        ("18 -f ok.sql --setup archive.sql", &["archive_command with ALTER SYSTEM"]),
        ("18 -f ok.sql --setup role.sql", &["role.sql:1", "already exists"]),
        ("18 -f accounts.sql", &["-s SCALE"]),
        ("18 -f open.sql", &["ends inside a transaction"]),
        ("'18 work_mem=9MB' -f ok.sql --setup alter.sql", &["work_mem=9MB would have no effect"]),
    ] {
        assert_refused(&sandbox, &format!("compare {arguments}"), expected);
    }
}

#[test]
fn a_store_from_a_newer_release_is_refused_unharmed() {
    let sandbox = Sandbox::without_builds();
    sandbox.run("list").expect_code(0);
    let path = sandbox.home().join("results.sqlite");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let before = std::fs::read(&path).unwrap();

    assert!(sandbox.run("list").expect_code(4).stderr.contains("a newer pgversus"));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn a_missing_folder_of_queries_and_a_read_only_store_get_their_path_and_a_cure() {
    use std::os::unix::{fs::PermissionsExt, process::CommandExt};
    let sandbox = Sandbox::without_builds();
    sandbox.refuses(
        "18 --queries gone",
        &[&sandbox.path("gone").display().to_string(), "hint: --queries takes"],
    );

    sandbox.run("list").expect_code(0);
    let store = sandbox.home().join("results.sqlite");
    for (path, mode) in [(&sandbox.path(""), 0o755), (&sandbox.home(), 0o777), (&store, 0o444)] {
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
    }
    // Root may write anything, and another user may not reach the binary where it is.
    std::fs::remove_dir_all(sandbox.home().join("scratch")).unwrap();
    std::fs::copy(env!("CARGO_BIN_EXE_pgversus"), sandbox.path("copy")).unwrap();
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", "./copy compare 18 18"])
        .current_dir(sandbox.path(""))
        .env("PGVERSUS_HOME", sandbox.home());
    if nix::unistd::geteuid().is_root() {
        command.uid(65534);
    }
    let done = crate::sandbox::Done::from(command.output().unwrap()).expect_code(2);
    assert!(
        done.stderr.contains("results.sqlite cannot be written") && done.stderr.contains("PGVERSUS_HOME"),
        "{}",
        done.stderr
    );
}

#[test]
fn the_forecast_follows_the_rounds_and_says_whom_the_budget_is_for() {
    let sandbox = Sandbox::without_builds();
    std::fs::create_dir(sandbox.path("q")).unwrap();
    (0..29).for_each(|number| sandbox.write(&format!("q/{number}.sql"), "SELECT 1"));
    let seconds = |flags: &str| {
        crate::sandbox::number(&sandbox.compare(&format!("17 18 --queries q --dry-run {flags}"))["seconds"])
    };
    assert!((1450.0..1460.0).contains(&seconds("--budget 50s")));
    assert!((15.0..60.0).contains(&seconds("--budget 50s --rounds 2")) && seconds("--rounds 200") > 1000.0);
    std::fs::create_dir(sandbox.path("empty")).unwrap();
    let done = sandbox.run("compare ./empty ./empty --queries q --budget 50s").expect_code(2);
    assert!(
        done.stderr.contains("about 24 min, since the budget of 50 s is for each of them"),
        "{}",
        done.stderr
    );
}
