//! The expressions of `\set`, `\if` and `\elif`.

mod evaluate;
mod function;
mod operator;
mod parser;
mod token;

#[cfg(test)]
mod tests;

use super::error::{EvalError, Problem};
use super::{Names, Random, Slot, Value, Variables};
use function::Function;
use operator::Operator;

/// How deeply operands may nest. A run of operators or of `WHEN` arms can be of any length.
pub const MAX_EXPRESSION_DEPTH: usize = 200;
/// The most arguments that `least` and `greatest` take.
pub const MAX_ARGUMENTS: usize = 16;

#[derive(Clone, Debug)]
pub struct Expr(Node);

/// What an expression can read and change.
pub struct Scope<'a> {
    pub names: &'a Names,
    pub variables: &'a mut Variables,
    pub random: &'a mut Random,
    /// Receives the argument of each `debug()`.
    pub debug: &'a mut dyn FnMut(Value),
}

impl Expr {
    /// Parses from `start` to the end of `text`.
    pub(super) fn parse(text: &str, start: usize, names: &mut Names) -> Result<Self, Problem> {
        parser::parse(text, start, names).map(Self)
    }

    pub fn evaluate(&self, scope: &mut Scope) -> Result<Value, EvalError> {
        self.0.evaluate(scope)
    }
}

#[derive(Clone, Debug)]
enum Node {
    Constant(Value),
    Variable(Slot),
    /// A first operand and what is done to it in turn. As a list, `1 + 1 + ...` needs no
    /// recursion to be evaluated, cloned or dropped.
    Chain(Box<Node>, Vec<Step>),
    Call(Function, Vec<Node>),
    /// The conditions with their results, and the `ELSE`.
    Case(Vec<(Node, Node)>, Box<Node>),
}

#[derive(Clone, Debug)]
enum Step {
    Apply(Operator, Node),
    And(Node),
    Or(Node),
    Is(Value),
    Not,
}

impl Node {
    fn then(self, step: Step) -> Node {
        match self {
            Node::Chain(first, mut steps) => {
                steps.push(step);
                Node::Chain(first, steps)
            }
            first => Node::Chain(Box::new(first), vec![step]),
        }
    }
}
