//! The script language of pgbench 18: loading, evaluating and rendering, with no I/O.
//!
//! Loading does all that can be done once. Names become slots and branches become indices, so
//! running a script looks nothing up and, once its buffers have grown, allocates nothing.

mod builtin;
mod command;
mod digits;
mod draw;
mod error;
mod expr;
mod hash;
mod lexer;
mod load;
mod meta;
pub mod ordering;
pub mod psql;
mod query;
mod random;
mod rows;
mod shell;
mod sleep;
mod sql;
mod value;
mod variables;
mod way_out;
mod word;

#[cfg(test)]
mod tests;

pub use builtin::{Builtin, UnknownBuiltin};
pub use command::{Action, Command, Script};
pub use digits::write_digits;
pub use draw::{Draw, NewKey, QueryValues};
pub use error::{EvalError, ScriptError};
pub use expr::{Expr, MAX_ARGUMENTS, MAX_EXPRESSION_DEPTH, Scope};
pub use lexer::token_end;
pub use load::{MAX_COMMANDS, MAX_IF_DEPTH, MAX_SCRIPT_BYTES};
pub use random::Random;
pub use rows::Rows;
pub use shell::{MAX_SHELL_COMMAND_BYTES, Shell};
pub use sleep::{MAX_SLEEP, Sleep};
pub use sql::{Capture, MAX_PARAMETERS, Sql, words_of};
pub use value::Value;
pub use variables::{Names, Slot, Variables, is_valid_name};
pub use way_out::way_out;
