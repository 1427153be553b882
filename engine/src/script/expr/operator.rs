//! The binary operators, on values other than NULL.

use std::cmp::Ordering;

use crate::script::{EvalError, Value};

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    Unequal,
    Less,
    AtMost,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
}

impl Operator {
    pub fn apply(self, left: Value, right: Value) -> Result<Value, EvalError> {
        match self {
            Self::Add => arithmetic(left, right, i64::checked_add, |a, b| a + b),
            Self::Subtract => arithmetic(left, right, i64::checked_sub, |a, b| a - b),
            Self::Multiply => arithmetic(left, right, i64::checked_mul, |a, b| a * b),
            Self::Divide => match (left, right) {
                (Value::Int(_), Value::Int(0)) => Err(division_by_zero()),
                _ => arithmetic(left, right, i64::checked_div, |a, b| a / b),
            },
            Self::Remainder => match (left.to_int()?, right.to_int()?) {
                (_, 0) => Err(division_by_zero()),
                (dividend, divisor) => Ok(Value::Int(dividend.wrapping_rem(divisor))),
            },
            Self::Equal => compare(left, right, |order| order.is_some_and(Ordering::is_eq)),
            Self::Unequal => compare(left, right, |order| order.is_none_or(Ordering::is_ne)),
            Self::Less => compare(left, right, |order| order.is_some_and(Ordering::is_lt)),
            Self::AtMost => compare(left, right, |order| order.is_some_and(Ordering::is_le)),
            Self::BitAnd => bitwise(left, right, |a, b| a & b),
            Self::BitOr => bitwise(left, right, |a, b| a | b),
            Self::BitXor => bitwise(left, right, |a, b| a ^ b),
            // The count is taken modulo 64, as the processor does for pgbench.
            Self::ShiftLeft => bitwise(left, right, |a, b| a.wrapping_shl(b as u32)),
            Self::ShiftRight => bitwise(left, right, |a, b| a.wrapping_shr(b as u32)),
        }
    }
}

fn arithmetic(
    left: Value,
    right: Value,
    on_ints: impl Fn(i64, i64) -> Option<i64>,
    on_doubles: impl Fn(f64, f64) -> f64,
) -> Result<Value, EvalError> {
    match (left, right) {
        (Value::Int(a), Value::Int(b)) => on_ints(a, b).map(Value::Int).ok_or_else(overflow),
        _ => Ok(Value::Double(on_doubles(left.to_double()?, right.to_double()?))),
    }
}

/// `test` is given None when either side is NaN.
fn compare(left: Value, right: Value, test: impl Fn(Option<Ordering>) -> bool) -> Result<Value, EvalError> {
    let order = match (left, right) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(&b)),
        _ => left.to_double()?.partial_cmp(&right.to_double()?),
    };
    Ok(Value::Bool(test(order)))
}

fn bitwise(left: Value, right: Value, combine: impl Fn(i64, i64) -> i64) -> Result<Value, EvalError> {
    Ok(Value::Int(combine(left.to_int()?, right.to_int()?)))
}

pub(super) fn overflow() -> EvalError {
    EvalError::new("the result is out of range for a 64-bit integer")
}

fn division_by_zero() -> EvalError {
    EvalError::new("division by zero")
}
