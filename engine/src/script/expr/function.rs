//! The functions: their names, how many arguments they take, and what they compute.

use super::operator::{Operator, overflow};
use super::token::ExprToken;
use crate::script::error::{Problem, quoted};
use crate::script::random::Bounds;
use crate::script::{EvalError, Names, Random, Value, Variables, hash};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Function {
    Abs,
    Debug,
    Double,
    Exp,
    Greatest,
    Fnv1a,
    Murmur2,
    Int,
    Least,
    Ln,
    Mod,
    Permute,
    Pi,
    Pow,
    Random,
    Exponential,
    Gaussian,
    Zipfian,
    Sqrt,
}

const FUNCTIONS: [(&str, Function); 21] = [
    ("abs", Function::Abs),
    ("debug", Function::Debug),
    ("double", Function::Double),
    ("exp", Function::Exp),
    ("greatest", Function::Greatest),
    ("hash", Function::Murmur2),
    ("hash_fnv1a", Function::Fnv1a),
    ("hash_murmur2", Function::Murmur2),
    ("int", Function::Int),
    ("least", Function::Least),
    ("ln", Function::Ln),
    ("mod", Function::Mod),
    ("permute", Function::Permute),
    ("pi", Function::Pi),
    ("pow", Function::Pow),
    ("power", Function::Pow),
    ("random", Function::Random),
    ("random_exponential", Function::Exponential),
    ("random_gaussian", Function::Gaussian),
    ("random_zipfian", Function::Zipfian),
    ("sqrt", Function::Sqrt),
];

impl Function {
    pub fn find(name: ExprToken) -> Result<Self, Problem> {
        FUNCTIONS.iter().find_map(|&(known, function)| name.is(known).then_some(function)).ok_or_else(|| {
            Problem::new(name.offset, format!("unknown function {}", quoted(name.text))).suggest(
                name.text,
                "",
                FUNCTIONS.map(|(known, _)| known),
            )
        })
    }

    /// The fewest and the most arguments.
    pub fn arity(self) -> (usize, usize) {
        match self {
            Self::Pi => (0, 0),
            Self::Abs | Self::Debug | Self::Double | Self::Exp | Self::Int | Self::Ln | Self::Sqrt => (1, 1),
            Self::Mod | Self::Pow | Self::Random => (2, 2),
            Self::Exponential | Self::Gaussian | Self::Zipfian => (3, 3),
            Self::Fnv1a | Self::Murmur2 => (1, 2),
            Self::Permute => (2, 3),
            Self::Greatest | Self::Least => (1, MAX_ARGUMENTS),
        }
    }

    /// `values` are those of a call built by [`Self::call_with`], so there are enough of them.
    pub fn apply(self, values: &[Value], scope: &mut Scope) -> Result<Value, EvalError> {
        let int = |index: usize| values[index].to_int();
        let double = |index: usize| values[index].to_double();
        let bounds = || Bounds::new(int(0)?, int(1)?);
        Ok(match self {
            Self::Abs => match values[0] {
                Value::Int(number) => Value::Int(number.checked_abs().ok_or_else(overflow)?),
                _ => Value::Double(double(0)?.abs()),
            },
            Self::Debug => {
                (scope.debug)(values[0]);
                values[0]
            }
            Self::Double => Value::Double(double(0)?),
            Self::Exp => Value::Double(double(0)?.exp()),
            Self::Greatest => extreme(values, i64::max, |a, b| if a > b { a } else { b })?,
            Self::Fnv1a => Value::Int(hash::fnv1a(int(0)?, int(1)?)),
            Self::Murmur2 => Value::Int(hash::murmur2(int(0)?, int(1)?)),
            Self::Int => Value::Int(int(0)?),
            Self::Least => extreme(values, i64::min, |a, b| if a < b { a } else { b })?,
            Self::Ln => Value::Double(double(0)?.ln()),
            Self::Mod => Operator::Remainder.apply(values[0], values[1])?,
            Self::Permute => Value::Int(hash::permute(int(0)?, int(1)?, int(2)?)?),
            Self::Pi => Value::Double(std::f64::consts::PI),
            Self::Pow => Value::Double(double(0)?.powf(double(1)?)),
            Self::Random => Value::Int(bounds()?.uniform(scope.random)),
            Self::Exponential => Value::Int(bounds()?.exponential(double(2)?, scope.random)?),
            Self::Gaussian => Value::Int(bounds()?.gaussian(double(2)?, scope.random)?),
            Self::Zipfian => Value::Int(bounds()?.zipfian(double(2)?, scope.random)?),
            Self::Sqrt => Value::Double(double(0)?.sqrt()),
        })
    }
}

/// The least or the greatest of `values`: a double if any of them is.
fn extreme(
    values: &[Value],
    of_ints: fn(i64, i64) -> i64,
    of_doubles: fn(f64, f64) -> f64,
) -> Result<Value, EvalError> {
    // Starting with the first against itself checks the type of a lone argument.
    values.iter().try_fold(values[0], |best, &next| match (best, next) {
        (Value::Int(a), Value::Int(b)) => Ok(Value::Int(of_ints(a, b))),
        _ => Ok(Value::Double(of_doubles(best.to_double()?, next.to_double()?))),
    })
}

/// The most arguments that `least` and `greatest` take.
pub const MAX_ARGUMENTS: usize = 16;

/// What an expression can read and change.
pub struct Scope<'a> {
    pub names: &'a Names,
    pub variables: &'a mut Variables,
    pub random: &'a mut Random,
    /// Receives the argument of each `debug()`.
    pub debug: &'a mut dyn FnMut(Value),
}
