//! Parses one meta command.

use super::digits::MOST_GROUPS;
use super::error::{Problem, quoted};
use super::lexer::{is_space, skip_while};
use super::word::{Word, skip_separators};
use super::{Action, Capture, Expr, Names, Shell, Sleep, Slot};
use std::ops::Range;

const COMMANDS: [&str; 13] = [
    "set",
    "if",
    "elif",
    "else",
    "endif",
    "gset",
    "aset",
    "sleep",
    "shell",
    "setshell",
    "startpipeline",
    "syncpipeline",
    "endpipeline",
];

/// The psql commands likeliest to be left in a script that was first tried there.
const PSQL_COMMANDS: &str = "! a bind c cd connect conninfo copy crosstabview d d+ df di dn dt du echo encoding \
    g gdesc getenv gexec gx i include ir l o out parse prompt pset q qecho quit restrict setenv t timing \
    unrestrict unset warn watch x";

pub(super) enum Meta {
    /// A command of its own. The loader fills in where a branch leads.
    Action(Action),
    /// Belongs to the SQL command before it.
    Capture(Capture),
}

struct Words<'a> {
    /// The script, up to the end of the command.
    text: &'a str,
    position: usize,
}

impl<'a> Iterator for Words<'a> {
    type Item = Word<'a>;

    fn next(&mut self) -> Option<Word<'a>> {
        let bytes = self.text.as_bytes();
        let offset = skip_separators(bytes, self.position);
        self.position = skip_while(bytes, offset, |byte| !is_space(byte));
        if self.position > offset && bytes[self.position - 1..].starts_with(b"\\\n") {
            self.position -= 1;
        }
        let text = &self.text[offset..self.position];
        (!text.is_empty()).then_some(Word { text, offset })
    }
}

impl<'a> Words<'a> {
    fn required(&mut self, what: &str, usage: &str) -> Result<Word<'a>, Problem> {
        self.next().ok_or_else(|| {
            Problem::new(self.text.len(), format!("missing {what}")).hint(format!("write {usage}"))
        })
    }

    fn expression(&mut self, names: &mut Names) -> Result<Expr, Problem> {
        let start = std::mem::replace(&mut self.position, self.text.len());
        Expr::parse(self.text, start, names)
    }

    fn shell(&mut self, target: Option<Slot>, usage: &str, names: &mut Names) -> Result<Action, Problem> {
        let program = self.required("shell command", usage)?;
        Shell::parse(target, std::iter::once(program).chain(self), names).map(Action::Shell)
    }

    fn capture(&mut self, all: bool) -> Result<Capture, Problem> {
        let prefix = self.next();
        prefix.map(Word::check_name).transpose()?;
        Ok(Capture { prefix: prefix.map_or("", |word| word.text).to_owned(), all })
    }
}

/// Parses the command at `range` of `script`, which starts with its backslash.
pub(super) fn parse(script: &str, range: Range<usize>, names: &mut Names) -> Result<Meta, Problem> {
    let text = &script[..range.end];
    let mut words = Words { text, position: range.start + 1 };
    command(&mut words, names)
        .and_then(|meta| match words.next() {
            Some(extra) => {
                Err(Problem::new(extra.offset, format!("unexpected argument {}", quoted(extra.text))))
            }
            None => Ok(meta),
        })
        .map_err(|problem| blame_sql_habits(problem, text, range.start))
}

fn command(words: &mut Words, names: &mut Names) -> Result<Meta, Problem> {
    let name = words
        .required("command after the backslash", "a meta command such as \\set, or remove the backslash")?;
    let action = match name.text.to_ascii_lowercase().as_str() {
        "set" => {
            let target = words.required("variable name", "\\set NAME EXPRESSION")?;
            Action::Set(target.variable(names)?, words.expression(names)?)
        }
        "setdigits" => {
            let usage = "\\setdigits NAME GROUPS";
            let target = words.required("variable name", usage)?.variable(names)?;
            let groups = words.required("number of groups", usage)?;
            let count = groups.text.parse().ok().filter(|count| (1..=MOST_GROUPS).contains(count));
            let problem =
                || Problem::new(groups.offset, format!("the groups are a number from 1 to {MOST_GROUPS}"));
            Action::SetDigits(target, count.ok_or_else(problem)?)
        }
        "if" => Action::If { condition: words.expression(names)?, otherwise: 0 },
        "elif" => Action::Elif { condition: words.expression(names)?, otherwise: 0, end: 0 },
        "else" => Action::Else { end: 0 },
        "endif" => Action::EndIf,
        "gset" => return words.capture(false).map(Meta::Capture),
        "aset" => return words.capture(true).map(Meta::Capture),
        "sleep" => {
            let amount = words.required("time to sleep", "\\sleep NUMBER [us|ms|s]")?;
            Action::Sleep(Sleep::parse(amount, words.next(), names)?)
        }
        "shell" => words.shell(None, "\\shell COMMAND", names)?,
        "setshell" => {
            let usage = "\\setshell NAME COMMAND";
            let target = words.required("variable name", usage)?.variable(names)?;
            words.shell(Some(target), usage, names)?
        }
        "startpipeline" => Action::StartPipeline,
        "syncpipeline" => Action::SyncPipeline,
        "endpipeline" => Action::EndPipeline,
        lowercase => return Err(unknown_command(name, lowercase)),
    };
    Ok(Meta::Action(action))
}

fn unknown_command(name: Word, lowercase: &str) -> Problem {
    let problem = Problem::new(name.offset, format!("unknown meta command {}", quoted(name.text)));
    if PSQL_COMMANDS.split(' ').any(|known| known == lowercase) {
        problem.hint(format!("\\{lowercase} belongs to psql, and a benchmark script cannot use it"))
    } else if lowercase == "setrandom" {
        problem.hint("write \\set NAME random(LOW, HIGH)")
    } else {
        problem.suggest(lowercase, "\\", COMMANDS)
    }
}

/// A comment or a `;` shows up as all sorts of errors, whose own hints would mislead.
fn blame_sql_habits(problem: Problem, text: &str, start: usize) -> Problem {
    // A comment that starts after the fault is not its cause.
    let read = &text[start..text.ceil_char_boundary(problem.offset + 2)];
    let culprit = text[problem.offset..].trim_ascii_end();
    let is_last_word = culprit.strip_suffix(';').is_some_and(|word| !word.contains([' ', '\t', '(']));
    if read.contains("--") || read.contains("/*") {
        problem.hint("a meta command has no comments; put the comment on a line of its own")
    } else if is_last_word || culprit.starts_with(';') {
        problem.hint("a meta command takes no closing ;")
    } else {
        problem
    }
}
