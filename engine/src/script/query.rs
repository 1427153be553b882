//! A query file as a script: plain SQL with `$1` parameters, in a transaction that is rolled back unless it is in a mix.

use super::draw::{Draw, QueryValues};
use super::error::{Problem, ScriptError, count_newlines};
use super::lexer::{Nesting, skip_while, token_end};
use super::{Action, Command, MAX_COMMANDS, Names, Script, Slot, Sql, words_of};
use std::ops::Range;

/// The protocol's limit.
const MOST_PARAMETERS: usize = 65_535;

/// Its place in the file, and each `$n` with its place.
struct QueryStatement {
    range: Range<usize>,
    mentions: Vec<(Range<usize>, usize)>,
}

impl Script {
    /// Unless it `commits`, everything goes in one pipeline, so that the transaction costs no round trip.
    pub fn of_query(
        name: &str,
        text: &str,
        values: QueryValues,
        commits: bool,
        names: &mut Names,
    ) -> Result<Self, ScriptError> {
        let text = &text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n");
        let (statements, rolls_back) = split(text).map_err(|problem| problem.locate(name, text, 1))?;
        let highest = statements.iter().flat_map(|it| &it.mentions).map(|(_, number)| *number).max();
        let slots =
            Vec::from_iter((1..=highest.unwrap_or(0)).map(|number| names.intern(&format!("${number}"))));

        let (mut own, mut line, mut counted) = (Vec::new(), 1, 0);
        for QueryStatement { range, mentions } in statements {
            line += count_newlines(&text[counted..range.start]);
            counted = range.start;
            let written = &text[range.clone()];
            let mentions = mentions.iter().map(|(place, number)| {
                (place.start - range.start..place.end - range.start, slots[number - 1])
            });
            let rewritten = modes_of(written).or_else(|| made_local(written).filter(|_| commits));
            let sql = Sql::with_parameters(rewritten.unwrap_or(written.to_owned()), mentions);
            let first_line =
                sql.text().lines().next().unwrap_or_default().trim_end().chars().take(127).collect();
            own.push(Command { line, first_line, action: Action::Sql(sql) });
        }
        let Some(last) = own.last().cloned() else {
            let message = "the file holds no statement".to_owned();
            return Err(ScriptError::of_whole_script(name, message, "write a query in it, or move it away"));
        };
        // Trouble shows when the pipeline ends, and is to be told as the query's.
        let around = |action| Command { action, ..last.clone() };
        let plain = |text: &str| Action::Sql(Sql::with_parameters(text.to_owned(), []));
        let draw = Action::Draw(Draw { slots, values, commits });
        let (before, after) = match (commits, rolls_back) {
            (false, _) => (
                vec![draw, Action::StartPipeline, plain("BEGIN")],
                vec![plain("ROLLBACK"), Action::EndPipeline],
            ),
            (true, false) if own.len() == 1 => (vec![draw], Vec::new()),
            (true, _) => {
                (vec![draw, plain("BEGIN")], vec![plain(if rolls_back { "ROLLBACK" } else { "COMMIT" })])
            }
        };
        let [before, after] = [before, after].map(|actions| Vec::from_iter(actions.into_iter().map(around)));
        Ok(Script { name: name.to_owned(), commands: [&before[..], &own, &after].concat() })
    }

    /// `$1` up to the highest of a query.
    pub fn parameters_to_draw(&self) -> &[Slot] {
        match self.commands.first().map(|command| &command.action) {
            Some(Action::Draw(draw)) => &draw.slots,
            _ => &[],
        }
    }

    /// For each of those, the column that it is first compared with or assigned to.
    pub fn compared_columns(&self) -> Vec<Option<String>> {
        let column =
            |slot: &Slot| self.statements().find_map(|sql| sql.column_before(*slot)).map(str::to_owned);
        self.parameters_to_draw().iter().map(column).collect()
    }

    pub fn statements(&self) -> impl Iterator<Item = &Sql> {
        self.commands.iter().filter_map(|command| match &command.action {
            Action::Sql(sql) => Some(sql),
            _ => None,
        })
    }
}

/// The file's own BEGIN and COMMIT are left out. Also returns whether it has a ROLLBACK.
fn split(text: &str) -> Result<(Vec<QueryStatement>, bool), Problem> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    let (mut statements, mut open, mut nesting) = (Vec::new(), None::<QueryStatement>, Nesting::default());
    while at < bytes.len() {
        let (mut end, mut number) = (token_end(bytes, at), None);
        match &bytes[at..] {
            [b'\\', ..] => {
                let problem = Problem::new(at, "a query file is plain SQL, without backslash commands");
                return Err(problem.hint("take the line out; a pgbench script goes with -f"));
            }
            [b'$', b'0'..=b'9', ..] => {
                end = skip_while(bytes, at + 1, |byte| byte.is_ascii_digit());
                let parsed = text[at + 1..end].parse().ok().filter(|it| (1..=MOST_PARAMETERS).contains(it));
                let problem = || Problem::new(at, format!("parameters go from $1 to ${MOST_PARAMETERS}"));
                number = Some(parsed.ok_or_else(problem)?);
            }
            _ => {}
        }
        let token = &bytes[at..end];
        if token.contains(&0) {
            return Err(Problem::new(at, "the file contains a NUL byte").hint("save it as UTF-8"));
        }
        if token == b";" && nesting.is_outermost() {
            statements.extend(open.take());
            nesting = Nesting::default();
        } else if !(token.trim_ascii().is_empty() || token.starts_with(b"--") || token.starts_with(b"/*")) {
            nesting.note(token);
            let statement = open.get_or_insert(QueryStatement { range: at..end, mentions: Vec::new() });
            statement.range.end = end;
            statement.mentions.extend(number.map(|number| (at..end, number)));
        }
        if statements.len() > MAX_COMMANDS {
            return Err(Problem::new(at, format!("the file has more than {MAX_COMMANDS} statements")));
        }
        at = end;
    }
    statements.extend(open);
    let sql = |statement: &QueryStatement| &text[statement.range.clone()];
    let is_a_rollback = |sql: &str| {
        frames_a_transaction(sql) && words_of(sql).any(|word| word == "rollback" || word == "abort")
    };
    let rolls_back = statements.iter().any(|statement| is_a_rollback(sql(statement)));
    statements
        .retain(|statement| modes_of(sql(statement)).is_some() || !frames_a_transaction(sql(statement)));
    if let Some(statement) =
        statements.iter().find(|it| words_of(sql(it)).next().is_some_and(|word| word == "prepare"))
    {
        let problem = Problem::new(
            statement.range.start,
            "PREPARE outlasts the rollback, so the file could run only once",
        );
        return Err(problem.hint("write the query itself, and pass -M prepared"));
    }
    Ok((statements, rolls_back))
}

/// For a SET that would outlast a commit, and reach the connection's other queries.
fn made_local(sql: &str) -> Option<String> {
    let words = Vec::from_iter(words_of(sql).take(2));
    let rest = match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["set", "local" | "transaction" | "constraints"] => return None,
        ["set", "session"] => &sql[sql.to_ascii_lowercase().find("session")? + "session".len()..],
        ["set", _] => &sql["set".len()..],
        _ => return None,
    };
    (!sql.contains('$')).then(|| format!("SET LOCAL{rest}"))
}

/// For a BEGIN that has some, such as an isolation level, the statement that sets them.
fn modes_of(sql: &str) -> Option<String> {
    let mut words = words_of(sql);
    words.next().filter(|first| first == "begin" || first == "start")?;
    let modes = Vec::from_iter(words.skip_while(|word| word == "work" || word == "transaction")).join(" ");
    (!modes.is_empty() && !sql.contains('$')).then(|| format!("SET TRANSACTION {modes}"))
}

fn frames_a_transaction(sql: &str) -> bool {
    let words = Vec::from_iter(words_of(sql).take(3));
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["rollback", ref rest @ ..] => !rest.contains(&"to"),
        ["begin" | "start" | "commit" | "end" | "abort", ..] | ["prepare", "transaction", ..] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each statement as it is sent, with the parameters that it gets.
    fn sent(text: &str) -> Vec<String> {
        sent_if(text, false)
    }

    fn sent_if(text: &str, commits: bool) -> Vec<String> {
        let mut names = Names::new();
        let script = Script::of_query("q.sql", text, QueryValues::default(), commits, &mut names).unwrap();
        let show = |sql: &Sql| {
            let given = sql.parameters().iter().map(|slot| format!(" <- {}", names.name(*slot)));
            sql.parameterised().to_owned() + &String::from_iter(given)
        };
        script.statements().map(show).collect()
    }

    #[test]
    fn colons_strings_and_comments_stay_as_written() {
        let sql = "SELECT to_char(a, 'HH24:MI;$2'), b[c:d], $x$ $3; $x$, e$4 /* $5; */ FROM t WHERE a = $1";
        assert_eq!(
            sent(&format!("-- $9\r\n{sql}; -- end\r\n")),
            ["BEGIN", &format!("{sql} <- $1"), "ROLLBACK"]
        );
    }

    #[test]
    fn each_statement_gets_only_its_own_parameters_and_nothing_is_committed() {
        assert_eq!(
            sent(
                "begin; SELECT $3, $1, $3; ROLLBACK TO a; UPDATE t SET a = $2; Commit; PREPARE TRANSACTION 'x'"
            )[1..],
            ["SELECT $1, $2, $1 <- $3 <- $1", "ROLLBACK TO a", "UPDATE t SET a = $1 <- $2", "ROLLBACK"]
        );
    }

    #[test]
    fn in_a_mix_it_ends_as_the_file_says_and_leaves_no_setting() {
        assert_eq!(sent_if("BEGIN; TABLE t; END", true), ["TABLE t"]);
        assert_eq!(sent_if("TABLE t; rollback", true), ["BEGIN", "TABLE t", "ROLLBACK"]);
        assert_eq!(
            sent_if("set jit = on; TABLE t", true),
            ["BEGIN", "SET LOCAL jit = on", "TABLE t", "COMMIT"]
        );
    }

    #[test]
    fn a_transactions_modes_are_kept() {
        assert_eq!(
            sent("BEGIN WORK ISOLATION LEVEL Serializable, READ ONLY; TABLE t")[1],
            "SET TRANSACTION isolation level serializable read only"
        );
    }

    #[test]
    fn what_is_no_query_is_refused_with_its_line() {
        for (text, start) in [
            ("SELECT 1;\n\\timing", "q.sql:2: a query"),
            ("\nSELECT $0", "q.sql:2: param"),
            ("PREPARE p AS SELECT 1; EXECUTE p", "q.sql:1: PREPARE"),
            ("-- ;", "q.sql:1: the file"),
        ] {
            let error = Script::of_query("q.sql", text, QueryValues::default(), false, &mut Names::new())
                .unwrap_err();
            assert!(error.to_string().starts_with(start), "{error}");
        }
    }
}
