//! Fetching, caching and removing builds.

use crate::sandbox::{BRIEFLY, Done, Sandbox};
use std::net::TcpListener;
use std::process::Stdio;

/// Sends all downloads to a loopback port on which nothing listens.
fn run_offline(sandbox: &Sandbox, line: &str) -> Done {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = sandbox.command(line);
    command.env("HTTPS_PROXY", format!("http://{closed}")).env_remove("NO_PROXY").env_remove("no_proxy");
    command.output().unwrap().into()
}

#[test]
fn a_build_is_installed_once_by_two_processes_used_offline_and_removed() {
    let sandbox = Sandbox::without_builds();
    sandbox.write("one.sql", "SELECT 1");
    assert!(
        run_offline(&sandbox, "builds install 16.2")
            .expect_code(4)
            .stderr
            .contains("cannot reach conda-forge")
    );
    std::fs::create_dir_all(sandbox.home().join("builds/16.2/bin")).unwrap();
    assert!(sandbox.run("builds install 16.2").expect_code(2).stderr.contains("did not put there"));
    // Now it looks as an installation that was killed would have left it.
    sandbox.write("home/builds/16.2/pgversus-unfinished", "");
    assert_eq!(sandbox.run("builds list --json").json()["builds"], serde_json::json!([]));

    let installs =
        [(); 2].map(|()| sandbox.command("builds install 16.2").stderr(Stdio::piped()).spawn().unwrap());
    let progress =
        installs.map(|install| Done::from(install.wait_with_output().unwrap()).expect_code(0).stderr);
    assert_eq!(progress.concat().matches("Fetching PostgreSQL 16.2").count(), 1);

    let listed = sandbox.run("builds list --json").json();
    let path = listed["builds"][0]["path"].as_str().unwrap();
    std::fs::remove_dir_all(sandbox.home().join("builds/pgversus-downloads/index")).unwrap();
    let line = format!("compare --json 16 16.2 {path} {path}/bin -f one.sql {BRIEFLY}");
    let done = run_offline(&sandbox, &line).expect_code(0);
    assert!(done.json()["sides"].as_array().unwrap().iter().all(|side| side["version"] == "16.2"));
    assert!(done.stderr.contains("using the newest installed"), "{}", done.stderr);

    sandbox.run("builds remove 17").expect_code(2);
    sandbox.run("builds remove 16").expect_code(0);
    assert_eq!(std::fs::read_dir(sandbox.home().join("builds")).unwrap().count(), 0);
}

#[test]
fn an_unknown_version_gets_the_nearest_ones() {
    let sandbox = Sandbox::new();
    let done = sandbox.run("compare 18 9.2").expect_code(2);
    assert!(
        done.stderr.contains("no PostgreSQL 9.2\nhint: the nearest versions are 9.5, 9.6 and 10"),
        "{}",
        done.stderr
    );
}
