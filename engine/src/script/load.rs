//! Turns a script's text into commands: numbers their lines, attaches captures, links branches.

use super::command::Script;
use super::error::{Problem, ScriptError, count_newlines};
use super::lexer::{Lexer, ScriptPiece};
use super::meta::{self, Meta};
use super::{Action, Capture, Command, Names, Sql};
use anyhow::Result;

/// The size of the largest script.
pub const MAX_SCRIPT_BYTES: usize = 4 << 20;
/// The most commands in a script. The size alone would let a file of `;` take a gigabyte.
pub const MAX_COMMANDS: usize = 100_000;
/// How deeply `\if` may nest.
pub const MAX_IF_DEPTH: usize = 200;
/// How much of an SQL command's first line pgbench reports.
const SQL_FIRST_LINE_BYTES: usize = 127;
const TOO_LARGE_HINT: &str = "a script is one transaction; load data before the benchmark";

pub(super) fn commands(name: &str, text: &str, names: &mut Names) -> Result<Vec<Command>, ScriptError> {
    if text.len() > MAX_SCRIPT_BYTES {
        return Err(ScriptError::of_whole_script(
            name,
            format!("the script is over the limit of {} MiB", MAX_SCRIPT_BYTES >> 20),
            TOO_LARGE_HINT,
        ));
    }
    // So that the editor which saved a script makes no difference to it.
    let mut text = text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n");
    if !text.ends_with('\n') {
        text.push('\n');
    }
    let commands = read(&text, names).map_err(|problem| problem.locate(name, &text, 1))?;
    if commands.is_empty() {
        return Err(ScriptError::of_whole_script(
            name,
            "the script has no commands".to_owned(),
            "write at least one, such as SELECT 1;",
        ));
    }
    Ok(commands)
}

fn read(text: &str, names: &mut Names) -> Result<Vec<Command>, Problem> {
    if let Some(offset) = memchr::memchr(0, text.as_bytes()) {
        return Err(Problem::new(offset, "the script contains a NUL byte")
            .hint("the file may be UTF-16; save it as UTF-8"));
    }
    let mut commands = Vec::new();
    let mut conditionals = Conditionals::default();
    let (mut line, mut counted) = (1, 0);
    for piece in Lexer::new(text) {
        let (start, first_line, action) = match piece {
            ScriptPiece::Sql { start, text } => {
                let shown = first_line(&text[..text.floor_char_boundary(SQL_FIRST_LINE_BYTES)]);
                (start, shown, Action::Sql(Sql::new(text, names)))
            }
            ScriptPiece::Meta(range) => match meta::parse(text, range.clone(), names)? {
                Meta::Action(action) => (range.start, first_line(&text[range]), action),
                Meta::Capture(capture) => {
                    attach(capture, &mut commands, range.start)?;
                    continue;
                }
            },
        };
        if commands.len() == MAX_COMMANDS {
            let message = format!("the script has more than {MAX_COMMANDS} commands");
            return Err(Problem::new(start, message).hint(TOO_LARGE_HINT));
        }
        line += count_newlines(&text[counted..start]);
        counted = start;
        conditionals.link(&action, start, &mut commands)?;
        commands.push(Command { line, first_line, action });
    }
    match conditionals.open.last() {
        Some(unclosed) => Err(Problem::new(unclosed.offset, "\\if without a matching \\endif")),
        None => Ok(commands),
    }
}

fn first_line(text: &str) -> String {
    text.split(['\n', '\r']).next().unwrap_or_default().trim_ascii_end().to_owned()
}

fn attach(capture: Capture, commands: &mut [Command], offset: usize) -> Result<(), Problem> {
    let name = if capture.all { "\\aset" } else { "\\gset" };
    match commands.last_mut().map(|command| &mut command.action) {
        Some(Action::Sql(sql)) if sql.capture.is_none() => {
            sql.capture = Some(capture);
            Ok(())
        }
        _ => Err(Problem::new(offset, format!("{name} must directly follow an SQL command"))
            .hint(format!("write it after the query, as in SELECT 1 AS one {name}"))),
    }
}

/// The `\if` commands whose `\endif` is still to come, outermost first.
#[derive(Default)]
struct Conditionals {
    open: Vec<Conditional>,
}

struct Conditional {
    offset: usize,
    /// The indices of the `\if` and of each `\elif` and `\else` so far.
    branches: Vec<usize>,
    has_else: bool,
}

impl Conditionals {
    /// Takes account of `action`, which is about to be appended to `commands`.
    fn link(&mut self, action: &Action, offset: usize, commands: &mut [Command]) -> Result<(), Problem> {
        let index = commands.len();
        let unmatched = |name: &str| Problem::new(offset, format!("{name} without a matching \\if"));
        match action {
            Action::If { .. } => {
                if self.open.len() == MAX_IF_DEPTH {
                    return Err(Problem::new(
                        offset,
                        format!("\\if is nested more than {MAX_IF_DEPTH} levels deep"),
                    ));
                }
                self.open.push(Conditional { offset, branches: vec![index], has_else: false });
            }
            Action::Elif { .. } | Action::Else { .. } => {
                let is_else = matches!(action, Action::Else { .. });
                let name = if is_else { "\\else" } else { "\\elif" };
                let conditional = self.open.last_mut().ok_or_else(|| unmatched(name))?;
                if conditional.has_else {
                    return Err(Problem::new(offset, format!("{name} after \\else")));
                }
                conditional.has_else = is_else;
                conditional.branches.push(index);
            }
            Action::EndIf => self.open.pop().ok_or_else(|| unmatched("\\endif"))?.close(index, commands),
            _ => {}
        }
        Ok(())
    }
}

impl Conditional {
    fn close(self, endif: usize, commands: &mut [Command]) {
        let mut next = endif;
        for branch in self.branches.into_iter().rev() {
            match &mut commands[branch].action {
                Action::If { otherwise, .. } => *otherwise = next,
                Action::Elif { otherwise, end, .. } => (*otherwise, *end) = (next, endif),
                Action::Else { end } => *end = endif,
                _ => {}
            }
            next = branch;
        }
    }
}

impl Script {
    /// Loads `text`, adding the variables it mentions to `names`. `name` labels it in errors.
    pub fn parse(name: &str, text: &str, names: &mut Names) -> Result<Script, ScriptError> {
        Ok(Script { name: name.to_owned(), commands: commands(name, text, names)? })
    }
}
