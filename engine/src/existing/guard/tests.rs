use super::*;

fn passes(access: Access, shares_sessions: bool, sql: &str) -> bool {
    let property = Property {
        schemas: ["public", "My Sales"].map(String::from).into(),
        extensions: ["uuid-ossp".to_owned()].into(),
        objects: [("public", "t"), ("public", "ids"), ("My Sales", "t")]
            .map(|(schema, name)| (schema.into(), name.into()))
            .into(),
        of_extensions: [("public".to_owned(), "vector".to_owned())].into(),
    };
    let mut guard = Guard::new(access, shares_sessions, &property);
    sql.lines().try_for_each(|line| guard.line(line)).and_then(|()| guard.end_statement()).is_ok()
}

#[test]
fn the_ways_out_of_a_scratch_schema_are_refused() {
    for sql in [
        "DROP TABLE IF EXISTS Public\n. orders",
        "DELETE FROM \"My Sales\".t",
        "DO $$ BEGIN EXECUTE 'TRUNCATE \"public\".t'; END $$",
        "SELECT '--', 5 /* \" */ FROM public.t",
        "SELECT pg_catalog.set_config('search_path', '', false)",
        "set local search_path to public",
        "DISCARD ALL",
        "\\connect other",
        "DROP SCHEMA public CASCADE",
        "CREATE ROLE x",
        "ALTER DATABASE d SET work_mem = 1",
        "ALTER SYSTEM SET fsync = off",
        "\\set n 1\nVACUUM (FULL, PARALLEL 2);",
        "ANALYZE",
        "REINDEX DATABASE d",
        "DROP TABLE :schema.orders",
        "DROP TABLE :\"schema\".orders",
        "DO $$ BEGIN EXECUTE format('DROP TABLE %I.%I', a, b); END $$",
        "SELECT 'DROP TABLE ' || oid::regclass FROM pg_class \\gexec",
        "SELECT 'DROP TABLE public.t' \\gexec",
        "SELECT setval('public.ids', 1)",
        "SELECT $q$it's$q$, E'it\\'s', $$--$$; SELECT 'image/*'; VACUUM FULL;",
        "SELECT 1 AS a \\gset\nVACUUM;",
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity",
        "SELECT pg_stat_statements_reset()",
        "SELECT pg_drop_replication_slot('s')",
        "CREATE EXTENSION IF NOT EXISTS absent",
        "\\cd elsewhere",
        "DO $$ BEGIN EXECUTE 'delete from public.' || 't'; END $$",
        "DO $$ DECLARE s text := 'public'; BEGIN EXECUTE 'delete from ' || s || '.t'; END $$",
        "UPDATE pg_catalog.pg_settings SET setting = 'x' WHERE name = 'search_path'",
        "SELECT set_config(:name, 'x', false)",
        "SELECT lo_create(0)",
        "CREATE TABLE public.new ()",
        "SELECT 1 \\i other.sql",
    ] {
        assert!(!passes(Access::Scratch, false, sql), "{sql}");
    }
}

#[test]
fn ordinary_work_in_a_scratch_schema_passes() {
    let sql = "-- DROP DATABASE x; it's public.y\nCREATE TABLE t (role text, v public.vector, public int); /* ALTER SYSTEM */
            INSERT INTO t VALUES ('5\" disk; analyze'); VACUUM ANALYZE t; SET work_mem = 64; SHOW search_path;
            SELECT t.public, 1.5 FROM t, pg_catalog.pg_settings; EXPLAIN ANALYZE SELECT 1;
            INSERT INTO t VALUES ('create', 'user', 'drop database', 'www.public.com'); SELECT a OPERATOR(public.<->) b, :n.5;
            CREATE EXTENSION IF NOT EXISTS \"uuid-ossp\"; SELECT pg_terminate_backend(pg_backend_pid());
            SELECT format('CREATE TABLE t%s ()', 1) \\gexec
            SELECT count(public.id) FROM t AS public; ALTER TABLE t DROP role; CREATE TABLE u AS SELECT 'public.t';
            CREATE FUNCTION f() RETURNS void SET search_path FROM CURRENT AS $$ BEGIN RAISE NOTICE 'create user'; END $$";
    assert!(passes(Access::Scratch, false, sql));
}

#[test]
fn in_place_only_reads_unless_writes_are_allowed_and_never_reconfigures() {
    for sql in [
        "BEGIN READ WRITE",
        "SET default_transaction_read_only = off",
        "VACUUM t",
        "RESET ALL",
        "SELECT public.dblink_exec('dbname=a', :sql)",
        "SELECT * FROM dblink('dbname=a', 'DELETE FROM t RETURNING 1') AS t (n int)",
        "SELECT * FROM dblink('dbname=a', 'SELECT log_visit()') AS t (n int)",
        "COPY (SELECT 1) TO PROGRAM 'cat'",
        "COPY t TO\n'/tmp/t.csv'",
        "COPY t TO :file",
        "DO $$ BEGIN EXECUTE format('COPY (%s) TO %L', a, b); END $$",
        "DO $$ BEGIN q := 'COPY t TO ' || quote_literal(b); EXECUTE q; END $$",
        "DO $$ BEGIN IF a THEN ANALYZE t; END IF; END $$",
    ] {
        assert!(
            !passes(Access::ReadInPlace, false, sql) && passes(Access::WriteInPlace, false, sql),
            "{sql}"
        );
    }
    assert!(passes(
        Access::ReadInPlace,
        false,
        "SELECT * FROM public.orders WHERE mode IN ('read', 'write'); COPY (SELECT 1 FROM program) TO STDOUT;
         COPY (SELECT copy, 'copy to school', 'up to' FROM t WHERE a SIMILAR TO 'b') TO STDOUT; EXPLAIN ANALYZE SELECT 1"
    ));
    assert!(!passes(Access::WriteInPlace, false, "SELECT pg_reload_conf()"));
}

#[test]
fn a_sessions_state_is_refused_only_where_sessions_are_shared() {
    for sql in [
        "SET work_mem = 64",
        "PREPARE p AS SELECT 1",
        "SELECT set_config('a.b', 'true', false)",
        "SELECT pg_advisory_lock(1)",
        "CREATE TEMP TABLE t ()",
        "CREATE TABLE pg_temp.t ()",
    ] {
        assert!(
            !passes(Access::WriteInPlace, true, sql) && passes(Access::WriteInPlace, false, sql),
            "{sql}"
        );
    }
    assert!(passes(
        Access::WriteInPlace,
        true,
        "BEGIN; SET LOCAL work_mem = 64; UPDATE t\nSET a = 1; SELECT set_config('a.b', 'c', true); COMMIT"
    ));
}
