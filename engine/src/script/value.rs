//! The values of expressions, and their conversions to and from text.

use std::fmt;
use std::io::Write;

use super::error::EvalError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
}

impl Value {
    /// The rule of `\if` and `CASE`: true, or a number other than zero.
    pub fn is_true(self) -> bool {
        match self {
            Value::Null => false,
            Value::Bool(truth) => truth,
            Value::Int(number) => number != 0,
            Value::Double(number) => number != 0.0,
        }
    }

    /// The name of the type, as `debug()` prints it.
    pub fn type_name(self) -> &'static str {
        match self {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Int(_) => "int",
            Value::Double(_) => "double",
        }
    }

    pub(super) fn to_bool(self) -> Result<bool, EvalError> {
        match self {
            Value::Bool(truth) => Ok(truth),
            _ => Err(self.is_not("a boolean")),
        }
    }

    pub(super) fn to_int(self) -> Result<i64, EvalError> {
        const LIMIT: f64 = -(i64::MIN as f64);
        match self {
            Value::Int(number) => Ok(number),
            Value::Double(number) if (-LIMIT..LIMIT).contains(&number) => Ok(number.round_ties_even() as i64),
            Value::Double(_) => Err(self.is_not("a number that fits a 64-bit integer")),
            _ => Err(self.is_not("a number")),
        }
    }

    pub(super) fn to_double(self) -> Result<f64, EvalError> {
        match self {
            Value::Int(number) => Ok(number as f64),
            Value::Double(number) => Ok(number),
            _ => Err(self.is_not("a number")),
        }
    }

    #[cold]
    fn is_not(self, wanted: &str) -> EvalError {
        EvalError::new(format_args!("expected {wanted}, found the {} {self}", self.type_name()))
    }

    /// Reads a variable that was given as text.
    pub(super) fn from_text(text: &[u8]) -> Option<Value> {
        let text = str::from_utf8(text).ok().filter(|text| !text.is_empty())?;
        let abbreviates =
            |word: &str| word.get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(text));
        let is = |word: &str| word.eq_ignore_ascii_case(text);
        if is("null") {
            return Some(Value::Null);
        }
        if abbreviates("true") || abbreviates("yes") || is("on") {
            return Some(Value::Bool(true));
        }
        if abbreviates("false") || abbreviates("no") || is("off") || is("of") {
            return Some(Value::Bool(false));
        }
        let number = text.trim_ascii_start();
        let magnitude = number.strip_prefix(['+', '-']).unwrap_or(number);
        if magnitude.bytes().all(|byte| byte.is_ascii_digit()) {
            return number.parse().ok().map(Value::Int);
        }
        let double = match magnitude.strip_prefix("0x").or(magnitude.strip_prefix("0X")) {
            Some(digits) if number.starts_with('-') => -parse_hexadecimal(digits)?,
            Some(digits) => parse_hexadecimal(digits)?,
            None => parse_double(number)?,
        };
        Some(Value::Double(double))
    }

    /// The value as text, without allocating.
    pub(super) fn spell(self, buffer: &mut Spelling) -> &[u8] {
        match self {
            Value::Null => b"NULL",
            Value::Bool(true) => b"true",
            Value::Bool(false) => b"false",
            Value::Int(number) => buffer.int.format(number).as_bytes(),
            Value::Double(number) if number.is_nan() => b"NaN",
            Value::Double(f64::INFINITY) => b"Infinity",
            Value::Double(f64::NEG_INFINITY) => b"-Infinity",
            Value::Double(number) => spell_double(number, &mut buffer.double),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(self.spell(&mut Spelling::default())))
    }
}

/// Room for the text of any value.
#[derive(Default)]
pub(super) struct Spelling {
    int: itoa::Buffer,
    double: [u8; 32],
}

/// Reads a decimal double, refusing one that would overflow to infinity or underflow to zero.
pub(super) fn parse_double(text: &str) -> Option<f64> {
    let number: f64 = text.parse().ok()?;
    let mantissa = text.split(['e', 'E']).next()?;
    let is_finite_and_not_zero = mantissa.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
    let is_lost = is_finite_and_not_zero && (number.is_infinite() || number == 0.0);
    (!is_lost).then_some(number)
}

/// Reads what follows `0x` in C's notation, such as `ff` or `1.8p3`.
fn parse_hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut number = 0.0;
    for digit in whole.chars().chain(fraction.chars()) {
        number = number * 16.0 + f64::from(digit.to_digit(16)?);
    }
    let exponent = f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    Some(number * exponent.exp2()).filter(|number| number.is_finite())
}

/// C's `%.15g`, for a finite number.
fn spell_double(number: f64, buffer: &mut [u8; 32]) -> &[u8] {
    // The notation depends on the exponent after rounding, so round first.
    let length = write_into(buffer, format_args!("{number:.14e}"));
    let marker = memchr::memchr(b'e', &buffer[..length]).unwrap_or(0);
    let exponent: i32 =
        str::from_utf8(&buffer[marker + 1..length]).ok().and_then(|digits| digits.parse().ok()).unwrap_or(0);
    let length = if (-4..15).contains(&exponent) {
        let decimals = (14 - exponent) as usize;
        let length = write_into(buffer, format_args!("{number:.decimals$}"));
        length_without_trailing_zeros(&buffer[..length])
    } else {
        let mantissa = length_without_trailing_zeros(&buffer[..marker]);
        mantissa + write_into(&mut buffer[mantissa..], format_args!("e{exponent:+03}"))
    };
    &buffer[..length]
}

fn write_into(buffer: &mut [u8], text: fmt::Arguments<'_>) -> usize {
    let capacity = buffer.len();
    let mut rest = buffer;
    let written = rest.write_fmt(text);
    debug_assert!(written.is_ok(), "no double takes more than 22 bytes");
    capacity - rest.len()
}

fn length_without_trailing_zeros(mut number: &[u8]) -> usize {
    if number.contains(&b'.') {
        while let [rest @ .., b'0'] = number {
            number = rest;
        }
    }
    number.strip_suffix(b".").unwrap_or(number).len()
}

#[cfg(test)]
mod tests {
    use super::Value::{self, Bool, Double, Int, Null};

    #[test]
    fn doubles_are_spelt_with_fifteen_significant_digits() {
        for (number, text) in [
            (0.0, "0"),
            (-0.0, "-0"),
            (100.0, "100"),
            (0.1 + 0.2, "0.3"),
            (std::f64::consts::PI, "3.14159265358979"),
            (1e14, "100000000000000"),
            (999_999_999_999_999.9, "1e+15"),
            (0.0001, "0.0001"),
            (-0.000_012_5, "-1.25e-05"),
            (f64::MIN, "-1.79769313486232e+308"),
            (5e-324, "4.94065645841247e-324"),
            (f64::NEG_INFINITY, "-Infinity"),
            (f64::NAN, "NaN"),
        ] {
            assert_eq!(Double(number).to_string(), text);
        }
    }

    #[test]
    fn text_is_read_as_null_then_boolean_then_integer_then_double() {
        for (text, value) in [
            ("nUll", Null),
            ("t", Bool(true)),
            ("YE", Bool(true)),
            ("on", Bool(true)),
            ("n", Bool(false)),
            ("of", Bool(false)),
            (" +007", Int(7)),
            ("-9223372036854775808", Int(i64::MIN)),
            ("1.", Double(1.0)),
            ("-.5e1", Double(-5.0)),
            ("-0x1.8p3", Double(-12.0)),
            ("Infinity", Double(f64::INFINITY)),
        ] {
            assert_eq!(Value::from_text(text.as_bytes()), Some(value), "{text}");
        }
    }

    #[test]
    fn other_text_has_no_value() {
        for text in ["", "o", "-", "1 ", "1x", "0x", "truest", "é", "9223372036854775808", "1e999", "1e-999"]
        {
            assert_eq!(Value::from_text(text.as_bytes()), None, "{text}");
        }
    }
}
