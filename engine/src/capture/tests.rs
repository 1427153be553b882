use super::*;

type SqlAndCsv = (String, String);

/// Also what was left out.
fn captured(log: impl AsRef<[u8]>) -> (Vec<SqlAndCsv>, Vec<(&'static str, u64)>) {
    let folder = tempfile::tempdir().unwrap();
    let [source, output] = ["source", "queries"].map(|name| folder.path().join(name));
    fs::write(&source, log).unwrap();
    let sources = vec![source.display().to_string()];
    let request =
        CaptureRequest { sources, time: None, database: None, user: None, encoding: None, most_queries: 50 };
    let done = capture(&request, &output).unwrap();
    let texts = |query: &WrittenQuery| {
        let path = output.join(&query.file);
        (
            fs::read_to_string(&path).unwrap(),
            fs::read_to_string(path.with_extension("csv")).unwrap_or_default(),
        )
    };
    (
        done.queries.iter().map(texts).collect(),
        done.left_out.iter().map(|(it, count)| (it.key(), *count)).collect(),
    )
}

/// A line that starts with a digit is that session's. One without a label is a statement.
fn log(lines: &[&str]) -> String {
    let line = |line: &&str| {
        let (session, text) = line.split_at(usize::from(line.starts_with(char::is_numeric)));
        let label = if text.contains(":  ") { "" } else { "LOG:  statement: " };
        format!("2026-12-29 04:02:09.482 UTC [7{session}] {label}{}\n", text.replace('\n', "\n\t"))
    };
    lines.iter().map(line).collect()
}

#[track_caller]
fn assert_one(lines: &[&str], sql: &str, csv: &str) {
    let (queries, _) = captured(log(lines));
    assert_eq!(queries, [(sql.to_owned(), csv.to_owned())]);
}

#[test]
fn constants_that_vary_become_parameters_of_their_own_type() {
    assert_one(
        &[
            "SELECT k * 1.5, j ->> 0, concat('a', s) FROM t WHERE d > now() - interval '1 day' AND k = -3 ORDER BY 2 LIMIT 5",
            "select k * 2.5, j ->> 0, concat('b', s) from t /* trace */ where d > now() - interval '2 h' and k = 5000000000 order by 2 limit 5;",
        ],
        "-- calls: 2\nSELECT k * $1::numeric, j ->> 0, concat($2::text, s) FROM t WHERE d > now() - $3::interval AND k = $4::bigint ORDER BY 2 LIMIT 5;\n",
        "$1,$2,$3,$4\n1.5,\"a\",\"1 day\",-3\n2.5,\"b\",\"2 h\",5000000000\n",
    );
}

#[test]
fn what_is_no_value_tells_queries_apart() {
    let lines = [
        "TABLE t ORDER BY 1",
        "TABLE t ORDER BY 2",
        "SELECT a::char(1)",
        "SELECT a::char(2)",
        "TABLE t ORDER BY 2",
    ];
    let (queries, _) = captured(log(&lines));
    assert_eq!((queries.len(), queries[0].0.as_str()), (4, "-- calls: 2\nTABLE t ORDER BY 2;\n"));
}

#[test]
fn lists_of_any_length_and_nulls_in_a_row_make_one_query() {
    assert_one(
        &[
            "DELETE FROM t WHERE a NOT IN (1, 2)",
            "LOG:  execute S_1: DELETE FROM t WHERE a NOT IN ($1, $2, 'c\"')",
            "DETAIL:  parameters: $1 = '3', $2 = NULL",
        ],
        "-- calls: 2\nDELETE FROM t WHERE a <> ALL ($1);\n",
        "$1\n\"{1,2}\"\n\"{\"\"3\"\",NULL,\"\"c\\\"\"\"\"}\"\n",
    );
    assert_one(
        &["INSERT INTO t VALUES (1, NULL, '')", "INSERT INTO t VALUES (NULL, true, 'a\nb')"],
        "-- calls: 2\nINSERT INTO t VALUES ($1::int, $2::boolean, $3);\n",
        "$1,$2,$3\n1,,\"\"\n,\"true\",\"a\nb\"\n",
    );
}

#[test]
fn transactions_of_two_sessions_stay_apart_and_keep_their_settings() {
    assert_one(
        &[
            "1SET search_path TO shop",
            "2SET search_path TO shop",
            "1BEGIN READ ONLY",
            "2START TRANSACTION READ ONLY",
            "1SAVEPOINT s77",
            "2SAVEPOINT s78",
            "2SELECT f(2)",
            "1SELECT f(1)",
            "1SELECT g(1)",
            "2SELECT g(2)",
            "2END",
            "1COMMIT",
        ],
        "-- calls: 2\nBEGIN;\nSET TRANSACTION READ ONLY;\nSET LOCAL search_path TO shop;\nSAVEPOINT s1;\nSELECT f($1::int);\nSELECT g($1::int);\nCOMMIT;\n",
        "$1\n2\n1\n",
    );
}

#[test]
fn a_prepared_statements_runs_are_those_of_its_body() {
    let detail = "DETAIL:  prepare: PREPARE p(text) AS SELECT f($1)";
    assert_one(
        &["PREPARE p(text) AS SELECT f($1)", "EXECUTE p('a')", detail, "EXECUTE p('b')", detail],
        "-- calls: 2\nSELECT f($1::text);\n",
        "$1\n\"a\"\n\"b\"\n",
    );
}

#[test]
fn what_cannot_be_replayed_is_counted() {
    let mut bytes = log(&[
        "COPY t FROM STDIN",
        "CREATE TABLE t ()",
        "SELECT 1 INTO u",
        "SELECT 1 / 0",
        "ERROR:  division by zero",
        "STATEMENT:  SELECT 1 / 0",
        "LOG:  execute a/b: SELECT f($1)",
        "DETAIL:  Parameters: $1 = 'abcd...'",
        "LOG:  execute fetch from a/b: SELECT f($1)",
        "2BEGIN",
        "2SELECT 2",
        "SELECT * FROM WHERE",
    ])
    .into_bytes();
    bytes.extend(b"\xff\xfe junk\n\0\0\0");
    bytes.extend(
        log(&["LOG:  execute a: SELECT f($1)", "DETAIL:  Parameters: $1 = 'whole'", "DELETE FROM t WHERE a"])
            .bytes(),
    );
    let (queries, left_out) = captured(&bytes[..bytes.len() - " WHERE a\n".len()]);
    assert_eq!(queries, [("-- calls: 2\nSELECT f($1);\n".to_owned(), "$1\n\"whole\"\n".to_owned())]);
    let expected = [
        ("failed", 1),
        ("copy", 1),
        ("ddl", 2),
        ("unfinished", 1),
        ("unparsed", 1),
        ("cut_off_parameters", 1),
    ];
    assert_eq!(left_out, [&expected[..], &[("unreadable_lines", 3)]].concat());
}

#[test]
fn no_password_reaches_the_folder() {
    let (queries, _) = captured(log(&[
        "ALTER ROLE a PASSWORD 'hunter2'",
        "SELECT 1 FROM users WHERE name = 'kept' AND password_hash = md5('hunter2') /* hunter2 */",
        "SELECT 2 FROM users WHERE 'hunter2' = u.pwd",
        "INSERT INTO a (name, \"Password\") VALUES ('kept', 'hunter2'), ('kept', lower('hunter2'))",
        "INSERT INTO b (name, passwd) SELECT n, 'hunter2' FROM t",
        "INSERT INTO users VALUES (1, 'hunter2')",
        "UPDATE a SET (name, secret) = ('kept', 'hunter2')",
        "UPDATE b SET settings = '{\"db\": {\"password\": \"hunter2\"}}'",
        "UPDATE c SET url = 'postgres://me:hunter2@host/db'",
        "SELECT * FROM dblink('host=h password=hunter2', 'SELECT 1') AS t (a int)",
        "SELECT check_login('me', 'hunter2')",
        "SELECT pgp_sym_encrypt(a, 'hunter2') FROM t",
        "SET app.jwt_secret = 'hunter2'",
        "LOG:  execute <unnamed>: UPDATE d SET api_key = $2 WHERE id = $1",
        "DETAIL:  parameters: $1 = '1', $2 = 'hunter2'",
    ]));
    let all = String::from_iter(queries.iter().map(|(sql, csv)| format!("{sql}{csv}")));
    assert_eq!((queries.len(), all.contains("hunter"), all.matches("kept").count()), (12, false, 3), "{all}");
}

#[test]
fn an_export_gives_its_calls_to_queries_whose_values_are_drawn() {
    let (queries, left_out) = captured(
        "\u{feff}Calls;Rows;Query;toplevel\r\n1.200;2400;\"SELECT a FROM t\r\nWHERE b IN ($1 /*, ... */) AND c = $2\";t\r\n\
         300;600;SELECT a FROM t WHERE b IN ($1, $2, $3) AND c = $4;t\r\n7;0;BEGIN;t\r\n9;0;SELECT $1;f\r\n",
    );
    let sql = "-- calls: 1500\n-- rows per call: 2\n-- values: drawn from the data\nSELECT a FROM t\nWHERE b = ANY ($1) AND c = $2;\n";
    assert_eq!(queries, [(sql.to_owned(), String::new())]);
    assert_eq!(left_out, [("transaction_control", 7), ("nested", 9)]);
}

#[test]
fn a_statement_nested_past_the_parsers_limit_is_left_out() {
    let deep = format!("SELECT {}1{}", "f(".repeat(40_000), ")".repeat(40_000));
    let long = format!("SELECT a{}", "+a".repeat(100_000));
    let (queries, _) = captured(log(&[&deep, &long, "SELECT 1", "SELECT 1"]));
    assert_eq!(queries[0].0, "-- calls: 2\nSELECT 1;\n");
}
