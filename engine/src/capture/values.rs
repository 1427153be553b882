//! The values of one call, packed, since a log's sample holds millions.

use super::tokens::{Lexeme, SqlToken};

/// UTF-8 has no such byte.
const END: u8 = 0xff;

/// Numbers come in the order of their types' width.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueKind {
    Null,
    Int,
    Bigint,
    Numeric,
    Boolean,
    /// The server gives it the type of what it meets.
    Untyped,
    /// The log does not hold it whole.
    Unknown,
}

const KINDS: [ValueKind; 7] = {
    use ValueKind::*;
    [Null, Int, Bigint, Numeric, Boolean, Untyped, Unknown]
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallValues(Vec<u8>);

impl ValueKind {
    pub fn of(constant: &SqlToken) -> Self {
        match constant.lexeme {
            Lexeme::Whole if constant.text.parse::<i32>().is_ok() => ValueKind::Int,
            Lexeme::Whole => ValueKind::Bigint,
            Lexeme::Decimal => ValueKind::Numeric,
            Lexeme::Word if constant.is("null") => ValueKind::Null,
            Lexeme::Word => ValueKind::Boolean,
            _ => ValueKind::Untyped,
        }
    }

    /// The type that the parser gives such a constant.
    pub fn type_name(self) -> Option<&'static str> {
        match self {
            ValueKind::Int => Some("int"),
            ValueKind::Bigint => Some("bigint"),
            ValueKind::Numeric => Some("numeric"),
            ValueKind::Boolean => Some("boolean"),
            ValueKind::Null | ValueKind::Untyped | ValueKind::Unknown => None,
        }
    }
}

impl CallValues {
    pub fn push(&mut self, kind: ValueKind, text: &str) {
        self.0.push(kind as u8);
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(END);
    }

    pub fn append(&mut self, other: &CallValues) {
        self.0.extend_from_slice(&other.0);
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ValueKind, &str)> {
        let values = self.0.split(|byte| *byte == END).filter_map(<[u8]>::split_first);
        values.map(|(kind, text)| (KINDS[usize::from(*kind)], str::from_utf8(text).unwrap_or_default()))
    }

    pub fn is_whole(&self) -> bool {
        self.0.split(|byte| *byte == END).all(|value| value.first() != Some(&(ValueKind::Unknown as u8)))
    }
}
