//! Data that was changed, or made from inputs that have changed, never passes for what loading would give.

use crate::extensions::{remove_builds, write_extension};
use crate::sandbox::{BRIEFLY, Sandbox, require};
use crate::source::{shell, write_stand_in};

#[test]
fn a_copy_that_a_writer_changed_never_goes_to_a_reader() {
    let sandbox = Sandbox::new();
    // A copy outlives its writer only if the data is large and fits the buffers. The server counts any file in
    // a database's folder.
    sandbox.write(
        "setup.sql",
        "CREATE TABLE t (a int);
         SELECT format('COPY (SELECT WHERE false) TO PROGRAM ''truncate -s 500M base/%s/padding''', oid)
         FROM pg_database WHERE datname = current_database() \\gexec\n",
    );
    shell(&sandbox, "mkdir queries");
    // Its rows are rolled back, and their pages stay.
    sandbox.write("queries/writer.sql", "INSERT INTO t VALUES (1)");
    sandbox.write("queries/reader.sql", require("pg_relation_size('t') = 0"));
    // One side reads the original, so the other needs a copy.
    let report = sandbox.compare(
        "18 18 --setup setup.sql --allow-shell --queries queries --rounds 1 --schedule sliced --no-plans --set shared_buffers=600MB",
    );
    for result in report["results"].as_array().unwrap() {
        assert!(result["rounds"] == 1 && result["failed_on"] == serde_json::json!([]), "{result}");
    }
}

#[test]
fn kept_data_is_loaded_again_when_a_module_of_the_users_installation_changes() {
    let sandbox = Sandbox::new();
    sandbox.run("builds install 18.6").expect_code(0);
    // A ready-made build has its folders compiled in, so only pg_config can name another for the modules.
    shell(
        &sandbox,
        r#"ready=$(realpath home/builds/18.6); mkdir -p own/bin own/modules
        ln -s "$ready"/bin/* own/bin; ln -s "$ready/lib" "$ready/share" own; rm own/bin/postgres own/bin/pg_config
        cp "$ready/bin/postgres" own/bin
        printf '#!/bin/sh\n[ "$1" = --pkglibdir ] && echo "%s" || "%s" "$@"\n' "$PWD/own/modules" "$ready/bin/pg_config" > own/bin/pg_config
        chmod +x own/bin/pg_config"#,
    );
    sandbox.write(
        "app.sql",
        "-- PostgreSQL database dump\nCREATE TABLE public.t ();\n-- PostgreSQL database dump complete\n",
    );
    sandbox.write("q.sql", "TABLE t");
    let is_loaded = || {
        let done = sandbox.run(&format!("compare ./own --restore app.sql -f q.sql {BRIEFLY}")).expect_code(0);
        done.stderr.contains("Loading data")
    };
    sandbox.write("own/modules/types.so", "first");
    assert!(is_loaded() && !is_loaded());
    sandbox.write("own/modules/types.so", "second");
    assert!(is_loaded());
}

#[test]
fn an_input_that_changes_during_a_run_ends_it() {
    let sandbox = Sandbox::new();
    let ends = |line: &str, input: &str| {
        sandbox
            .refuses(&format!("{line} --rounds 1"), &[&format!("{input} has changed since the run began")]);
    };
    sandbox.write("one.sql", "SELECT 1");
    sandbox.write("editor.sql", "\\! echo 'CREATE TABLE later ();' >> setup.sql\n");
    sandbox.write("setup.sql", "CREATE TABLE t ();\n");
    ends("18 --setup editor.sql --setup setup.sql --allow-shell -f one.sql -T 0.1", "setup.sql");

    shell(&sandbox, "mkdir queries; echo 'SELECT $1::int' > queries/q.sql; echo 1 > queries/q.csv");
    sandbox.write("editor.sql", "\\! echo 2 >> queries/q.csv\n");
    ends("18 --setup editor.sql --allow-shell --queries queries", "q.csv");
}

#[test]
fn an_extension_that_changes_while_postgresql_compiles_is_not_kept_under_its_old_checksum() {
    let sandbox = Sandbox::new();
    write_stand_in(&sandbox, "postgres");
    write_extension(&sandbox, "myext");
    sandbox.write("one.sql", "SELECT 1");
    shell(
        &sandbox,
        "echo \"echo >> $PWD/myext/spin.c\" >> postgres/configure
         cd postgres; mkdir -p src/backend; git init -qb master; git add .; git commit -qm 1",
    );
    sandbox.refuses(
        &format!("git:postgres#master '18 --extension=./myext' -f one.sql {BRIEFLY}"),
        &["myext has changed since the run began"],
    );
    remove_builds(&sandbox);
}
