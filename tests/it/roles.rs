//! A dump's roles, privileges, policies and settings, and workloads that run as a role.

use crate::dumps::save;
use crate::fixture::{column, with_server};
use crate::sandbox::{BRIEFLY, Sandbox, finding, require};
use crate::source::shell;
use pgversus::experiment::DATABASE;

const HARBOUR: &str = r#"
    CREATE ROLE keeper SUPERUSER; CREATE ROLE crew; CREATE ROLE auditor;
    CREATE ROLE "Web app" NOLOGIN CONNECTION LIMIT 0 PASSWORD 'hunter2' VALID UNTIL '2001-01-01' IN ROLE crew;
    CREATE SCHEMA port AUTHORIZATION auditor;
    CREATE TABLE port.boats AS SELECT id, id % 10 AS pier, repeat('x', 200) AS note FROM generate_series(1, 6000) id;
    CREATE INDEX ON port.boats (pier, id);
    ALTER TABLE port.boats OWNER TO auditor, ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON port.boats TO "Web app" USING (pier = current_setting('app.pier')::int);
    CREATE POLICY shared ON port.boats TO crew USING (pier = 0 AND id < 100);
    CREATE TABLE port.ledger AS SELECT timestamptz '2026-01-01 00:00Z' AS made, repeat('x', 1000) FROM generate_series(1, 1000);
    CREATE VIEW port.total AS SELECT count(*) FROM port.boats;
    CREATE MATERIALIZED VIEW port.opening AS SELECT made::text AS at FROM port.ledger LIMIT 1;
    ALTER VIEW port.total OWNER TO keeper; ALTER MATERIALIZED VIEW port.opening OWNER TO keeper;
    GRANT USAGE ON SCHEMA port TO PUBLIC;
    GRANT SELECT ON port.boats, port.total, port.opening TO "Web app";
    CREATE FUNCTION port.plan(query text) RETURNS SETOF text LANGUAGE plpgsql
      AS $$ BEGIN RETURN QUERY EXECUTE 'EXPLAIN (COSTS OFF) ' || query; END $$;
    REVOKE TEMPORARY ON DATABASE pgversus FROM PUBLIC;
    ALTER DATABASE pgversus SET random_page_cost = 1.1;
    ALTER DATABASE pgversus SET enable_bitmapscan = off;
    ALTER DATABASE pgversus SET work_mem = '5MB';
    ALTER DATABASE pgversus SET timezone = 'Asia/Tokyo';
    ALTER DATABASE pgversus SET app.token = 'hunter3';
    ALTER ROLE "Web app" SET search_path = "$user", port;
    ALTER ROLE "Web app" SET work_mem = '6MB';
    ALTER ROLE "Web app" SET app.pier = 1;
    ALTER ROLE "Web app" SET app.remote = 'host=a password=hunter4';
    ALTER ROLE "Web app" IN DATABASE pgversus SET app.pier = 3;
    ALTER ROLE crew SET enable_sort = off;
    SET timezone = 'Asia/Tokyo';
    REFRESH MATERIALIZED VIEW port.opening; ANALYZE"#;

const SEEN: [&str; 6] = [
    "SELECT string_agg(plan, ' ') FROM plan('SELECT * FROM boats ORDER BY id')",
    "SELECT count(*) || ' ' || sum(id) FROM boats",
    "SELECT count || at FROM total, opening",
    "SELECT concat(session_user, current_setting('work_mem'), current_setting('enable_sort'))",
    "SELECT concat(has_table_privilege('ledger', 'SELECT'), has_database_privilege(current_database(), 'TEMP'))",
    "SELECT string_agg(relname || relowner::regrole, ' ' ORDER BY relname) FROM pg_class WHERE relnamespace = 'port'::regnamespace",
];

#[test]
fn a_role_gets_the_plans_and_rows_that_it_had_on_the_server_that_was_dumped() {
    let sandbox = Sandbox::new();
    with_server(|server| {
        let mut admin = server.administer(DATABASE).unwrap();
        admin.query(HARBOUR).unwrap();
        admin.query("CREATE DATABASE other").unwrap();
        server.administer("other").unwrap().query("CREATE TABLE t ()").unwrap();
        save(
            server,
            &sandbox,
            "pg_dump -Fc -f app.dump; pg_dump -C -f app.sql; pg_dumpall -g -f globals.sql; pg_dumpall -c -f all.sql",
        );

        admin.query("ALTER ROLE \"Web app\" LOGIN CONNECTION LIMIT -1").unwrap();
        let mut target = server.target(DATABASE);
        target.user = "Web app".into();
        let mut app = target.connect().unwrap();
        assert_eq!(column(&mut app, SEEN[1]), ["609 1799250"]);
        let check = |sql: &str| require(&format!("({sql}) = $seen${}$seen$", column(&mut app, sql)[0]));
        sandbox.write("check.sql", SEEN.map(check).concat());
    });
    shell(
        &sandbox,
        "echo \"ALTER ROLE postgres NOSUPERUSER NOLOGIN; CREATE TABLESPACE fast LOCATION '/nowhere';
        ALTER ROLE \\\"Web app\\\" SET session_preload_libraries TO absent;\" >> globals.sql",
    );

    sandbox.write("cost.sql", require("current_setting('random_page_cost') = current_setting('test.cost')"));
    let report = sandbox.compare(
        "'18 test.cost=1.1' '18 test.cost=1.2 random_page_cost=1.2' --restore app.dump --globals globals.sql --role 'Web app' --tcp \
         -f check.sql -f cost.sql --job-command 'psql -f check.sql' -T 0.1 --rounds 1",
    );
    assert_eq!(finding(&report, "restore-failed"), None);
    let findings = report["findings"].to_string();
    for name in ["app.token", "app.remote", "session_preload_libraries"] {
        assert!(findings.contains(&format!("{name} (in the dump)")), "{findings}");
    }
    assert!(report["results"][0]["statements"][1].to_string().contains("boats_pier_id_idx"), "{report}");
    shell(&sandbox, "! grep -rlE 'hunter[0-9]' home/results.sqlite* home/datasets");
    let hash = shell(&sandbox, "grep 'Web app.*PASSWORD' globals.sql | grep -o 'SCRAM[^=]*'");
    shell(&sandbox, &format!("! grep -rlF '{}' home/results.sqlite* home/datasets", hash.trim()));

    let report = sandbox.compare("18 --restore all.sql --database pgversus --role 'Web app' -f check.sql --driver pgbench -T 1 --rounds 1");
    assert_eq!(finding(&report, "restore-failed"), None);

    // Without the globals, the roles are still there, and what was assumed about them is told.
    sandbox.write(
        "alone.sql",
        require(
            "SELECT (SELECT count(*) FROM port.boats) = 600 AND count = 6000 FROM port.total, port.opening",
        ),
    );
    let report = sandbox.compare(&format!("18 --restore app.sql --role 'Web app' -f alone.sql {BRIEFLY}"));
    let assumed = finding(&report, "restore-failed").unwrap();
    assert!(assumed.contains("keeper may read") && assumed.contains("is a member of crew"), "{assumed}");

    for (flags, expected) in [
        (
            "--restore app.sql --role web",
            "there is no role web, only Web app, auditor, crew, keeper and postgres",
        ),
        ("--role web", "only postgres"),
        ("--restore all.sql", "holds the databases other and pgversus"),
        ("--restore all.sql --database shop", "it holds other and pgversus"),
        ("--restore globals.sql", "--globals"),
        ("--restore app.sql --globals app.sql", "makes no role"),
        ("--globals globals.sql", "goes with --restore"),
    ] {
        sandbox.refuses(&format!("18 {flags} -f check.sql --dry-run"), &[expected]);
    }
    sandbox
        .refuses("'postgres://me@/db?host=/nowhere' --role web -f check.sql --dry-run", &["postgres://web@"]);
}
