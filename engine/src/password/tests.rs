use super::*;
use proptest::prelude::*;

/// In each form, X is the password.
#[track_caller]
fn hides(hide: fn(&str) -> String, password: &str, forms: &[&str]) {
    for form in forms {
        let hidden = form.replace('X', HIDDEN);
        assert_eq!(hide(&form.replace('X', password)), hidden);
    }
}

#[test]
fn sql_loses_its_passwords_and_nothing_else() {
    for hide in [hide, hide_in_sql] {
        hides(
            hide,
            "s3(c@r;é",
            &[
                "SELECT dblink('host=a password=X', 'SELECT 1')",
                "SELECT dblink($$host=a password = X$$, $q$ALTER ROLE a PASSWORD $$X$$$q$)",
                "SELECT dblink('password = ''X'' host=a'), 'postgres://:X@h/d?user=a@b', 'h?pass%77ord=X&a=b'",
                "ALTER ROLE a PASSWORD /* new */ E'X'; OPTIONS (\"password\" 'X', api_key $a$X$a$)",
                "DO $$ DECLARE db_pass text := 'X'; BEGIN RETURN 'ALTER ROLE a PASSWORD ''X'''; END $$",
                "SET app.token TO 'X'; SELECT set_config('app.pwd', 'X', false), 'password=' || 'X'",
                "SELECT '{\"password\": \"X\"}' -- postgres://me:X@h\n/* /* password=X*/ */",
                "\\set password 'X'\n\\shell psql --password 'X' -f a\nCOPY t FROM PROGRAM 'PGPASSWORD=\"X\" a'",
                "COPY t FROM stdin;\nit's\n\\.\nALTER ROLE a PASSWORD 'X'",
            ],
        );
        hides(hide, "a''b c", &["ALTER ROLE a PASSWORD 'X'", "ALTER ROLE a PASSWORD 'X"]);
        hides(hide, r"a\''b c", &["SELECT 'password=''X'' host=a'"]);
    }
    hides(
        hide_in_sql,
        "abc",
        &["SELECT 1 WHERE password = crypt('X', password) OR pwd = md5('X') OR passwd = U&'X'"],
    );
    assert_eq!(hide_in_sql("SET LOCAL app.pwd = abc;"), "SET LOCAL app.pwd = \"(hidden)\";");
}

#[test]
fn sql_that_only_mentions_passwords_is_kept() {
    for text in [
        "UPDATE u SET password=:p, password=md5(a), password = '', pwd = ':p', pass = $1 WHERE password=other",
        "SELECT password_hash, 'password', 'a', 'http://a:1/b@c', 'password=' || p, format('password=%s', p)",
        "SET password_encryption = 'md5'; SET app.bypass = 'x'; SET app.token = :t; SET app.pwd TO DEFAULT",
        "CREATE FUNCTION f() AS $$ BEGIN RETURN password = given; END $$; EXECUTE 'SELECT password = a'",
        "ALTER ROLE a PASSWORD :'p'; ALTER ROLE a PASSWORD NULL; SELECT password = md5('user' || :id)",
        "\\set token random(1, 9)\n\\set pass 2\nSELECT :pass, 'a' WHERE token = 'word'; -- password = :p, too",
        "\\shell PGPASSWORD=$P psql\nSELECT 'password=:p host=a', 'password=(hidden)'",
    ] {
        assert_eq!(hide_in_sql(text), text);
    }
}

#[test]
fn a_message_may_have_stray_quotes() {
    hides(hide, r"a\'b c", &["it can't use host=a password='X' user=b"]);
    hides(hide, "a/b@c", &["it's postgres://me:X@h/d", "PGPASSWORD=X psql", "Uid=a;Pwd={X};"]);
}

#[test]
fn commands_are_read_as_the_shell_reads_them() {
    hides(
        hide_in_command,
        "s3cr3t",
        &[
            "cd a;PGPASSWORD=\"X\" psql",
            "tool --password X --api-key='X'",
            "psql \"host=a password = X\" -c \"ALTER ROLE a PASSWORD 'X'\"",
            "echo $(psql postgres://:X@h) && sh -c 'tool --db-pass X'",
            "psql <<END\nALTER ROLE a PASSWORD 'X'\nEND\nPGPASSWORD=X psql",
        ],
    );
    hides(hide_in_command, "$ecret word", &["PGPASSWORD='X' psql"]);
    for command in [
        "PGPASSWORD=\"$(cat p)\" psql --no-password db --password -f a; PGPASSWORD= psql",
        "sysbench --pgsql-password=$PGPASSWORD --password \"${P}\" --password-file p --bypass x",
        "psql \"password=$P host=$H\" postgres://$U:$P@$H --command='SELECT 1 FROM u WHERE password=other'",
        "psql <<END\nSELECT 1 FROM u WHERE password=other\nEND",
    ] {
        assert_eq!(hide_in_command(command), command);
    }
}

#[test]
fn names_are_judged_by_their_endings() {
    assert!(
        ["app.db_pass", "app.pwd", "dbPass", "pw", "Password2", "api-key"].into_iter().all(is_a_secrets_name)
    );
    assert!(
        !["bypass", "password_encryption", "passfile", "sort_key", ""].into_iter().any(is_a_secrets_name)
    );
}

#[test]
fn deep_quoting_ends() {
    for opening in ["--", "$(", "/*", "\\! "] {
        let text = opening.repeat(20_000) + " password=X";
        assert!(!hide(&text).contains('X') && !hide_in_command(&text).contains('X'));
    }
}

proptest! {
    #[test]
    fn no_text_is_too_broken(
        text in r#"(password|SET a\.pwd|\\set |\\! |from stdin|://|\$\$|--|/\*|\*/|<<|\$\{|[eé'"`=:@$(){}\\ \n]){0,16}"#
    ) {
        let _ = (hide(&text), hide_in_sql(&text), hide_in_command(&text), possible_start(&text));
    }
}
