//! The expressions of `\set`, `\if` and `\elif`.

mod evaluate;
mod function;
mod node;
mod operator;
mod parser;
mod token;

#[cfg(test)]
mod tests;

pub use function::{MAX_ARGUMENTS, Scope};
pub use parser::MAX_EXPRESSION_DEPTH;

use super::error::{EvalError, Problem};
use super::{Names, Value};
use node::Node;

#[derive(Clone, Debug)]
pub struct Expr(Node);

impl Expr {
    /// Parses from `start` to the end of `text`.
    pub(super) fn parse(text: &str, start: usize, names: &mut Names) -> Result<Self, Problem> {
        parser::parse(text, start, names).map(Self)
    }

    pub fn evaluate(&self, scope: &mut Scope) -> Result<Value, EvalError> {
        self.0.evaluate(scope)
    }
}
