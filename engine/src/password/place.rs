//! Where a password stands in a text.

use super::names::is_harmless;
use std::ops::Range;

/// A password's place in a text.
pub struct PasswordPlace {
    pub range: Range<usize>,
    /// It is a bare word of SQL, so what replaces it needs quotes.
    pub is_a_word: bool,
}

impl PasswordPlace {
    /// None if the value only stands for a password, or is none.
    pub fn at(text: &str, range: Range<usize>) -> Option<PasswordPlace> {
        (!is_harmless(&text[range.clone()])).then_some(PasswordPlace { range, is_a_word: false })
    }

    pub fn moved(self, distance: usize) -> PasswordPlace {
        PasswordPlace { range: self.range.start + distance..self.range.end + distance, ..self }
    }
}

/// Text with its quoting undone.
#[derive(Default)]
pub struct Unquoted {
    pub text: String,
    /// For each byte, what it was written as.
    pub sources: Vec<Range<usize>>,
}

impl Unquoted {
    pub fn push(&mut self, character: char, source: Range<usize>) {
        self.text.push(character);
        self.sources.resize(self.text.len(), source);
    }

    /// The same places in the text as it was written.
    pub fn locate(
        &self,
        found: impl IntoIterator<Item = PasswordPlace>,
    ) -> impl Iterator<Item = PasswordPlace> {
        found.into_iter().map(|found| PasswordPlace {
            range: self.sources[found.range.start].start..self.sources[found.range.end - 1].end,
            ..found
        })
    }
}

/// Quotes within quotes are followed this far.
pub const DEEPEST: usize = 8;
