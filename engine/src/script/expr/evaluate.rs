//! Walks an expression: the order of evaluation, what is skipped, and how NULL spreads.

use super::function::Function;
use super::node::{ChainLink, Node};
use super::{MAX_ARGUMENTS, Scope};
use crate::script::{EvalError, Value};

impl Node {
    pub(super) fn evaluate(&self, scope: &mut Scope) -> Result<Value, EvalError> {
        match self {
            Node::Constant(value) => Ok(*value),
            Node::Variable(slot) => scope.variables.value(*slot, scope.names),
            Node::Chain(first, steps) => {
                let mut value = first.evaluate(scope)?;
                for step in steps {
                    value = step.apply(value, scope)?;
                }
                Ok(value)
            }
            Node::Call(function, arguments) => call(*function, arguments, scope),
            Node::Case(arms, otherwise) => {
                for (condition, result) in arms {
                    if condition.evaluate(scope)?.is_true() {
                        return result.evaluate(scope);
                    }
                }
                otherwise.evaluate(scope)
            }
        }
    }
}

impl ChainLink {
    fn apply(&self, left: Value, scope: &mut Scope) -> Result<Value, EvalError> {
        match self {
            ChainLink::Apply(operator, right) => match (left, right.evaluate(scope)?) {
                (Value::Null, _) | (_, Value::Null) => Ok(Value::Null),
                (left, right) => operator.apply(left, right),
            },
            ChainLink::Is(value) => Ok(Value::Bool(left == *value)),
            // Unlike in SQL, NULL OR TRUE is NULL, and the right side is not evaluated.
            _ if left == Value::Null => Ok(Value::Null),
            ChainLink::Not => left.to_bool().map(|truth| Value::Bool(!truth)),
            ChainLink::And(right) => lazily(left, false, right, scope),
            ChainLink::Or(right) => lazily(left, true, right, scope),
        }
    }
}

fn lazily(left: Value, decisive: bool, right: &Node, scope: &mut Scope) -> Result<Value, EvalError> {
    if left.to_bool()? == decisive {
        return Ok(left);
    }
    match right.evaluate(scope)? {
        Value::Null => Ok(Value::Null),
        right => right.to_bool().map(Value::Bool),
    }
}

fn call(function: Function, arguments: &[Node], scope: &mut Scope) -> Result<Value, EvalError> {
    let mut values = [Value::Null; MAX_ARGUMENTS];
    let values = &mut values[..arguments.len()];
    for (value, argument) in values.iter_mut().zip(arguments) {
        *value = argument.evaluate(scope)?;
    }
    if function != Function::Debug && values.contains(&Value::Null) {
        return Ok(Value::Null);
    }
    function.apply(values, scope)
}
