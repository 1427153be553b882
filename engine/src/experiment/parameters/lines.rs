//! Splits text into lines of cells. The csv crate does not tell which were quoted, and so `""` from NULL.

use super::mistake::Mistake;
use crate::experiment::text;
use std::borrow::Cow;

/// More than a query can have parameters.
const MOST_CELLS: usize = 1 << 16;
/// As a separator, it leaves lines whole.
pub const NO_SEPARATOR: u8 = b'\n';

#[derive(Clone)]
pub struct CsvCell<'a> {
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
}

impl CsvCell<'_> {
    /// None is NULL, by the rule of PostgreSQL's COPY.
    pub fn value(&self) -> Option<&str> {
        (self.is_quoted || !self.text.is_empty()).then_some(&self.text)
    }
}

#[derive(Clone, Copy)]
pub struct Lines<'a> {
    pub rest: &'a str,
    /// Of the line that `rest` starts with.
    pub number: usize,
    pub separator: u8,
    pub has_quotes: bool,
    /// Whatever gave the file its CRs gave them to the line breaks in its values too.
    has_other_line_ends: bool,
}

impl<'a> Lines<'a> {
    pub fn of(text: &'a str) -> Self {
        let has_other_line_ends = text.matches(['\r', '\n']).next() == Some("\r");
        Lines { rest: text, number: 1, separator: b',', has_quotes: true, has_other_line_ends }
    }

    /// Fills `cells` from the next line that holds a value, and returns its number.
    pub fn read(&mut self, cells: &mut Vec<CsvCell<'a>>) -> Result<Option<usize>, Mistake> {
        while !self.rest.is_empty() {
            let (number, mut has_value) = (self.number, false);
            cells.clear();
            loop {
                let cell = self.cell()?;
                has_value |= cell.value().is_some();
                cells.push(cell);
                if self.pass_line_end() {
                    break;
                }
                if cells.len() == MOST_CELLS {
                    return Err(Mistake::new(
                        number,
                        "this line has too many columns",
                        "give each row a line",
                    ));
                }
                self.rest = &self.rest[1..];
            }
            if has_value {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    /// The next line as it is written, without the spaces around it.
    pub fn take_whole(&mut self) -> &'a str {
        let (line, rest) = self.rest.split_at(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()));
        self.rest = rest;
        self.pass_line_end();
        line.trim()
    }

    fn pass_line_end(&mut self) -> bool {
        let length = match self.rest.as_bytes() {
            [] => 0,
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => return false,
        };
        (self.rest, self.number) = (&self.rest[length..], self.number + 1);
        true
    }

    fn cell(&mut self) -> Result<CsvCell<'a>, Mistake> {
        let bytes = self.rest.as_bytes();
        let mut at = 0;
        while at < bytes.len() && bytes[at] == b' ' {
            at += 1;
        }
        if self.has_quotes && bytes.get(at) == Some(&b'"') {
            return self.quoted(&self.rest[at + 1..]);
        }
        Ok(CsvCell { text: self.take_to_separator().into(), is_quoted: false })
    }

    fn take_to_separator(&mut self) -> &'a str {
        let (bytes, mut end) = (self.rest.as_bytes(), 0);
        while end < bytes.len() && bytes[end] != self.separator && bytes[end] != b'\n' && bytes[end] != b'\r'
        {
            end += 1;
        }
        let (text, rest) = self.rest.split_at(end);
        self.rest = rest;
        text.trim()
    }

    fn quoted(&mut self, inside: &'a str) -> Result<CsvCell<'a>, Mistake> {
        let line = self.number;
        let unclosed = || {
            let hint = "write \"a \"\" b\" for a value with a quote";
            Mistake::new(line, "a quote is not closed at the end of its value", hint)
        };
        let mut end = inside.find('"').ok_or_else(unclosed)?;
        while inside[end + 1..].starts_with('"') {
            end += 2 + inside[end + 2..].find('"').ok_or_else(unclosed)?;
        }
        self.rest = &inside[end + 1..];
        if !self.take_to_separator().is_empty() {
            return Err(unclosed());
        }
        let mut text = Cow::from(&inside[..end]);
        if text.contains('"') {
            text = text.replace("\"\"", "\"").into();
        }
        if text.contains('\r') && self.has_other_line_ends {
            text = text::with_plain_line_ends(&text).into();
        }
        self.number += text.matches('\n').count();
        Ok(CsvCell { text, is_quoted: true })
    }
}
