//! The page as text, Markdown, CSV, the list of runs and the help.

use crate::sandbox::Sandbox;
use pgversus::host::home::Home;
use pgversus::store::Store;
use std::fs;

pub const SCRIPT: &str = "<script>console.error(1)</script>";
const LINK: &str = "=<a href=x>|$a$ *b*</a>";

/// Writes r.html, r.md and r.csv.
pub fn compare_awkward_names(sandbox: &Sandbox) -> serde_json::Value {
    sandbox.write("q.sql", "SELECT 1 -- </pre><script>console.error(2)</script> ```");
    let sides = format!("'18 --name=\"{LINK}\"' '18 app.x=</td> --name={SCRIPT}'");
    sandbox.compare(&format!(
        "{sides} -f q.sql -c 1,2 -T 0.3 --rounds 3 --html r.html --markdown r.md --csv r.csv"
    ))
}

#[test]
fn every_format_keeps_the_users_text_as_text() {
    let sandbox = Sandbox::new();
    let report = compare_awkward_names(&sandbox);
    let read = |name: &str| fs::read_to_string(sandbox.path(name)).unwrap();

    let page = read("r.html");
    assert!(page.contains("console.error(1)") && page.contains("console.error(2)"));
    assert!(!page.contains("<script>console.error") && !page.contains("<a href=x>"));

    let markdown = read("r.md");
    let (prose, experiment) = markdown.split_once("````toml\n").unwrap();
    assert!(
        prose.contains(r"\<script\>console")
            && prose.contains(r"\|\$a\$ \*b\*")
            && !prose.contains("<script>"),
        "{prose}"
    );
    assert_eq!(sandbox.run("report --markdown -").expect_code(0).stdout, markdown);
    sandbox.write("again.toml", experiment.strip_suffix("````\n").unwrap());
    fs::remove_file(sandbox.path("q.sql")).unwrap();
    let again = sandbox.run("run again.toml --dry-run --json").expect_code(0).json();
    assert_eq!(
        (&again["sides"][1]["name"], &again["sides"][1]["build"]),
        (&SCRIPT.into(), &report["sides"][1]["version"])
    );

    let rows = Vec::from_iter(
        csv::Reader::from_path(sandbox.path("r.csv")).unwrap().into_records().map(Result::unwrap),
    );
    assert_eq!((rows.len(), &rows[0][3], &rows[1][3]), (12, format!("'{LINK}").as_str(), SCRIPT));
    let sum = |column: usize| {
        rows[..6].iter().step_by(2).map(|row| row[column].parse::<f64>().unwrap()).sum::<f64>()
    };
    assert!((sum(7) / sum(8) / report["results"][0]["baseline_rate"].as_f64().unwrap() - 1.0).abs() < 1e-6);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_measuring_and_none_is_harmed() {
    let sandbox = Sandbox::without_builds();
    sandbox.write("old.md", "keep");
    sandbox.refuses("18 --markdown old.md --html new.html --csv no/such.csv", &["cannot write no/such.csv"]);
    sandbox.refuses("18 --json --csv -", &["two outputs"]);
    assert!(fs::read(sandbox.path("old.md")).unwrap() == b"keep" && !sandbox.path("new.html").exists());
}

#[test]
fn one_output_that_fails_stops_no_other_and_the_list_stays_narrow() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT pg_sleep(CASE current_setting('jit') WHEN 'on' THEN 0.002 ELSE 0.02 END)");
    let sides = format!("18 '18 jit=off --name={}'", "long".repeat(130));
    let done = sandbox
        .run(&format!("compare {sides} -f q.sql -T 0.1 --rounds 4 --html /dev/full --csv r.csv"))
        .expect_code(4);
    assert!(
        done.stderr.contains("is stored, but /dev/full cannot be written") && sandbox.path("r.csv").exists()
    );
    let done = sandbox.run("report --html no/such.html --markdown r.md").expect_code(2);
    assert!(done.stderr.contains("cannot write no/such.html") && sandbox.path("r.md").exists());

    let list = sandbox.run("list").expect_code(0).stdout;
    assert!(list.lines().all(|line| line.chars().count() <= 120) && list.contains("times as long"), "{list}");
}

#[test]
fn a_long_list_judges_only_its_newest_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT pg_sleep(CASE current_setting('jit') WHEN 'on' THEN 0.002 ELSE 0.02 END)");
    sandbox.compare("18 '18 jit=off' -f q.sql -T 0.1 --rounds 4");
    let mut store = Store::open(&Home::at(&sandbox.home())).unwrap();
    let run = store.run("last").unwrap();
    for _ in 0..100 {
        let id = store.begin_run(&run.header).unwrap();
        store.save_cases(&id, run.cases.iter().enumerate()).unwrap();
        store.set_complete(&id, true).unwrap();
    }
    let list = sandbox.run("list").expect_code(0).stdout;
    assert!(list.lines().nth(1).unwrap().trim_end().ends_with("complete"), "{list}");
    assert_eq!(list.matches("times as long").count(), 100, "{list}");
}

#[test]
fn the_short_help_fits_two_screens_and_the_long_one_has_the_rest() {
    let sandbox = Sandbox::without_builds();
    for command in ["compare", "soak", "attribute", "bisect", "tune", "run"] {
        let [short, long] =
            ["-h", "--help"].map(|flag| sandbox.run(&format!("{command} {flag}")).expect_code(0).stdout);
        assert!(
            short.lines().count() <= 72 && short.contains("--html") && !short.contains("--cpus"),
            "{short}"
        );
        assert!(long.contains("--cpus"), "{long}");
    }
}
