//! Stores that releases wrote. Each stays in `tests/stores` for good, beside what its release made of it.

use crate::sandbox::{BRIEFLY, Sandbox, finding};
use crate::source::shell;
use serde_json::Value;
use std::path::Path;

/// Later releases may add fields. Returns the path of the first value that is no longer as it was.
fn difference(now: &Value, then: &Value) -> Option<String> {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then.iter().find_map(|(key, then)| match now.get(key) {
            Some(now) => Some(format!(".{key}{}", difference(now, then)?)),
            None => Some(format!(".{key} is gone")),
        }),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            (0..now.len()).find_map(|at| Some(format!("[{at}]{}", difference(&now[at], &then[at])?)))
        }
        _ => {
            let is_near = |(now, then): (f64, f64)| (now / then - 1.0).abs() < 1e-6;
            let holds = now == then || now.as_f64().zip(then.as_f64()).is_some_and(is_near);
            (!holds).then(|| format!(" was {then}, and is {now}"))
        }
    }
}

/// Where a few rounds lie far from the rest, an interval reaches further than the release's: the run, the field and its value.
const WIDENED: [(&str, &str, f64); 3] = [
    ("20261230-5", "/results/0/metrics/server_user_cpu_us_per_op/low", 0.28711218),
    ("20261230-6", "/results/1/low", 0.80248524),
    ("20261230-6", "/results/1/metrics/latency_mean_us/high", 1.24616722),
];

/// Puts the store into the sandbox, and returns what the release printed for `list` and for each `report`.
fn format_6(sandbox: &Sandbox) -> Value {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores");
    std::fs::copy(folder.join("format-6.sqlite"), sandbox.home().join("results.sqlite")).unwrap();
    serde_json::from_slice(&std::fs::read(folder.join("format-6.json")).unwrap()).unwrap()
}

#[test]
fn a_store_of_format_6_lists_and_reports_as_it_did() {
    let sandbox = Sandbox::without_builds();
    let release = format_6(&sandbox);
    assert_eq!(difference(&sandbox.run("list --json").expect_code(0).json(), &release["list"]), None);
    for then in release["reports"].as_array().unwrap() {
        let run = then["run"].as_str().unwrap();
        let mut now = sandbox.run(&format!("report {run} --json --html page.html --markdown page.md")).json();
        // Only their codes are kept, since later releases may word them otherwise, and may add some.
        let codes = then["findings"].as_array().unwrap().iter().flat_map(Value::as_str);
        now["findings"] = codes.filter(|code| finding(&now, code).is_some()).collect();
        let mut expected = then.clone();
        for (_, field, value) in WIDENED.into_iter().filter(|(own, ..)| *own == run) {
            *expected.pointer_mut(field).unwrap() = value.into();
        }
        assert_eq!(difference(&now, &expected), None, "{run}");
    }
}

#[test]
fn the_unfinished_runs_in_a_store_of_format_6_resume_and_keep_their_rounds() {
    let (sandbox, probe) = (Sandbox::new(), Sandbox::new());
    let release = format_6(&sandbox);

    // As if they had begun here. A ready-made build's checksum depends on where it is installed.
    probe.write("one.sql", "SELECT 1");
    let machine = probe.compare(&format!("18.6 -f one.sql {BRIEFLY}"))["machine"].to_string();
    let checksum = shell(&probe, "sha256sum < home/builds/18.6/bin/postgres");
    let store = rusqlite::Connection::open(sandbox.home().join("results.sqlite")).unwrap();
    let moved = "UPDATE runs SET header = json_replace(header, '$.machine', json(?1), '$.folder', ?2,
        '$.sides[0].build.sha256', ?3, '$.sides[1].build.sha256', ?3) WHERE NOT complete";
    store.execute(moved, [&machine, sandbox.path("").to_str().unwrap(), &checksum[..64]]).unwrap();
    std::fs::create_dir(sandbox.path("plain")).unwrap();
    ["plain/a.sql", "plain/b.sql"].iter().for_each(|query| sandbox.write(query, "SELECT 1\n"));
    let folder = "UPDATE runs SET header = replace(header, '/tmp/fixture/', ?) WHERE NOT complete";
    store.execute(folder, [sandbox.path("").to_str().unwrap()]).unwrap();
    drop(store);

    let unfinished = release["reports"].as_array().unwrap().iter().filter(|then| then["complete"] == false);
    // The rounds that were asked of built-in scripts, a sequence, queries, a soak and the Insert Benchmark.
    let wanted = [5, 3, 4, 3, 2];
    assert_eq!(unfinished.clone().count(), wanted.len());
    for (then, wanted) in unfinished.zip(wanted) {
        let run = then["run"].as_str().unwrap();
        let rows = || sandbox.run(&format!("report {run} --csv -")).expect_code(0).stdout;
        let before = rows();
        let now = sandbox.run(&format!("resume {run} --json")).expect_code(0).json();
        let (results, after) = (now["results"].as_array().unwrap(), rows());
        assert!(now["complete"] == true && results.iter().all(|result| result["rounds"] == wanted), "{now}");
        assert_eq!(results.len(), then["results"].as_array().unwrap().len());
        assert!(before.lines().count() > 1 && before.len() < after.len(), "{before}");
        assert!(before.lines().all(|old| after.lines().any(|row| row == old)), "{before}\n{after}");
    }
}
