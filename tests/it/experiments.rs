//! Experiment files, sweeps, sequences and recipes.

use crate::fixture::with_landlord;
use crate::sandbox::{BRIEFLY, Sandbox, number, require};
use serde_json::{Value, json};

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

#[test]
fn a_printed_experiment_runs_elsewhere_without_its_files() {
    let (here, elsewhere) = (Sandbox::new(), Sandbox::new());
    here.write("schema.sql", "CREATE TABLE t AS SELECT 7 AS n");
    here.write("side.conf", "work_mem = 3MB");
    here.write("q.sql", require("(SELECT n FROM t) = :seven AND current_setting('work_mem') <> '4MB'"));
    let line = format!(
        "compare '18 side.conf' '18 --name=b --protocol=extended --initdb=\"-k -E UTF8\"' --set work_mem=2MB \
         --setup schema.sql -f q.sql -D seven=7 -c 1,2 --margin 5% --tcp --max-tries 3 --seed 9 {BRIEFLY}"
    );
    let printed = here.run(&format!("{line} --print-experiment")).expect_code(0).stdout;
    assert_eq!(here.scratch_folders(), 0);
    elsewhere.write("x.toml", &printed);

    assert_eq!(elsewhere.run("run x.toml --print-experiment").expect_code(0).stdout, printed);
    let report = elsewhere.run("run x.toml --json").expect_code(0).json();
    assert_eq!((&report["seed"], &report["margin"]), (&json!(9), &json!(0.05)));
    assert_eq!(each(&report["sides"], "name"), ["18 side.conf", "b"]);
    assert_eq!(each(&report["results"], "params"), [&json!({"clients": 1}), &json!({"clients": 2})]);
}

#[test]
fn a_file_finds_its_neighbours_and_cannot_give_itself_leave() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("study")).unwrap();
    sandbox.write("study/q.sql", "SELECT 1");
    sandbox.write(
        "study/x.toml",
        "sides = 18\n[[workloads]]\nfile = 'q.sql'\n[[workloads]]\njob-command = 'touch ran'",
    );

    let refused = sandbox.run("run study/x.toml").expect_code(2);
    assert!(refused.stderr.contains("study/x.toml:5: this line would run a program"), "{}", refused.stderr);
    let plan =
        sandbox.run("run study/x.toml 16 17 -c 3 --allow-shell --dry-run --json").expect_code(0).json();
    assert_eq!(each(&plan["sides"], "build"), ["16", "17"]);
    assert_eq!(each(&plan["cases"], "params"), [&json!({"clients": 3}), &json!({})]);
    assert!(!sandbox.path("ran").exists());
    assert!(
        sandbox.run("run analyse-prefetch").expect_code(2).stderr.contains("did you mean analyze-prefetch?")
    );
}

#[test]
fn flags_replace_a_files_values_wherever_it_has_them() {
    let sandbox = Sandbox::without_builds();
    sandbox.write("x.toml", "sides = 18\nsweep = { clients = [1, 2], a.b = 1 }\nworkloads = [{ builtin = 'select', sweep.jit = 'on' }]");
    let params = |flags: &str| {
        let plan = sandbox.run(&format!("run x.toml --dry-run --json {flags}")).expect_code(0).json();
        Value::from_iter(each(&plan["cases"], "params").into_iter().cloned())
    };
    assert_eq!(params("-c 4"), json!([{"clients": 4, "a.b": 1, "jit": "on"}]));
    assert_eq!(
        params("--sweep clients=3 --sweep \"JIT='x, y'\" --sweep jit=z"),
        json!([{"clients": 3, "a.b": 1, "jit": "x, y"}, {"clients": 3, "a.b": 1, "jit": "z"}])
    );
    assert!(
        sandbox.run("run x.toml --markdown ./x.toml").expect_code(2).stderr.contains("one of your inputs")
    );
}

#[test]
fn namesakes_travel_apart_and_passwords_do_not_travel() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("study")).unwrap();
    sandbox.write("study/s.sql", "CREATE TABLE common ()");
    sandbox.write("s.sql", "CREATE TABLE own ()");
    sandbox.write("study/q.sql", require("length('password=hunter2' || ':db_password') = 23"));
    sandbox.write(
        "study/x.toml",
        "setup = ['s.sql', 'e.sql']\nworkloads = [{ file = 'q.sql' }]\nvariables.db_password = 'hunter3'\n\
         files.'e.sql' = 'CREATE TABLE users (password_hash text)'",
    );
    sandbox.run(&format!("run study/x.toml '18 --setup=s.sql' {BRIEFLY} --markdown r.md")).expect_code(0);

    let [report, store] = ["r.md", "home/results.sqlite"]
        .map(|name| String::from_utf8_lossy(&std::fs::read(sandbox.path(name)).unwrap()).into_owned());
    let expected = ["TABLE common", "TABLE own", "TABLE users", "stands where a password was"];
    assert!(expected.iter().all(|text| report.contains(text)), "{report}");
    assert!(!report.contains("hunter") && !store.contains("hunter"));
}

#[test]
fn each_point_of_a_sweep_has_its_scale_setting_and_time() {
    let sandbox = Sandbox::new();
    sandbox.write("see.sql", "SELECT count(*) AS seen, current_setting('app.n') AS n FROM pgbench_branches \\gset\n\\shell echo :scale :seen :n >> seen");
    let report = sandbox.compare(
        "'18 app.n=own' -f see.sql --allow-shell -s 1,2 --sweep app.n=5,x -c 1,2 -T 0.1,0.3 --rounds 1 --csv r.csv",
    );

    let seen = std::fs::read_to_string(sandbox.path("seen")).unwrap();
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(seen.lines())),
        ["1 1 5", "1 1 x", "2 2 5", "2 2 x"]
    );
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), 8);
    assert_eq!(results[1]["params"], json!({"clients": 2, "scale": 1, "app.n": 5}));
    assert_eq!(results[6]["params"], json!({"clients": 1, "scale": 2, "app.n": "x"}));
    let size = |index: usize| number(&results[index]["metrics"]["database_bytes"]["side"]);
    assert!(size(7) - size(0) > 14e6);
    let mut rounds = csv::Reader::from_path(sandbox.path("r.csv")).unwrap();
    for row in rounds.deserialize::<std::collections::HashMap<String, String>>().map(Result::unwrap) {
        assert!(row["seconds"].parse::<f64>().unwrap() >= if row["clients"] == "2" { 0.2 } else { 0.05 });
    }
}

#[test]
fn a_sequence_passes_its_data_from_step_to_step_and_restores_it_for_each_round() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE t (n int)");
    sandbox.write("write.sql", format!("{}INSERT INTO t VALUES (1)", require("to_regclass('made') IS NULL")));
    sandbox.write("make.sql", "CREATE TABLE made AS SELECT count(*), clock_timestamp() AS at FROM t");
    // Slow for a second after the job, and then quick.
    sandbox.write(
        "read.sql",
        "SELECT 1 / count, pg_sleep(0.02 * (clock_timestamp() < at + '1s')::int) FROM made",
    );
    let line =
        "compare 18 10 --setup setup.sql -f write.sql --job make.sql -f read.sql --sequence -T 2 --rounds 2";
    let text = sandbox.run(line).expect_code(0).stdout;

    assert!(
        text.contains("right after make.sql")
            && text.contains("throughput over time")
            && text.contains("▁▁▁"),
        "{text}"
    );
    let report = sandbox.run("report --json").expect_code(0).json();
    assert_eq!(each(&report["results"], "workload"), ["write.sql", "make.sql", "read.sql"]);
    assert_eq!(each(&report["results"], "rounds"), [2; 3]);
    let rates =
        Vec::from_iter(report["results"][2]["timeline"]["rates"].as_array().unwrap().iter().map(number));
    assert!(rates.len() == 20 && rates[0] <= 50.0 && rates[10..].iter().sum::<f64>() > 2000.0, "{rates:?}");
}

#[test]
fn an_existing_server_takes_sweeps_and_jobs_and_is_left_as_it_was() {
    with_landlord(|landlord| {
        let (sandbox, before, uri) = (Sandbox::new(), landlord.belongings(), landlord.uri());
        sandbox.write(
            "index.sql",
            require("current_setting('work_mem') IN ('1MB', '2MB')")
                + "CREATE INDEX i ON pgbench_tellers (bid)",
        );
        sandbox.write("x.conf", "no_such_setting = 1");
        let line = format!(
            "{uri} -s 1 --job index.sql --sweep work_mem=1MB,2MB --conf x.conf --skip-unknown-settings --rounds 2"
        );
        let report = sandbox.compare(&format!("{line} --fresh --markdown r.md"));

        assert_eq!(
            each(&report["results"], "params"),
            [&json!({"work_mem": "1MB"}), &json!({"work_mem": "2MB"})]
        );
        assert!(!std::fs::read_to_string(sandbox.path("r.md")).unwrap().contains("hunter"));
        sandbox.write("harm.sql", "DROP TABLE public.orders");
        sandbox.write("x.conf", "\nshared_buffers = 1GB");
        sandbox.refuses(&format!("{uri} --job index.sql --before-each harm.sql"), &["harm.sql:1"]);
        sandbox.refuses(&format!("{uri} --job harm.sql"), &["harm.sql:1"]);
        sandbox.refuses(&format!("{uri} --job-command true"), &["existing server"]);
        sandbox.refuses(&format!("{uri} --job index.sql --cold"), &["never restarts"]);
        sandbox.refuses(&format!("'{uri} x.conf'"), &["x.conf:2: shared_buffers cannot be set"]);
        assert_eq!(landlord.belongings(), before);
    });
}

#[test]
fn the_recipes_full_sizes_have_the_published_parameters() {
    let sandbox = Sandbox::without_builds();
    let plan = |recipe: &str| {
        sandbox.run(&format!("run {recipe} --dry-run")).expect_code(0);
        sandbox.run(&format!("run {recipe} --size full --dry-run --json")).expect_code(0).json()
    };
    let (txid, snapshot) = (plan("txid-scalability"), plan("snapshot-scalability"));
    assert_eq!(txid["cases"][15]["params"], json!({"clients": 1536}));
    assert_eq!(each(&txid["cases"], "measured_seconds"), [5.0; 16]);
    assert_eq!(each(&snapshot["cases"], "threads")[..6], [52, 104, 104, 64, 64, 50]);
    assert_eq!(each(&snapshot["cases"], "measured_seconds")[3..5], [120.0, 360.0]);
    let analyze = plan("analyze-prefetch");
    assert_eq!(analyze["cases"][7]["params"], json!({"maintenance_io_concurrency": 500}));
    assert_eq!(analyze["sides"][1]["settings"]["default_statistics_target"], "1000");
    let tuning = plan("tuning-and-compression --folder .");
    assert_eq!(each(&tuning["sides"], "name"), ["tuned", "defaults", "prepared", "compressed"]);
    assert!(number(&tuning["disks"][0]["bytes"]) > 146e9);
    let text = sandbox.run("run tuning-and-compression --size full --dry-run").stdout;
    assert!(text.contains("20%, 40%, 60%, 80%, 99.9%") && text.contains("shared_buffers=25%"), "{text}");
    let inserts = plan("insert-benchmark");
    assert_eq!((each(&inserts["sides"], "name").len(), each(&inserts["cases"], "workload").len()), (14, 10));
    sandbox.run("run insert-benchmark --size io-bound --dry-run").expect_code(0);
    assert_eq!(each(&plan("jit-memory")["sides"], "build"), ["src:15.5", "src:15.6"]);
    assert_eq!(each(&plan("catalog-bloat")["cases"], "workload"), ["pivot.sql", "shop.sql", "logins"]);
    assert_eq!(sandbox.run("recipes --json").json()["recipes"].as_array().unwrap().len(), 7);
}

#[test]
fn the_schema_in_the_manual_is_the_programs() {
    let printed = Sandbox::without_builds().run("schema").expect_code(0).stdout;
    assert_eq!(
        printed,
        include_str!("../../docs/experiment.schema.json"),
        "pgversus schema > docs/experiment.schema.json"
    );
}

#[test]
fn a_step_that_needs_an_earlier_one_is_known_to_write_only_if_it_does() {
    let sandbox = Sandbox::new();
    sandbox.write("make.sql", "CREATE TABLE t (a int)");
    sandbox.write("read.sql", "SELECT count(*) FROM t");
    sandbox.write("write.sql", "INSERT INTO t VALUES (1)");
    sandbox.write(
        "steps.toml",
        "sides = [18]\nsequence = true\nworkloads = [{job = 'make.sql'}, {file = 'read.sql'}, {file = 'write.sql'}]",
    );
    let report = sandbox.run(&format!("run steps.toml --json {BRIEFLY}")).expect_code(0).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let warned =
        Vec::from_iter(findings.filter(|it| it["code"] == "short-horizon").map(|it| &it["workload"]));
    assert_eq!(warned, ["write.sql"], "{report}");
}
