//! Tells what a statement is, and parts it from its values.

use super::form::{StatementForm, hash_of};
use super::omission::Omission;
use super::skeleton::{Bound, Skeleton};
use super::tokens::{Lexeme, SqlToken, openings, tokens};
use super::values::CallValues;
use postgres_protocol::escape::escape_literal;
use std::collections::HashMap;
use std::rc::Rc;

pub const LARGEST_STATEMENT: usize = 256_000;
/// The forms that are known are forgotten once they take this much.
const MOST_BYTES: usize = 16 << 20;
/// In the names of settings that bear on a query's tables, rows, plan or commit.
const SETTINGS_THAT_MATTER: [&str; 11] = [
    "search_path",
    "schema",
    "role",
    "work_mem",
    "enable_",
    "_cost",
    "jit",
    "parallel",
    "plan_cache_mode",
    "collapse_limit",
    "synchronous_commit",
];

/// One call of a statement.
#[derive(Clone)]
pub struct Call {
    pub form: Rc<StatementForm>,
    pub values: CallValues,
}

pub enum Logged {
    Query(Call),
    /// With its modes, such as the isolation level.
    Begin(Option<Call>),
    End {
        commits: bool,
        is_chained: bool,
    },
    /// The command, and the savepoint's name.
    Savepoint(&'static str, String),
    /// A `SET LOCAL` that does the same. Without one, the setting is reset, and with no name, all are.
    Set {
        name: String,
        is_local: bool,
        call: Option<Call>,
    },
    LeftOut(Omission),
}

#[derive(Default)]
pub struct StatementReader {
    /// By skeleton, and by id. None if the parser refuses it.
    forms: HashMap<u64, Option<Rc<StatementForm>>>,
    /// By query id and signature.
    by_query_id: HashMap<u64, Rc<StatementForm>>,
    bytes: usize,
}

impl StatementReader {
    /// Each statement of a message. `query_id` is the server's, where the log has it.
    pub fn read_all(&mut self, sql: &str, bound: &[Bound], query_id: Option<i64>) -> Vec<Logged> {
        if sql.len() > LARGEST_STATEMENT {
            return vec![Logged::LeftOut(Omission::TooLarge)];
        }
        let all = tokens(sql);
        let own = &all[..all.iter().rposition(|token| !token.is(";")).map_or(0, |last| last + 1)];
        if own.is_empty() {
            return Vec::new();
        }
        if !own.iter().any(|token| token.is(";")) {
            return vec![self.read(sql, own, bound, query_id)];
        }
        match pg_query::split_with_parser(sql) {
            Ok(parts) => parts.into_iter().map(|part| self.read(part, &tokens(part), bound, None)).collect(),
            Err(_) => vec![Logged::LeftOut(Omission::Unparsed)],
        }
    }

    fn read(&mut self, sql: &str, tokens: &[SqlToken], bound: &[Bound], query_id: Option<i64>) -> Logged {
        let Some(at) = tokens.iter().position(|token| token.lexeme == Lexeme::Word) else {
            return Logged::LeftOut(Omission::Unparsed);
        };
        let (first, rest) = (tokens[at].text.to_ascii_lowercase(), &tokens[at + 1..]);
        let says = |word: &str| rest.iter().any(|token| token.is(word));
        let last_name = || tokens.last().map(SqlToken::name).unwrap_or_default();
        Logged::LeftOut(match first.as_str() {
            "select" if makes_a_table(tokens) => Omission::Ddl,
            "update" | "delete" if rest.windows(2).any(|two| two[0].is("current") && two[1].is("of")) => {
                Omission::Cursor
            }
            "select" | "insert" | "update" | "delete" | "with" | "merge" | "values" | "table" | "call" => {
                return self
                    .call(sql, tokens, bound, query_id)
                    .map_or(Logged::LeftOut(Omission::Unparsed), Logged::Query);
            }
            "commit" | "rollback" if says("prepared") => Omission::SessionCommand,
            "rollback" if says("to") => return Logged::Savepoint("ROLLBACK TO", last_name()),
            "savepoint" => return Logged::Savepoint("SAVEPOINT", last_name()),
            "release" => return Logged::Savepoint("RELEASE", last_name()),
            "commit" | "end" | "rollback" | "abort" => {
                let commits = ["commit", "end"].contains(&first.as_str());
                return Logged::End { commits, is_chained: says("chain") && !says("no") };
            }
            "prepare" if rest.first().is_some_and(|it| it.is("transaction")) => {
                return Logged::End { commits: true, is_chained: false };
            }
            "begin" | "start" => {
                let modes =
                    Vec::from_iter(rest.iter().skip_while(|it| it.is_among(&["work", "transaction"])));
                let modes = Vec::from_iter(modes.iter().map(|it| it.text.to_uppercase())).join(" ");
                return Logged::Begin(
                    (!modes.is_empty()).then(|| Call::plain(&format!("SET TRANSACTION {modes}"))),
                );
            }
            "set" => return self.setting(sql, rest).unwrap_or(Logged::LeftOut(Omission::SessionCommand)),
            "reset" | "discard" if says("all") => {
                return Logged::Set { name: String::new(), is_local: false, call: None };
            }
            "reset" => {
                return Logged::Set {
                    name: rest.iter().map(SqlToken::name).collect(),
                    is_local: false,
                    call: None,
                };
            }
            "lock" if pg_query::split_with_parser(sql).is_ok() => {
                return Logged::Query(Call::plain(&words(sql, tokens)));
            }
            "copy" => Omission::Copy,
            "declare" | "fetch" | "move" | "close" => Omission::Cursor,
            "vacuum" | "analyze" | "analyse" | "cluster" | "reindex" | "checkpoint" | "refresh"
            | "explain" | "do" => Omission::Maintenance,
            "show" | "discard" | "prepare" | "execute" | "deallocate" | "listen" | "unlisten" | "notify"
            | "load" => Omission::SessionCommand,
            "create" | "alter" | "drop" | "truncate" | "grant" | "revoke" | "comment" | "security"
            | "import" | "reassign" => Omission::Ddl,
            _ => Omission::Unparsed,
        })
    }

    fn call(
        &mut self,
        sql: &str,
        tokens: &[SqlToken],
        bound: &[Bound],
        query_id: Option<i64>,
    ) -> Option<Call> {
        let skeleton = Skeleton::of(tokens);
        let mut form = self.form(skeleton.hash, sql, tokens, &skeleton)?;
        let id = StatementForm::id_of(tokens, &skeleton, &form.fixed);
        if id != form.id {
            form = self.form(id, sql, tokens, &skeleton)?;
        }
        let mut values = CallValues::default();
        form.gaps.iter().try_for_each(|gap| {
            skeleton.places.get(gap.place).map(|it| it.read(tokens, bound, &mut values))
        })?;
        // The id is the same for other aliases, and with or without a table's schema.
        if let Some(query_id) = query_id.filter(|id| *id != 0) {
            let key = hash_of((query_id, form.signature, form.gaps.len()));
            form = self
                .by_query_id
                .entry(key)
                .or_insert_with(|| {
                    self.bytes += size_of::<(u64, usize)>() * 2;
                    form
                })
                .clone();
        }
        Some(Call { form, values })
    }

    fn form(
        &mut self,
        key: u64,
        sql: &str,
        tokens: &[SqlToken],
        skeleton: &Skeleton,
    ) -> Option<Rc<StatementForm>> {
        if self.bytes > MOST_BYTES {
            *self = StatementReader::default();
        }
        let parse = || {
            let form = StatementForm::of(sql, tokens, skeleton);
            self.bytes += form.as_ref().map_or(size_of::<StatementForm>(), StatementForm::bytes);
            form.map(Rc::new)
        };
        self.forms.entry(key).or_insert_with(parse).clone()
    }

    /// `rest` follows the SET.
    fn setting(&mut self, sql: &str, rest: &[SqlToken]) -> Option<Logged> {
        let is_local = rest.first()?.is("local");
        let rest = &rest[usize::from(is_local || rest[0].is("session"))..];
        if rest.iter().any(|token| token.lexeme == Lexeme::Parameter)
            || pg_query::split_with_parser(sql).is_err()
        {
            return None;
        }
        if rest.first()?.is_among(&["transaction", "constraints"]) && !rest.iter().any(|it| it.is("snapshot"))
        {
            let call = Call::plain(&format!("SET {}", words(sql, rest)));
            return Some(Logged::Set { name: rest[0].name(), is_local: true, call: Some(call) });
        }
        let end = rest.iter().position(|token| token.is_among(&["=", "to"])).unwrap_or(1);
        let name = String::from_iter(rest[..end].iter().map(SqlToken::name));
        let call = match &rest[end..] {
            [_, value] if value.is("default") => None,
            // An application's own, such as the tenant for a policy. As an argument, its value can vary.
            [_, value] if name.contains('.') => {
                let sql = format!(
                    "SELECT set_config({}, {}, true)",
                    escape_literal(&name),
                    escape_literal(&value.value())
                );
                Some(self.call(&sql, &tokens(&sql), &[], None)?)
            }
            _ if SETTINGS_THAT_MATTER.iter().any(|part| name.contains(part)) => {
                Some(Call::plain(&format!("SET LOCAL {}", words(sql, rest))))
            }
            _ => return None,
        };
        Some(Logged::Set { name, is_local, call })
    }
}

impl Call {
    pub fn plain(sql: &str) -> Self {
        Call { form: Rc::new(StatementForm::plain(sql)), values: CallValues::default() }
    }
}

fn makes_a_table(tokens: &[SqlToken]) -> bool {
    tokens.iter().position(|token| token.is("into")).is_some_and(|at| openings(tokens)[at].is_none())
}

/// On one line, and without comments.
fn words(sql: &str, tokens: &[SqlToken]) -> String {
    let word = |token: &SqlToken| match sql[..token.start].ends_with([' ', '\n', '\t', '\r', '/']) {
        true => format!(" {}", token.text),
        false => token.text.to_owned(),
    };
    String::from_iter(tokens.iter().map(word)).trim_start().to_owned()
}
