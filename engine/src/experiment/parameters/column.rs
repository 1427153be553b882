//! One parameter's values. Its type on the server decides whether they may be rewritten, and all of them together how.

use super::lines::CsvCell;
use super::mistake::Mistake;
use super::{date, number};
use anyhow::Result;
use std::borrow::Cow;

/// What programs write for NULL.
const NULLS: [&str; 2] = ["NULL", "\\N"];

/// What a parameter's type means for its values. Where the sides differ, the first of theirs checks them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ParameterKind {
    Date,
    /// An array or range of them, or a type that no server could tell.
    MayHoldDates,
    Decimal,
    Whole,
    /// Neither an empty text nor the word NULL is one: a boolean, a UUID, an interval.
    NoText,
    Text,
}

pub struct ParameterColumn {
    /// Counted from 1.
    parameter: usize,
    kind: ParameterKind,
    /// It is of another kind on some side, or in some statement.
    is_disputed: bool,
    separator: u8,
    /// Values can be read in two ways: with a decimal point or comma, or with the month or day first.
    /// For each, the first line that allows only it.
    proofs: [Option<usize>; 2],
    /// The first line that could mean two things.
    doubt: Option<usize>,
    /// Whether a line was read with a decimal point only because PostgreSQL would write it so.
    has_assumed: bool,
    has_quoted_text: bool,
    has_bare_text: bool,
}

impl ParameterColumn {
    pub fn new(parameter: usize, kinds: &[ParameterKind]) -> Self {
        let kind = kinds.iter().copied().min().unwrap_or(ParameterKind::MayHoldDates);
        let is_disputed = kinds.iter().any(|other| *other != kind);
        let (proofs, doubt, has_assumed, has_quoted_text, has_bare_text) = Default::default();
        ParameterColumn {
            parameter,
            kind,
            is_disputed,
            separator: b',',
            proofs,
            doubt,
            has_assumed,
            has_quoted_text,
            has_bare_text,
        }
    }

    pub fn separated_by(&mut self, separator: u8) {
        self.separator = separator;
    }

    pub fn has_a_form(&self) -> bool {
        matches!(self.kind, ParameterKind::Date | ParameterKind::Decimal | ParameterKind::Whole)
    }

    pub fn takes_text(&self) -> bool {
        matches!(self.kind, ParameterKind::Text | ParameterKind::MayHoldDates)
    }

    pub fn can_read(&self, text: &str) -> bool {
        NULLS.contains(&text) || self.readings(text).iter().any(Option::is_some)
    }

    fn readings<'a>(&self, text: &'a str) -> [Option<Cow<'a, str>>; 2] {
        match self.kind {
            ParameterKind::Date => [false, true].map(|is_day_first| date::read(text, is_day_first)),
            _ => ['.', ','].map(|point| number::read(text, point)),
        }
    }

    /// What to send. It is provisional if [`ParameterColumn::settle`] then says so.
    pub fn read<'a>(&mut self, line: usize, cell: &'a CsvCell) -> Result<Option<Cow<'a, str>>, Mistake> {
        let Some(written) = cell.value() else { return Ok(None) };
        let text = written.trim();
        let value = match self.kind {
            ParameterKind::Decimal | ParameterKind::Whole if number::are_digits(written) => {
                return Ok(Some(written.into()));
            }
            ParameterKind::MayHoldDates if date::is_within(text) => {
                let problem =
                    "the day or the month could come first, and the parameter is not known to be one date";
                return Err(self.mistake(line, problem, date::WRITE_AS_ISO));
            }
            ParameterKind::Text | ParameterKind::MayHoldDates => self.text(line, cell),
            _ if text.is_empty() || NULLS.contains(&text) => None,
            ParameterKind::NoText => Some(text.into()),
            _ => Some(self.number_or_date(line, text)?),
        };
        if self.is_disputed && value.as_deref() != Some(written) {
            let problem =
                "its type differs between sides or statements, so the value cannot be rewritten for one";
            return Err(self.mistake(line, problem, "write it as PostgreSQL does: 1234.5, 2026-02-03"));
        }
        Ok(value)
    }

    fn text<'a>(&mut self, line: usize, cell: &'a CsvCell) -> Option<Cow<'a, str>> {
        if !cell.is_quoted && NULLS.contains(&&*cell.text) {
            self.doubt.get_or_insert(line);
            return None;
        }
        self.has_quoted_text |= cell.is_quoted;
        self.has_bare_text |= !cell.is_quoted;
        Some(Cow::Borrowed(&cell.text))
    }

    fn number_or_date<'a>(&mut self, line: usize, text: &'a str) -> Result<Cow<'a, str>, Mistake> {
        let value = match self.readings(text) {
            [None, None] if self.kind == ParameterKind::Date => {
                return Err(self.mistake(line, date::problem(text), date::WRITE_AS_ISO));
            }
            [None, None] => {
                let hint = "write it as 1234.5, or leave the cell empty for NULL; take out units and totals";
                return Err(self.mistake(line, "the value is no number", hint));
            }
            [Some(first), Some(second)] if first == second => first,
            [Some(first), Some(second)] => match self.choose(line, &first, &second) {
                Some(0) => first,
                Some(_) => second,
                None => return Ok(first),
            },
            [Some(only), None] => self.prove(0, line).map(|()| only)?,
            [None, Some(only)] => self.prove(1, line).map(|()| only)?,
        };
        match self.kind {
            ParameterKind::Whole => {
                number::whole(value).map_err(|(problem, hint)| self.mistake(line, problem, hint))
            }
            _ => Ok(value),
        }
    }

    /// The way to read `03.02.2026`, `1.234` or `1,234`, if it is known by now.
    fn choose(&mut self, line: usize, first: &str, second: &str) -> Option<usize> {
        if let Some(way) = self.proofs.iter().position(Option::is_some) {
            return Some(way);
        }
        // Semicolons separate the cells where a comma marks decimals.
        let (usual, other) = if self.separator == b';' { (1, first) } else { (0, second) };
        match self.kind {
            ParameterKind::Whole if number::whole(other.into()).is_err() => {
                self.proofs[usual] = Some(line);
                return Some(usual);
            }
            ParameterKind::Decimal if first.contains('.') && !b";\t".contains(&self.separator) => {
                self.has_assumed = true
            }
            _ => self.doubt = self.doubt.or(Some(line)),
        }
        None
    }

    fn prove(&mut self, way: usize, line: usize) -> Result<(), Mistake> {
        self.proofs[way].get_or_insert(line);
        let Some(other) = self.proofs[1 - way] else { return Ok(()) };
        let ways = match self.kind {
            ParameterKind::Date => ["the month first", "the day first"],
            _ => ["a decimal point", "a decimal comma"],
        };
        let problem =
            format!("this line is written with {}, and line {other} with {}", ways[way], ways[1 - way]);
        Err(self.mistake(line, &problem, "write all the column's values in one way"))
    }

    /// After the last value. Returns whether they must all be read again, now that it is known how.
    pub fn settle(&mut self) -> Result<bool, Mistake> {
        let (doubt, has_assumed) = (self.doubt.take(), std::mem::take(&mut self.has_assumed));
        if self.proofs != [None; 2] {
            return Ok(doubt.is_some() || (has_assumed && self.proofs[1].is_some()));
        }
        let Some(line) = doubt else { return Ok(false) };
        let (problem, hint) = match self.kind {
            // So pgAdmin writes it.
            _ if self.has_quoted_text && !self.has_bare_text => return Ok(false),
            ParameterKind::Date => (
                "the day or the month could come first, and no date in the column tells which",
                date::WRITE_AS_ISO,
            ),
            ParameterKind::Decimal | ParameterKind::Whole => (
                "the point or comma could mark decimals or thousands, and no number in the column tells which",
                "write thousands without a sign, as 1234, and decimals with one more digit, as 1.2340",
            ),
            _ => (
                "NULL or \\N could be a text, or stand for none",
                "leave the cell empty for NULL, or quote the text",
            ),
        };
        Err(self.mistake(line, problem, hint))
    }

    fn mistake(&self, line: usize, problem: &str, hint: &str) -> Mistake {
        Mistake::new(line, format!("for ${}, {problem}", self.parameter), hint)
    }
}
