//! Passwords reach no output, store or process list, and a server's control codes reach no terminal.

use crate::fixture::{Rivals, wait_until, with_server};
use crate::sandbox::{BRIEFLY, Done, Sandbox};

const REPORTS: &str = "--html r.html --markdown r.md --text r.txt --csv r.csv --export r.share";

/// What was printed, and the files of [`REPORTS`].
fn outputs(sandbox: &Sandbox, done: Done) -> String {
    let files = ["r.html", "r.md", "r.txt", "r.csv", "r.share"].map(|name| read(sandbox, name));
    done.stdout + &done.stderr + &files.concat()
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(sandbox.path(name)).unwrap()).into_owned()
}

#[test]
fn passwords_in_scripts_settings_and_variables_are_hidden_everywhere() {
    const SCRIPT: &str = "CREATE ROLE someone PASSWORD $$X$$; DROP ROLE someone;
SELECT $$host=a password = X$$, 'password=X', 'postgres://:X@h', ':db_pass';
SELECT 1 FROM (SELECT 'a' AS password, 'b' AS other) u WHERE password=other;";
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", SCRIPT.replace('X', "hunter(hunter"));
    sandbox.write("my.conf", "app.pwd = 'hunter'\r\napp.bypass = 'kept'\r\n");
    let run = sandbox.start(&format!(
        "compare '18 app.db_pass=hunter my.conf' --set my.token=hunter -Ddb_pass=hunter -f s.sql {BRIEFLY} {REPORTS}"
    ));
    let mut arguments = String::new();
    wait_until("the arguments are blanked", || {
        arguments = std::fs::read_to_string(format!("/proc/{}/cmdline", run.id())).unwrap();
        !arguments.contains("hunter") && (arguments.contains("s.sql") || sandbox.path("r.md").exists())
    });
    assert!(arguments.contains("s.sql"), "they showed until the end");

    let done = Done::from(run.wait_with_output().unwrap()).expect_code(0);
    assert!(!(outputs(&sandbox, done) + &read(&sandbox, "home/results.sqlite")).contains("hunter"));
    let report = read(&sandbox, "r.md");
    assert!(report.contains(&SCRIPT.replace('X', "(hidden)")) && report.contains("kept"), "{report}");

    sandbox.write("quoted.sql", "SELECT ':db_pass'::int");
    sandbox.refuses("18 -D db_pass=hunter -f quoted.sql", &["integer: \"(hidden)\""]);
}

#[test]
fn a_password_that_would_be_in_a_command_line_is_refused() {
    let sandbox = Sandbox::without_builds();
    for (line, reason) in [
        (r#"18 --job-command 'PGPASSWORD="hunter" psql'"#, "holds a password"),
        ("18 --job-command 'tool --password hunter'", "holds a password"),
        ("'18 password=hunter'", "hold a password"),
        ("18 --driver pgbench -D pwd=hunter", "process list"),
        ("'postgres:///d?host=/nowhere&options=-c%20app.token%3Dhunter'", "PGOPTIONS"),
    ] {
        let message = sandbox.run(&format!("compare {line} --print-experiment")).expect_code(2).stderr;
        assert!(message.contains(reason) && !message.contains("hunter"), "{message}");
    }
    sandbox
        .run(
            r#"compare 18 --print-experiment --job-command 'tool --password "$PGPASSWORD" --no-password db'"#,
        )
        .expect_code(0);
}

#[test]
fn passwords_that_an_earlier_release_stored_are_not_shown_or_exported() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT 'plain = hunter'");
    sandbox.compare(
        "'18 app.plain=hunter' --set my.plain=hunter -D plain=hunter --job s.sql --job-command 'true --plain hunter' --rounds 1"
    );
    let store = rusqlite::Connection::open(sandbox.home().join("results.sqlite")).unwrap();
    store.execute("UPDATE runs SET header = replace(header, 'plain', 'db_pass')", []).unwrap();

    let shown = outputs(&sandbox, sandbox.run(&format!("report last {REPORTS}")).expect_code(0))
        + &sandbox.run("list").stdout
        + &sandbox.run("report last --json").stdout;
    assert!(shown.contains("app.db_pass=(hidden)"));
    assert_eq!(shown.find("hunter").map(|at| &shown[at - 60..at]), None);
}

#[test]
fn a_servers_control_codes_are_spelt_out() {
    const CODES: &str = r"E'<\x1b]0;title\x07\x1b[31m\u009b2J\r>'";
    let raising = |level: &str| format!("DO $$ BEGIN RAISE {level} '%', {CODES}; END $$;");
    #[track_caller]
    fn is_plain(text: &str) {
        assert!(text.contains("]0;title") && !text.contains(['\x1b', '\x07', '\u{9b}', '\r']), "{text:?}");
    }
    let sandbox = Sandbox::new();
    sandbox.write("fails.sql", raising("EXCEPTION"));
    is_plain(&sandbox.run("compare 18 --setup fails.sql -f fails.sql").expect_code(2).stderr);

    // It fails once it is measured, so that the text is stored.
    sandbox.write(
        "later.sql",
        format!("{}\n\\shell echo >> runs\n\\setshell n wc -l < runs\n", raising("WARNING"))
            + &format!("\\if :n > 4\n{}\n\\endif", raising("EXCEPTION")),
    );
    let done =
        sandbox.run(&format!("compare 18 --job later.sql --allow-shell --rounds 9 {REPORTS}")).expect_code(4);
    is_plain(&(done.stdout + &done.stderr));
    ["r.md", "r.txt"].into_iter().for_each(|name| is_plain(&read(&sandbox, name)));
    is_plain(&sandbox.run("report last --json").stdout);
    let coloured = sandbox.command("report last").env("CLICOLOR_FORCE", "1").output().unwrap();
    let coloured = Done::from(coloured).stdout;
    assert!(coloured.contains("\x1b[1m") && coloured.contains(r"\u001b[31m"), "{coloured:?}");

    with_server(|server| {
        let rivals = Rivals::new(server);
        rivals.sandbox.write("fails.sql", raising("EXCEPTION"));
        is_plain(&rivals.ours("-n -f fails.sql").expect_code(2).stderr);
    });
}
