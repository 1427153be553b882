//! The `\shell` and `\setshell` commands, as far as building their command line.

use super::error::{EvalError, Problem};
use super::word::Word;
use super::{Names, Slot, Variables};

/// The longest command line, once its variables are replaced.
pub const MAX_SHELL_COMMAND_BYTES: usize = 254;

#[derive(Clone, Debug)]
pub struct Shell {
    target: Option<Slot>,
    arguments: Vec<Argument>,
}

#[derive(Clone, Debug)]
enum Argument {
    Literal(String),
    Variable(Slot),
}

impl Shell {
    pub(super) fn parse<'a>(
        target: Option<Slot>,
        words: impl Iterator<Item = Word<'a>>,
        names: &mut Names,
    ) -> Result<Self, Problem> {
        let arguments = words
            .map(|word| match word.after_colon() {
                None => Ok(Argument::Literal(word.text.to_owned())),
                Some(rest) if rest.text.starts_with(':') => Ok(Argument::Literal(rest.text.to_owned())),
                Some(name) => name.variable(names).map(Argument::Variable),
            })
            .collect::<Result<_, _>>()?;
        Ok(Self { target, arguments })
    }

    /// The line for the system shell. Values go in unquoted, as they do in pgbench.
    pub fn command_line(&self, names: &Names, variables: &Variables) -> Result<Vec<u8>, EvalError> {
        let mut line = Vec::new();
        for (index, argument) in self.arguments.iter().enumerate() {
            if index > 0 {
                line.push(b' ');
            }
            match argument {
                Argument::Literal(text) => line.extend_from_slice(text.as_bytes()),
                Argument::Variable(slot) => {
                    if !variables.write_text(*slot, &mut line) {
                        return Err(EvalError::undefined(names.name(*slot)));
                    }
                }
            }
            if line.len() > MAX_SHELL_COMMAND_BYTES {
                return Err(EvalError::new(format_args!(
                    "the shell command is over the limit of {MAX_SHELL_COMMAND_BYTES} bytes"
                )));
            }
        }
        Ok(line)
    }

    /// The variable that `\setshell` stores the output in; None for `\shell`.
    pub fn target(&self) -> Option<Slot> {
        self.target
    }
}
