//! The HTML page in a real browser, Markdown and CSV.

use crate::debian;
use crate::sandbox::Sandbox;
use std::fs;

const SCRIPT: &str = "<script>console.error(1)</script>";
const LINK: &str = "=<a href=x>|$a$ *b*</a>";

/// Adds what a reader would find by hovering over each chart and saving it.
const PROBE: &str = r#"<script>
const report = (text) => document.body.append(`[${text}]`);
for (const chart of document.querySelectorAll(".js-plotly-plot")) {
  Plotly.Fx.hover(chart, [{ curveNumber: chart.data.length - 1, pointNumber: 0 }]);
  report(`hover ${chart.querySelector(".hovertext").textContent}`);
  report(`labels ${[...chart.querySelectorAll(".legendtext, .annotation-text")].map((label) => label.textContent)}`);
  report(`links ${chart.querySelectorAll("svg.main-svg a").length}`);
}
Plotly.toImage(document.querySelector(".js-plotly-plot"), { format: "png" }).then((url) => report(url.slice(0, 22)));
</script>"#;

/// The page once its scripts have run, and what went to the console. The page's own policy blocks
/// every request, and each attempt shows there.
fn open(sandbox: &Sandbox, html: &str) -> (String, Vec<String>) {
    sandbox.write("opened.html", html);
    let profile = tempfile::tempdir().unwrap();
    let mut browser = debian::program("chromium", "usr/lib/chromium/chromium");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--dump-dom",
    ]);
    browser.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-dev-shm-usage",
    ]);
    browser.args([
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--enable-logging=stderr",
        "--virtual-time-budget=20000",
    ]);
    browser.arg(format!("--user-data-dir={}", profile.path().display()));
    // Its sandbox refuses root, and needs a helper that only an installed copy has.
    if nix::unistd::geteuid().is_root() || !browser.get_program().to_string_lossy().starts_with("/usr/") {
        browser.arg("--no-sandbox");
    }
    let output = browser.env("HOME", profile.path()).arg(sandbox.path("opened.html")).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let console = log.lines().filter(|line| line.contains(":CONSOLE")).map(str::to_owned).collect();
    (String::from_utf8(output.stdout).unwrap(), console)
}

/// Writes r.html, r.md and r.csv.
fn compare_awkward_names(sandbox: &Sandbox) -> serde_json::Value {
    sandbox.write("q.sql", "SELECT 1 -- </pre><script>console.error(2)</script> ```");
    let sides = format!("'18 --name=\"{LINK}\"' '18 app.x=</td> --name={SCRIPT}'");
    sandbox.compare(&format!(
        "{sides} -f q.sql -c 1,2 -T 0.3 --rounds 3 --html r.html --markdown r.md --csv r.csv"
    ))
}

#[test]
#[ignore = "slow: fetches and runs Chromium"]
fn slow_the_page_works_offline_in_a_browser_and_keeps_the_users_text_as_text() {
    let sandbox = Sandbox::new();
    compare_awkward_names(&sandbox);
    let html = fs::read_to_string(sandbox.path("r.html")).unwrap();

    let (page, console) = open(&sandbox, &(html.clone() + PROBE));
    assert_eq!(console, [""; 0]);
    let (shown, found) =
        (SCRIPT.replace('<', "&lt;").replace('>', "&gt;"), page.rsplit("</script>").next().unwrap());
    // The ratios, two curves, and three charts for each case.
    assert_eq!(page.matches("class=\"chart js-plotly-plot\"").count(), 9);
    assert_eq!(found.matches("[links 0]").count(), 9);
    assert!(page.contains(&format!("<h1>{shown} against =&lt;a href=x&gt;")));
    assert!(found.contains(&format!("[labels =&lt;a href=x&gt;|$a$ *b*&lt;/a&gt;,{shown}]")), "{found}");
    assert!(
        found.contains(&format!("[hover {shown}1 client: ")) && found.contains("[data:image/png;base64,]"),
        "{found}"
    );
    let (_, console) = open(&sandbox, &(html + "<img src='http://127.0.0.1:9/'><script>throw 1</script>"));
    assert_eq!(console.len(), 2, "{console:?}");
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
