//! The `\sleep` command.

use super::error::{EvalError, Problem, quoted};
use super::lexer::skip_while;
use super::value::Spelling;
use super::word::Word;
use super::{Names, Slot, Variables};
use std::time::Duration;

/// The longest `\sleep`, nearly 36 minutes. Beyond it, pgbench's count of microseconds overflows.
pub const MAX_SLEEP: Duration = Duration::from_micros(i32::MAX as u64);

#[derive(Clone, Debug)]
pub struct Sleep(Length);

#[derive(Clone, Debug)]
enum Length {
    Fixed(Duration),
    Variable { slot: Slot, unit: Duration },
}

impl Sleep {
    pub(super) fn parse(amount: Word, unit: Option<Word>, names: &mut Names) -> Result<Self, Problem> {
        if let Some(name) = amount.after_colon() {
            return Ok(Self(Length::Variable { slot: name.variable(names)?, unit: parse_unit(unit)? }));
        }
        let not_an_integer = || {
            Problem::new(
                amount.offset,
                format!("the time to sleep must be an integer, not {}", quoted(amount.text)),
            )
            .hint("for part of a second, use a smaller unit, as in \\sleep 500 ms")
        };
        let (count, length) = leading_count(amount.text.as_bytes()).ok_or_else(not_an_integer)?;
        let suffix = Word { text: &amount.text[length..], offset: amount.offset + length };
        let unit = match (suffix.text, unit) {
            ("", unit) => unit,
            (text, None) if !text.starts_with('.') => Some(suffix),
            _ => return Err(not_an_integer()),
        };
        match multiply(count, parse_unit(unit)?) {
            Ok(duration) => Ok(Self(Length::Fixed(duration))),
            Err(error) => Err(Problem::new(amount.offset, error.to_string())),
        }
    }

    /// How long to sleep. A variable counts for its leading integer, and a negative one for zero.
    pub fn duration(&self, names: &Names, variables: &Variables) -> Result<Duration, EvalError> {
        let (slot, unit) = match self.0 {
            Length::Fixed(duration) => return Ok(duration),
            Length::Variable { slot, unit } => (slot, unit),
        };
        let mut buffer = Spelling::default();
        let text = variables.text(slot, &mut buffer).ok_or_else(|| EvalError::undefined(names.name(slot)))?;
        let (count, _) = leading_count(text.trim_ascii_start()).ok_or_else(|| {
            EvalError::new(format_args!(
                "variable {} holds {}, which is not a time to sleep",
                quoted(names.name(slot)),
                quoted(&String::from_utf8_lossy(text)),
            ))
        })?;
        multiply(count, unit)
    }
}

fn parse_unit(unit: Option<Word>) -> Result<Duration, Problem> {
    let Some(unit) = unit else {
        return Ok(Duration::from_secs(1));
    };
    match unit.text.to_ascii_lowercase().as_str() {
        "us" => Ok(Duration::from_micros(1)),
        "ms" => Ok(Duration::from_millis(1)),
        "s" => Ok(Duration::from_secs(1)),
        _ => Err(Problem::new(unit.offset, format!("unknown time unit {}", quoted(unit.text)))
            .hint("use us, ms or s")),
    }
}

/// The integer that `text` starts with, clamped to a `u32`, and its length in bytes.
fn leading_count(text: &[u8]) -> Option<(u32, usize)> {
    let start = usize::from(matches!(text.first()?, b'+' | b'-'));
    let end = skip_while(text, start, |byte| byte.is_ascii_digit());
    let count = text[start..end]
        .iter()
        .fold(0_u32, |count, digit| count.saturating_mul(10).saturating_add(u32::from(digit - b'0')));
    (end > start).then_some((if text.starts_with(b"-") { 0 } else { count }, end))
}

fn multiply(count: u32, unit: Duration) -> Result<Duration, EvalError> {
    unit.checked_mul(count).filter(|duration| *duration <= MAX_SLEEP).ok_or_else(|| {
        EvalError::new(format_args!("the time to sleep is over the limit of {} s", MAX_SLEEP.as_secs()))
    })
}
