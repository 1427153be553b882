//! A loaded script: a flat list of commands, in which branches are indices.

use super::draw::Draw;
use super::error::{Problem, ScriptError};
use super::{Expr, MAX_PARAMETERS, Shell, Sleep, Slot, Sql};
use anyhow::Result;

/// One pass through a script is one transaction, whatever SQL it holds.
#[derive(Clone, Debug)]
pub struct Script {
    pub name: String,
    pub commands: Vec<Command>,
}

#[derive(Clone, Debug)]
pub struct Command {
    /// The line on which the command starts, from 1.
    pub line: usize,
    /// The command's first line, for reports.
    pub first_line: String,
    pub action: Action,
}

/// What a command does. `otherwise` is the index of the matching `\elif`, `\else` or `\endif`,
/// and `end` that of the `\endif`.
#[derive(Clone, Debug)]
pub enum Action {
    Sql(Sql),
    Set(Slot, Expr),
    /// With the number of groups.
    SetDigits(Slot, u64),
    /// Only a query has this.
    Draw(Draw),
    If {
        condition: Expr,
        otherwise: usize,
    },
    Elif {
        condition: Expr,
        otherwise: usize,
        end: usize,
    },
    Else {
        end: usize,
    },
    EndIf,
    Sleep(Sleep),
    Shell(Shell),
    StartPipeline,
    SyncPipeline,
    EndPipeline,
}

impl Script {
    /// Checks the limit of the extended and prepared protocols; the simple one has none.
    pub fn check_parameter_count(&self) -> Result<(), ScriptError> {
        for command in &self.commands {
            let Action::Sql(sql) = &command.action else {
                continue;
            };
            let count = sql.parameters().len();
            if count > MAX_PARAMETERS {
                let message =
                    format!("the statement has {count} parameters, and the limit is {MAX_PARAMETERS}");
                return Err(Problem::new(0, message)
                    .hint("every use of a variable counts, repeats too; the simple protocol has no limit")
                    .locate(&self.name, &command.first_line, command.line));
            }
        }
        Ok(())
    }
}
