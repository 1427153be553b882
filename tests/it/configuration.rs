//! Configuration files as people paste them.

use crate::sandbox::{BRIEFLY, Sandbox, finding, require};

const PASTED: &str = "\
data_directory = '/var/lib/postgresql/18/main'\t# as on the live server
port = 5432
log_destination = 'syslog'
archive_mode = on
archive_command = 'touch archived'
primary_conninfo = 'host=db1 password=hunter2'
#primary_conninfo = 'host=db0 password=hunter2'
pgrst.jwt_secret = 'hunter2'
ai.openai_api_key = 'hunter2'
Work_Mem 3MB
include_dir 'conf.d'
log_line_prefix = '%m # it''s '
shared_buffers = 1%
temp_tablespaces = fast
";

fn shows(name: &str, value: &str) -> String {
    require(&format!("current_setting('{name}') = $${value}$$"))
}

#[test]
fn a_pasted_file_takes_effect_but_for_the_lines_that_reach_outside() {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("etc/conf.d")).unwrap();
    sandbox.write(
        "etc/live.conf",
        [b"\xef\xbb\xbf# caf\xe9\r\n", PASTED.replace('\n', "\r\n").as_bytes()].concat(),
    );
    sandbox.write("etc/conf.d/more.conf", "work_mem = 5MB\nrandom_page_cost = 1.5\nseq_page_cost = 3");
    sandbox.write("common.conf", "work_mem = 1MB\ncpu_tuple_cost = 2\ncpu_operator_cost = 2");
    let in_effect = [
        ("work_mem", "5MB"),
        ("random_page_cost", "2"),
        ("seq_page_cost", "3"),
        ("cpu_tuple_cost", "2"),
        ("cpu_operator_cost", "4"),
        ("log_line_prefix", "%m # it's "),
        ("log_destination", "stderr"),
        ("archive_mode", "off"),
        ("primary_conninfo", ""),
    ];
    sandbox.write("check.sql", in_effect.map(|(name, value)| shows(name, value)).concat());
    let line = format!(
        "'18 seq_page_cost=9 etc/live.conf random_page_cost=2' --conf common.conf --set cpu_operator_cost=4 \
         -f check.sql {BRIEFLY} --html r.html --markdown r.md"
    );
    let report = sandbox.compare(&line);

    let megabytes = report["machine"]["memory_bytes"].as_u64().unwrap() / 100;
    let buffers = report["sides"][0]["settings"]["shared_buffers"].as_str().unwrap();
    assert!([format!("{}MB", megabytes >> 20), format!("{}kB", megabytes >> 10)].contains(&buffers.into()));
    let findings = report["findings"].to_string();
    for expected in [
        "data_directory (etc/live.conf:2) was left out",
        "archive_command (etc/live.conf:6) and archive_mode (etc/live.conf:5) were left out",
        "log_destination (etc/live.conf:4)",
        "pgrst.jwt_secret",
        "temp_tablespaces (etc/live.conf:15) had no effect: there is no tablespace fast",
    ] {
        assert!(findings.contains(expected), "{expected}: {findings}");
    }
    let text = sandbox.run("report").stdout;
    assert!(
        text.contains("no tablespace fast") && text.contains("no bearing") && !text.contains("archive_mode"),
        "{text}"
    );
    assert!(sandbox.run("report --text").stdout.contains("archive_mode"));
    let printed = sandbox.run(&format!("compare {line} --print-experiment")).expect_code(0).stdout;
    let written =
        ["r.html", "r.md", "home/results.sqlite"].map(|name| std::fs::read(sandbox.path(name)).unwrap());
    for text in written.iter().map(|bytes| String::from_utf8_lossy(bytes)).chain([printed.into()]) {
        assert!(text.contains("primary_conninfo") && !text.contains("hunter2"));
    }
}

#[test]
fn what_a_side_cannot_honour_is_refused_with_its_line_before_loading() {
    let sandbox = Sandbox::new();
    for (version, lines, expected) in [
        ("10", "wal_compression = lz4", &["x.conf:2: cannot honour wal_compression=lz4", "liblz4-dev"][..]),
        ("18", "lc_messages = 'xx_YY.UTF-8'", &["x.conf:2: cannot honour lc_messages", "locale -a"]),
        (
            "18",
            "shared_preload_libraries = 'auto_explain, none'",
            &["x.conf:2: cannot honour shared_preload"],
        ),
        (
            "18",
            "shared_preload_libraries = nil\nsession_preload_libraries = none",
            &["x.conf:2: cannot honour"],
        ),
        (
            "10",
            "jit = off\nwrok_mem = 1MB",
            &["x.conf:2: PostgreSQL 10", "x.conf:3: ", "did you mean work_mem?"],
        ),
        ("18", "max_connections = 1", &["x.conf:2: "]),
    ] {
        sandbox.write("x.conf", format!("work_mem = 2MB\n{lines}"));
        let done = sandbox.run(&format!("compare '{version} x.conf'")).expect_code(2);
        assert!(expected.iter().all(|words| done.stderr.contains(words)), "{lines}: {}", done.stderr);
        assert!(!done.stderr.contains("Loading") && !done.stderr.contains("x.conf:1"), "{}", done.stderr);
    }
    if std::fs::read_to_string("/proc/sys/vm/nr_hugepages").is_ok_and(|pages| pages.trim() == "0") {
        sandbox.write("x.conf", "shared_buffers = 1GB\nhuge_pages = on");
        sandbox.refuses(
            "'16 x.conf'",
            &["x.conf: x.conf:2: cannot honour huge_pages=on\nthe server", "nr_hugepages"],
        );
    }
    sandbox.refuses("18 --sweep work_mem=1MB,lots", &["cannot honour work_mem=lots"]);
}

#[test]
fn all_refusals_come_at_once_and_a_dry_run_finds_them() {
    let sandbox = Sandbox::new();
    let lines =
        "wrok_mem = 1MB\nwork_mem = lots\nshared_preload_libraries = none\nmax_connections = 1\njit = off";
    sandbox.write("x.conf", lines);
    for flag in ["", "--dry-run"] {
        let done = sandbox.run(&format!("compare '18 x.conf' '17 seq_page_cost=x' {flag}")).expect_code(2);
        let expected = ["x.conf:1", "x.conf:2", "x.conf:3", "x.conf:4", "cannot honour seq_page_cost=x"];
        assert!(
            expected.iter().all(|it| done.stderr.contains(it)) && !done.stderr.contains("x.conf:5"),
            "{}",
            done.stderr
        );
    }
}

#[test]
fn one_file_serves_several_versions_if_unknown_settings_are_skipped() {
    let sandbox = Sandbox::new();
    let unknown_everywhere = String::from_iter((0..9).map(|number| format!("vendor_{number} = on\n")));
    sandbox.write("x.conf", format!("work_mem = 2MB\nhash_mem_multiplier = 3\n{unknown_everywhere}"));
    let on_18 = require(
        "current_setting('hash_mem_multiplier', true) IS NOT DISTINCT FROM (SELECT '3' WHERE version() ~ ' 18')",
    );
    sandbox.write("check.sql", shows("work_mem", "2MB") + &on_18);
    let report =
        sandbox.compare(&format!("10 18 --conf x.conf --skip-unknown-settings -f check.sql {BRIEFLY}"));

    let message = finding(&report, "setting-ignored").unwrap();
    assert!(message.starts_with("hash_mem_multiplier (x.conf:2), vendor_0 (x.conf:3)"), "{message}");
    assert!(message.contains("vendor_8 (x.conf:11) were left out: unknown to PostgreSQL 10"), "{message}");
    assert!(report["sides"][0]["settings"]["hash_mem_multiplier"].is_null());
}

#[test]
fn a_start_at_which_a_chosen_setting_is_not_in_effect_is_invalid() {
    let sandbox = Sandbox::new();
    sandbox.write("alter.sql", "ALTER SYSTEM SET work_mem = '9MB'");
    sandbox.write("one.sql", "SELECT 1");
    let line = "compare '18 work_mem=2MB' --job one.sql --before-each alter.sql --cold --rounds 1";
    let done = sandbox.run(line).expect_code(4);
    assert!(done.stdout.contains("after this start work_mem is 9MB, and it was 2MB"), "{}", done.stdout);
    sandbox.write("alter.sql", "ALTER DATABASE pgversus SET work_mem = '9MB'");
    assert!(
        sandbox
            .run(&line.replace("--cold", ""))
            .expect_code(4)
            .stdout
            .contains("after --before-each work_mem is 9MB")
    );
    sandbox.write("alter.sql", "-- more memory\nSET work_mem = '9MB';");
    assert!(sandbox.run(line).expect_code(2).stderr.contains("only SET statements"));
}

#[test]
fn a_value_that_the_server_or_a_stronger_choice_replaces_is_reported() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", "SELECT 1");
    let replaced = "transaction_isolation=serializable wal_buffers=8kB autoexplain.log_analyze=on work_mem=1MB seq_page_cost=2";
    let kept = "shared_buffers=20001kB log_file_mode=0600 checkpoint_timeout=1h fsync=yes datestyle=iso random_page_cost=1.1 \
                autovacuum_work_mem=-1 max_wal_size=2048 statement_timeout=5min client_encoding=utf8 vacuum_cost_delay=1500us";
    let line =
        format!("'18 {replaced} {kept}' --set seq_page_cost=3 --sweep work_mem=2MB -f one.sql {BRIEFLY}");
    let report = sandbox.compare(&line);

    let findings =
        report["findings"].as_array().unwrap().iter().filter(|found| found["code"] == "setting-ignored");
    let expected = [
        "autoexplain.log_analyze had no effect: there is no module autoexplain; auto_explain may be meant.",
        "seq_page_cost was left out: every side has a value of its own.",
        "transaction_isolation had no effect: the server uses read committed in place of serializable.",
        "wal_buffers had no effect: the server uses 32kB in place of 8kB.",
        "work_mem was left out: the sweep's values replace the side's own.",
    ];
    assert_eq!(Vec::from_iter(findings.map(|found| &found["message"])), expected);
}
