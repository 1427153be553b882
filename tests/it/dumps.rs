//! The forms that dumps and setups come in.

use crate::fixture::with_server;
use crate::sandbox::{BRIEFLY, Done, Sandbox, finding, require};
use pgversus::experiment::DATABASE;
use pgversus::server::Server;
use std::fs;
use std::io::Write;

/// Runs `commands` in the sandbox, with the server's own programs.
pub fn save(server: &Server, sandbox: &Sandbox, commands: &str) {
    let mut shell = server.build.shell(&format!("set -e; {commands}")).unwrap();
    shell.envs(server.load_environment()).current_dir(sandbox.path(""));
    Done::from(shell.output().unwrap()).expect_code(0);
}

/// pg_dump puts the view after the key that it relies on. The large table's constraint reads the small one.
const ORDERED: &str = "
    CREATE TABLE a (id int PRIMARY KEY, name text);
    INSERT INTO a VALUES (1, E'one;\\n\\\\! ls');
    CREATE FUNCTION is_in_a(int) RETURNS bool LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM public.a WHERE id = $1)';
    CREATE TABLE b (id int CHECK (is_in_a(id)));
    INSERT INTO b SELECT 1 FROM generate_series(1, 100);
    CREATE FUNCTION slowly() RETURNS bool LANGUAGE sql AS 'SELECT pg_sleep(0.2) IS NOT NULL';
    ALTER TABLE a ADD CHECK (slowly());
    CREATE MATERIALIZED VIEW m AS SELECT a.id, a.name, count(*) FROM a JOIN b USING (id) GROUP BY a.id;
    CREATE UNIQUE INDEX ON m (id);
    CREATE INDEX b_id ON b (id);
    ALTER TABLE b CLUSTER ON b_id;
    COMMENT ON COLUMN b.id IS 'Foreign key to program table''s row';
    SELECT lo_from_bytea(7777, 'large');
    CREATE SUBSCRIPTION feed CONNECTION 'host=/nowhere' PUBLICATION everything WITH (connect = false)";

const WHOLE: &str = "SELECT count = 100 AND name LIKE 'one;%ls' AND lo_get(7777) = 'large'
    AND (SELECT count(*) = 3 AND bool_or(indisclustered) FROM pg_index WHERE indrelid IN ('a'::regclass, 'b'::regclass, 'm'::regclass))
    AND NOT EXISTS (SELECT FROM pg_subscription) FROM m";

#[test]
fn a_dump_is_restored_whole_however_it_was_packed_or_its_build_is_blamed() {
    let sandbox = Sandbox::new();
    with_server(|server| {
        let mut admin = server.administer(DATABASE).unwrap();
        ORDERED.split(";\n").for_each(|statement| drop(admin.query(statement).unwrap()));
        save(
            server,
            &sandbox,
            "pg_dump -Z gzip -f a.gz; pg_dump -Z zstd -f a.zst; pg_dump -Z lz4 --inserts -f a.lz4; pg_dump -f a.sql",
        );
        admin.query("ALTER TABLE a ALTER name SET COMPRESSION lz4").unwrap();
        save(server, &sandbox, "pg_dump -Fc -f lz4.dump");
    });
    sandbox.write("whole.sql", require(WHOLE));
    let text = fs::read_to_string(sandbox.path("a.sql")).unwrap();
    let bare = String::from_iter(text.split_inclusive('\n').filter(|line| !line.starts_with("--")));
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(format!("\u{feff}{bare}").as_bytes()).unwrap();
    sandbox.write("bare.gz", packer.finish().unwrap());

    for name in ["bare.gz", "a.lz4"] {
        let report = sandbox.compare(&format!("18 --restore {name} -f whole.sql --no-keep {BRIEFLY}"));
        assert_eq!(finding(&report, "restore-failed"), None, "{name}");
    }
    for name in ["a.gz", "a.zst", "a.lz4"] {
        sandbox.compare(&format!("18 --restore {name} -f whole.sql --dry-run"));
        let bytes = fs::read(sandbox.path(name)).unwrap();
        sandbox.write("half", &bytes[..bytes.len() / 2]);
        sandbox.refuses("18 --restore half -f whole.sql --dry-run", &["cut off"]);
    }

    // conda-forge's 16 has no ICU, lz4 or zstd, so its archive is packed here as another 16 would have.
    sandbox.write("setup.sql", "CREATE TABLE a AS SELECT 1");
    sandbox.compare(
        "16 --setup setup.sql --job-command 'rm -rf zstd; pg_dump -Fd -Z0 -f zstd' --fresh --rounds 1",
    );
    for path in Vec::from_iter(fs::read_dir(sandbox.path("zstd")).unwrap().map(|it| it.unwrap().path())) {
        const METHOD_AT: usize = 11;
        const ZSTD: u8 = 3;
        let mut bytes = fs::read(&path).unwrap();
        if path.ends_with("toc.dat") {
            bytes[METHOD_AT] = ZSTD;
            fs::write(path, bytes).unwrap();
        } else {
            fs::write(path.with_extension("dat.zst"), zstd::encode_all(&bytes[..], 0).unwrap()).unwrap();
            fs::remove_file(path).unwrap();
        }
    }
    sandbox.write("one.sql", require("SELECT count(*) = 1 FROM a"));
    sandbox.compare(&format!("16 --restore zstd -f one.sql --no-keep {BRIEFLY}"));
    sandbox.write("icu.sql", "CREATE TABLE a (name text COLLATE pg_catalog.\"de-x-icu\");");
    for (name, cure) in [("lz4.dump", "--with-lz4"), ("icu.sql", "--with-icu")] {
        let done = sandbox.run(&format!("compare 16 --restore {name} -f one.sql")).expect_code(2);
        assert!(done.stderr.contains(cure) && !done.stderr.contains("Loading"), "{}", done.stderr);
    }
}

#[test]
fn a_setup_gets_the_variables_and_kept_data_depends_on_those_that_it_uses() {
    let sandbox = Sandbox::new();
    sandbox.write("data.sql", "CREATE TABLE t (n int, note text);\nINSERT INTO t VALUES (0);");
    sandbox.write(
        "setup.sql",
        "COMMENT ON TABLE t IS 'Key to program table''s\n\\e row';\nCREATE ROLE web; GRANT SELECT ON t TO web;
         UPDATE t SET n = :n * :scale, note = :'api_token';",
    );
    sandbox.write(
        "check.sql",
        require("SELECT n = :n * 1 AND note = E'it''s \\\\ `hunter2`' AND current_user = 'web' FROM t"),
    );
    let loads = |variables: &str| {
        let token = r#"-D "api_token=it's \\ \`hunter2\`""#;
        let line = format!(
            "compare 18 --restore data.sql --setup setup.sql -s 1 -I dt --role web -f check.sql {token} {variables} {BRIEFLY}"
        );
        sandbox.run(&line).expect_code(0).stderr.contains("Loading data")
    };
    assert_eq!(["-D n=2", "-D n=3", "-D n=3 -D other=1"].map(loads), [true, true, false]);

    sandbox.write("away.sql", "CREATE DATABASE harbour;\n\\c harbour\nCREATE TABLE t ();");
    sandbox.refuses(
        "18 --setup away.sql -f check.sql --dry-run",
        &["away.sql:2: the setup goes to another database, harbour"],
    );
    sandbox.write("back.sql", "\\i away.sql\n\\connect pgversus\nCREATE TABLE t ();");
    sandbox.compare("18 --setup back.sql -f check.sql --dry-run");
}

#[test]
fn an_archive_that_was_piped_is_restored_by_an_early_12() {
    let sandbox = Sandbox::new();
    // They are dumped in the order of their names, and restored in parallel in that of their making.
    let table = |name: char| format!("CREATE TABLE {name} AS SELECT 1;");
    sandbox.write("setup.sql", String::from_iter(('a'..='h').rev().map(table)));
    sandbox
        .compare("12.3 --setup setup.sql --job-command 'pg_dump -Fc | cat > piped.dump' --fresh --rounds 1");
    sandbox.write("all.sql", require("SELECT count(*) = 1 FROM a, b, c, d, e, f, g, h"));
    sandbox.compare(&format!("12.3 --restore piped.dump -f all.sql --no-keep {BRIEFLY}"));
}
