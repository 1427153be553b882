//! A base backup in place of a dump.

use crate::fixture::{column, with_version};
use crate::sandbox::{Sandbox, finding, number, require};
use pgversus::experiment::DATABASE;
use pgversus::host::disk;
use pgversus::server::Config;
use std::fs;
use std::net::TcpListener;

#[test]
fn a_backup_goes_through_pg_upgrade_and_nothing_in_it_is_obeyed() {
    let (sandbox, publisher) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    // Any account could write here.
    let open = tempfile::tempdir().unwrap();
    fs::set_permissions(open.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let (witness, port) = (open.path().join("ran"), publisher.local_addr().unwrap().port());
    let mut pages = String::new();
    with_version(
        "14",
        Config::for_clients(1).with([("autovacuum", "off"), ("max_prepared_transactions", "2")]),
        |server| {
            let mut admin = server.administer(DATABASE).unwrap();
            let space = server.env.scratch.new_path("space");
            fs::create_dir(&space).and_then(|()| server.account().give(&space)).unwrap();
            for sql in [
                &format!("CREATE TABLESPACE fast LOCATION '{}'", space.display()),
                "CREATE TABLE t TABLESPACE fast AS SELECT n FROM generate_series(1, 20000) n; DELETE FROM t WHERE n > 100",
                "CREATE TABLE odd (f regproc); CREATE ROLE app; GRANT SELECT ON t TO app; ALTER ROLE app SET work_mem = '7MB'",
                &format!(
                    "CREATE SUBSCRIPTION s CONNECTION 'host=127.0.0.1 port={port}' PUBLICATION p WITH (connect = false)"
                ),
                &format!("ALTER SYSTEM SET archive_command = 'touch {}'", witness.display()),
                "ALTER SYSTEM SET archive_mode = always",
                &format!("ALTER SYSTEM SET primary_conninfo = 'host=127.0.0.1 port={port}'"),
                "BEGIN; INSERT INTO t VALUES (0); PREPARE TRANSACTION 'open'",
                "UPDATE pg_subscription SET subenabled = true; ALTER ROLE postgres SET session_preload_libraries = missing",
            ] {
                admin.query(sql).unwrap();
            }
            pages = column(&mut admin, "SELECT pg_relation_size('t')").remove(0);
            fs::write(
                &column(&mut admin, "SHOW hba_file")[0],
                "local all all trust\nlocal replication all trust\n",
            )
            .unwrap();
            admin.query("SELECT pg_reload_conf()").unwrap();
            let moved = format!("-T{}={}", space.display(), sandbox.path("space").display());
            for (name, flags) in [("plain", moved.as_str()), ("tar", "-Ft")] {
                let mut backup = server.client_command("pg_basebackup");
                let done =
                    backup.args(["-cfast", "-N", flags, "-D"]).arg(sandbox.path(name)).output().unwrap();
                assert!(done.status.success(), "{done:?}");
            }
        },
    );
    sandbox.write("plain/standby.signal", "");
    let as_they_are = format!(
        "pg_relation_size('t') = {pages} AND (SELECT count(*) FROM t) = 100 AND current_setting('work_mem') = '7MB'"
    );
    sandbox.write("q.sql", require(&as_they_are));
    let contents = || {
        let files = ["plain", "space", "tar"]
            .into_iter()
            .flat_map(|name| walkdir::WalkDir::new(sandbox.path(name)).sort_by_file_name());
        let file = |entry: walkdir::DirEntry| {
            (entry.path().to_owned(), fs::File::open(entry.path()).and_then(disk::sha256).ok())
        };
        Vec::from_iter(files.flatten().map(file))
    };
    let (before, line) = (contents(), "--queries q.sql --rounds 1 --role app --allow-network --no-keep");

    let refusal = ["pg_upgrade from 14 to 18 refuses", "public.odd.f", "ALTER TABLE", "--before-upgrade"];
    sandbox.refuses(&format!("14 18 --restore tar {line}"), &refusal);
    sandbox.write("cure.sql", "ALTER TABLE odd ALTER f TYPE text");
    let report = sandbox.compare(&format!("14 18 --restore plain --before-upgrade cure.sql {line}"));
    let upgrade = &report["sides"][1]["pg_upgrade"];
    assert!(
        number(&upgrade["seconds"]) > 0.0 && upgrade["remarks"][0].as_str().unwrap().contains("1 prepared"),
        "{upgrade}"
    );
    assert!(
        report["sides"][0]["pg_upgrade"].is_null() && finding(&report, "restore-failed").is_none(),
        "{report}"
    );
    sandbox.compare(&format!("14 --restore tar/base.tar {line}"));
    sandbox.refuses(&format!("13 14 --restore tar {line}"), &["cannot go back to 13"]);

    publisher.set_nonblocking(true).unwrap();
    assert!(publisher.accept().is_err() && !witness.exists() && contents() == before);
}
