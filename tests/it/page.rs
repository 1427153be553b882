//! The HTML report in a real browser: on paper, on a phone and in the dark. Pictures of each stay in `target/tmp/pages`.

use crate::browser::Browser;
use crate::fixture::wait_until;
use crate::reports::{SCRIPT, compare_awkward_names};
use crate::sandbox::{Sandbox, number};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

const DESKTOP: [u32; 2] = [1280, 800];
const PHONE: [u32; 2] = [390, 844];
const CLICK: [&str; 2] = ["mousePressed", "mouseReleased"];
const UNFOLD: &str = "document.querySelectorAll('details:not(.evidence)').forEach((it) => it.open = true)";

/// Whatever reaches past the page's edge, or is hidden inside its own box or its chart.
const CUT_OFF: &str = "(() => {
    const edge = document.querySelector('main').getBoundingClientRect().right + 1;
    const shown = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
    const beyond = shown('main :is(td, th, p, pre, dd, h1, summary, figure, .columns, .main-svg)')
        .filter((it) => it.getBoundingClientRect().right > edge);
    const clipped = shown('.frame, pre').filter((it) => it.scrollWidth > it.clientWidth + 1 || it.scrollHeight > it.clientHeight + 1);
    const labels = shown('.chart text').filter((it) => {
        const [own, chart] = [it, it.closest('.chart')].map((part) => part.getBoundingClientRect());
        return own.width > 0 && (own.left < chart.left - 1 || own.right > chart.right + 1);
    });
    const undrawn = shown('.chart').filter((it) => !it.querySelector('.xtick'));
    return [...beyond, ...clipped, ...labels, ...undrawn].map((it) => `${it.tagName} ${it.ariaLabel ?? it.textContent.slice(0, 60)}`);
})()";

/// The brightness of the page, and that of the darkest text in it or in its charts, from 0 to 255.
const BRIGHTNESS: &str = r"(() => {
    const of = (colour) => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + part / 3, 0);
    const texts = [...document.querySelectorAll('main :is(td, p, a), .chart text')];
    const each = texts.map((it) => of(getComputedStyle(it)[it.closest('svg') ? 'fill' : 'color']));
    return [of(getComputedStyle(document.body).backgroundColor), Math.min(...each)];
})()";

fn keep(name: &str, bytes: Vec<u8>) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), bytes).unwrap();
}

fn keep_picture(browser: &mut Browser, name: &str) {
    let size = browser.evaluate("[innerWidth, Math.min(document.body.scrollHeight, 5000)]");
    let clip = json!({ "x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1 });
    keep(
        name,
        browser.file_from("Page.captureScreenshot", json!({ "clip": clip, "captureBeyondViewport": true })),
    );
}

/// Of r.html.
fn require_whole_everywhere(sandbox: &Sandbox, name: &str) -> Browser {
    let (mut browser, page) = (Browser::start(), sandbox.path("r.html"));
    browser.open(&page, PHONE, "light");
    browser.evaluate(UNFOLD);
    browser.settle();
    assert_eq!(browser.evaluate(CUT_OFF), json!([]), "{name} on a phone");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), PHONE[0]);
    keep_picture(&mut browser, &format!("{name}-phone.png"));

    let chart = "document.querySelector('.js-plotly-plot')";
    let state = format!("[scrollY, {chart}._fullLayout.xaxis.range, {chart}._fullLayout.yaxis.range]");
    browser.evaluate(&format!("{chart}.scrollIntoView({{ block: 'center' }})"));
    let (before, middle) = (browser.evaluate(&state), browser.place_of(chart));
    browser.swipe_up(middle);
    let after = browser.evaluate(&state);
    assert!(number(&after[0]) > number(&before[0]) + 50.0, "{name}: {before} became {after}");
    assert_eq!([&before[1], &before[2]], [&after[1], &after[2]]);

    browser.open(&page, DESKTOP, "dark");
    let brightness = browser.evaluate(BRIGHTNESS);
    assert!(number(&brightness[0]) < 50.0 && number(&brightness[1]) > 140.0, "{name}: {brightness}");
    assert_eq!(browser.evaluate(CUT_OFF), json!([]), "{name} in the dark");
    keep_picture(&mut browser, &format!("{name}-dark.png"));

    // This listener comes after the page's own, and so sees what goes on the paper.
    let folded = "document.querySelectorAll('details:not([open], .evidence)').length";
    let width = "document.querySelector('main').offsetWidth";
    browser.evaluate(&format!(
        "addEventListener('beforeprint', () => window.printed = [{CUT_OFF}, {folded}, {BRIGHTNESS}[0], {width}])"
    ));
    let were_folded = browser.evaluate(folded);
    for (paper, inches) in [("a4", [8.27, 11.69]), ("letter", [8.5, 11.0])] {
        let size = json!({ "paperWidth": inches[0], "paperHeight": inches[1] });
        keep(&format!("{name}-{paper}.pdf"), browser.file_from("Page.printToPDF", size));
        let printed = browser.evaluate("printed");
        assert_eq!(
            [&printed[0], &printed[1], &printed[2]],
            [&json!([]), &json!(0), &json!(255)],
            "{name} on {paper}"
        );
        assert!(number(&printed[3]) <= (inches[0] - 24.0 / 25.4) * 96.0, "{printed}");
    }
    assert_eq!(browser.evaluate(folded), were_folded);
    assert_eq!(browser.complaints, [""; 0]);
    browser.open(&page, DESKTOP, "light");
    keep_picture(&mut browser, &format!("{name}.png"));
    browser
}

fn text(value: Value) -> String {
    value.as_str().unwrap().to_owned()
}

#[test]
#[ignore = "slow: fetches and runs Chromium"]
fn slow_a_sweep_is_whole_and_each_marker_tells_its_own_figure() {
    let sandbox = Sandbox::new();
    sandbox.compare("18 '18 --name=twin' '18 plan_cache_mode=force_custom_plan' -s 1 -c 1,2,4 -T 0.2 --rounds 3 --html r.html");
    let mut browser = require_whole_everywhere(&sandbox, "sweep");
    let chart = "document.querySelector('.chart[aria-label=\"select-only: over clients\"]')";
    browser.evaluate(&format!("{chart}.scrollIntoView({{ block: 'center' }})"));
    for (side, name) in ["181 client", "twin1 client", "18 plan_cache"].into_iter().enumerate() {
        browser.point_at(
            &format!("{chart}.querySelectorAll('.scatterlayer .point')[{}]", side * 3),
            &["mouseMoved"],
        );
        let hover = text(browser.evaluate(&format!("{chart}.querySelector('.hovertext').textContent")));
        assert!(hover.starts_with(name) && hover.contains("95 % interval"), "{hover}");
    }
    let saved =
        text(browser.evaluate(&format!(
            "Plotly.toImage(titled({chart}), {{ format: 'svg' }}).then(decodeURIComponent)"
        )));
    assert!(saved.contains("select-only: over clients") && saved.contains("2 sides against 18"));
}

fn with_queries() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("schema.sql", "CREATE TABLE t AS SELECT g AS id, g % 3 AS kind, g / 3 AS part FROM generate_series(1, 30000) g; CREATE INDEX ON t (kind, part);");
    fs::create_dir(sandbox.path("q")).unwrap();
    let padding = "AND id <> 0 ".repeat(20);
    sandbox.write("q/1.sql", format!("SELECT sum(id)\nFROM t\nWHERE part = 77 {padding}AND kind <> 4711"));
    sandbox.write("q/2.sql", "SELECT current_setting('server_version_num')");
    sandbox.write("q/10.sql", "SELECT 1, 2,\n pg_is_in_backup()");
    sandbox.write("q/11.sql", "SELECT count(*) FROM generate_series(1, CASE WHEN version() ~ ' 18' THEN 9000 ELSE 900 END) g WHERE g < 5");
    sandbox
}

#[test]
#[ignore = "slow: fetches and runs Chromium"]
fn slow_an_upgrade_check_is_whole_and_any_query_is_two_clicks_away() {
    let sandbox = with_queries();
    sandbox
        .run("compare 14 18 --setup schema.sql --queries q --set port=1 --rounds 4 --html r.html")
        .expect_code(4);
    let mut browser = require_whole_everywhere(&sandbox, "upgrade");
    let order =
        browser.evaluate("[...document.querySelectorAll('.case > summary b')].map((it) => it.textContent)");
    assert_eq!(order, json!(["1.sql", "2.sql", "10.sql", "11.sql"]));
    let link = |scope: &str, text: &str| {
        format!("[...document.querySelectorAll('{scope} a')].findLast((it) => it.text == '{text}')")
    };
    for (screen, query, expected) in [
        (DESKTOP, "1.sql", &["kind <> 4711", "Scan using t_kind_part_idx", "Index Cond"][..]),
        (PHONE, "11.sql", &["WHERE g < 5", "Function Scan"]),
        (PHONE, "10.sql", &["SELECT 1, 2,", "pg_is_in_backup()"]),
    ] {
        browser.open(&sandbox.path("r.html"), screen, "light");
        browser.point_at(&link("nav", "All queries"), &CLICK);
        browser.point_at(&link("table", query), &CLICK);
        browser.place_of("document.querySelector(':target > summary')");
        let shown = text(browser.evaluate("document.querySelector(':target').innerText"));
        assert!(expected.iter().all(|words| shown.contains(words)), "{shown}");
    }
}

#[test]
#[ignore = "slow: fetches and runs Chromium"]
fn slow_an_interrupted_check_is_whole_and_says_so_first() {
    let sandbox = with_queries();
    let mut child = sandbox.start("compare 14 18 --setup schema.sql --queries q --rounds 500");
    wait_until("there are rounds", || sandbox.rounds().len() >= 18);
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.run("report --html r.html");
    let first = require_whole_everywhere(&sandbox, "interrupted")
        .evaluate("document.querySelector('#answer p').innerText");
    let first = text(first);
    // The fourth is broken, and has no rows to compare.
    assert!(first.starts_with("The run is incomplete") && first.contains("plans of 3 cases"), "{first}");
}

#[test]
#[ignore = "slow: fetches and runs Chromium"]
fn slow_a_soak_is_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("leak.sql", "\\set n random(1, 1000000000000)\nPREPARE p:n AS SELECT 1;\nCREATE TEMP TABLE t (a int); DROP TABLE t;");
    sandbox.run("soak 17 18 -f leak.sql -T 6 --html r.html").expect_code(0);
    require_whole_everywhere(&sandbox, "soak");
}

#[test]
#[ignore = "slow: fetches and runs Chromium"]
fn slow_the_page_works_offline_and_keeps_the_users_text_as_text() {
    let sandbox = Sandbox::new();
    compare_awkward_names(&sandbox);
    let mut browser = Browser::start();
    browser.open(&sandbox.path("r.html"), DESKTOP, "light");
    assert_eq!(browser.complaints, [""; 0]);
    // The ratios, two curves, and three charts for each case.
    assert_eq!(
        browser.evaluate(
            "['.js-plotly-plot', 'svg.main-svg a'].map((it) => document.querySelectorAll(it).length)"
        ),
        json!([9, 0])
    );
    let texts =
        browser.evaluate("[...document.querySelectorAll('h1, .legendtext')].map((it) => it.textContent)");
    assert!(
        text(texts[0].clone()).starts_with(&format!("{SCRIPT} against =<a href=x>")) && texts[2] == SCRIPT,
        "{texts}"
    );
    let saved = text(browser.evaluate("Plotly.toImage(titled(document.querySelector('.chart')), { format: 'svg' }).then(decodeURIComponent)"));
    assert!(saved.contains("console.error(1)") && !saved.contains("<a ") && !saved.contains("<script"));

    // The page's own policy blocks every request.
    browser.evaluate("document.body.insertAdjacentHTML('beforeend', '<img src=\"http://127.0.0.1:9/\">')");
    browser.settle();
    assert!(
        browser.complaints.iter().any(|it| it.contains("Content Security Policy")),
        "{:?}",
        browser.complaints
    );
}
