//! A parsed expression.

use crate::script::expr::function::Function;
use crate::script::expr::operator::Operator;
use crate::script::{Slot, Value};

#[derive(Clone, Debug)]
pub enum Node {
    Constant(Value),
    Variable(Slot),
    /// A first operand and what is done to it in turn. As a list, `1 + 1 + ...` needs no
    /// recursion to be evaluated, cloned or dropped.
    Chain(Box<Node>, Vec<ChainLink>),
    Call(Function, Vec<Node>),
    /// The conditions with their results, and the `ELSE`.
    Case(Vec<(Node, Node)>, Box<Node>),
}

#[derive(Clone, Debug)]
pub enum ChainLink {
    Apply(Operator, Node),
    And(Node),
    Or(Node),
    Is(Value),
    Not,
}

impl Node {
    pub fn then(self, step: ChainLink) -> Node {
        match self {
            Node::Chain(first, mut steps) => {
                steps.push(step);
                Node::Chain(first, steps)
            }
            first => Node::Chain(Box::new(first), vec![step]),
        }
    }
}
