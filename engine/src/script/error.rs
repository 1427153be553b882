//! Errors from loading a script, which point at their place, and errors from running one.

use std::fmt;

/// How many characters of a long source line are shown on each side of the caret.
const CONTEXT_CHARS: usize = 60;
/// How many characters of a word or value a message quotes.
const QUOTED_CHARS: usize = 40;

/// Why a script cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScriptError {
    name: String,
    line: usize,
    message: String,
    /// The source line and, under it, the caret. None when the script as a whole is at fault.
    excerpt: Option<String>,
    hint: Option<String>,
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.name, self.line, self.message)?;
        if let Some(excerpt) = &self.excerpt {
            write!(f, "\n{excerpt}")?;
        }
        if let Some(hint) = &self.hint {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for ScriptError {}

impl ScriptError {
    pub(super) fn of_whole_script(name: &str, message: String, hint: &str) -> Self {
        Self { name: name.to_owned(), line: 1, message, excerpt: None, hint: Some(hint.to_owned()) }
    }
}

/// Why a command cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvalError(Box<str>);

impl EvalError {
    #[cold]
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string().into())
    }

    #[cold]
    pub(super) fn undefined(name: &str) -> Self {
        Self::new(format_args!("undefined variable {}", quoted(name)))
    }
}

/// A load error that so far knows only its byte offset.
#[derive(Debug)]
pub(super) struct Problem {
    pub offset: usize,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into(), hint: None }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Hints at the candidate that `word` is likeliest to be a misspelling of, if any is close.
    pub fn suggest<'a>(
        mut self,
        word: &str,
        sigil: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let word: String = word.chars().take(QUOTED_CHARS).collect();
        let word = word.to_ascii_lowercase();
        self.hint = candidates
            .into_iter()
            .map(|candidate| (strsim::osa_distance(&word, candidate), candidate))
            .filter(|(distance, candidate)| *distance <= candidate.len().div_ceil(3))
            .min_by_key(|(distance, _)| *distance)
            .map(|(_, candidate)| format!("did you mean {sigil}{candidate}?"));
        self
    }

    /// Finds the place in `text`, which starts on line `first_line` of the script `name`.
    pub fn locate(self, name: &str, text: &str, first_line: usize) -> ScriptError {
        let (before, after) = text.split_at(text.floor_char_boundary(self.offset));
        let left = before.rsplit('\n').next().unwrap_or_default();
        let right = after.split('\n').next().unwrap_or_default();
        let lookalike = left.chars().chain(right.chars()).find(|c| c.is_whitespace() && !c.is_ascii());
        let lookalike = lookalike.map(|c| {
            format!("this line holds U+{:04X}, which only looks like a space; type a plain one", u32::from(c))
        });
        ScriptError {
            name: name.to_owned(),
            line: first_line + count_newlines(before),
            message: self.message,
            excerpt: Some(excerpt(left, right)),
            hint: lookalike.or(self.hint),
        }
    }
}

pub(super) fn count_newlines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

/// `text` in double quotes, cut short and made safe for a terminal.
pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", head(text, QUOTED_CHARS))
}

fn head(text: &str, limit: usize) -> String {
    let mut chars = text.chars();
    let mut shown: String = chars.by_ref().take(limit).map(printable).collect();
    if chars.next().is_some() {
        shown.push_str("...");
    }
    shown
}

fn printable(c: char) -> char {
    if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c }
}

fn excerpt(before: &str, after: &str) -> String {
    let hidden = before.chars().count().saturating_sub(CONTEXT_CHARS);
    let mut lead = String::from(if hidden > 0 { "..." } else { "" });
    lead.extend(before.chars().skip(hidden).map(printable));
    let padding: String = lead.chars().map(blank_of_same_width).collect();
    format!("  {lead}{}\n  {padding}^", head(after, CONTEXT_CHARS))
}

/// Covers the main combining and double-width blocks, which is enough to place a caret.
fn blank_of_same_width(c: char) -> &'static str {
    match u32::from(c) {
        0x09 => "\t",
        0x0300..=0x036F | 0x200B..=0x200F | 0x3099..=0x309A | 0xFE00..=0xFE0F | 0xFEFF => "",
        0x1100..=0x115F
        | 0x2E80..=0xA4CF
        | 0xAC00..=0xD7A3
        | 0xF900..=0xFAFF
        | 0xFE30..=0xFE6F
        | 0xFF00..=0xFF60
        | 0xFFE0..=0xFFE6
        | 0x1F300..=0x1FAFF
        | 0x20000..=0x3FFFD => "  ",
        _ => " ",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pointing_at_the_question_mark(text: &str) -> String {
        Problem::new(text.find('?').unwrap(), "bad").locate("s", text, 1).to_string()
    }

    #[test]
    fn the_caret_keeps_tabs_and_counts_columns_not_bytes() {
        assert_eq!(
            pointing_at_the_question_mark("first\n\té日本e\u{301} ? x\nlast"),
            "s:2: bad\n  \té日本e\u{301} ? x\n  \t       ^"
        );
    }

    #[test]
    fn a_long_line_is_cut_on_both_sides_of_the_caret() {
        let shown = pointing_at_the_question_mark(&format!("{0}?{0}", "é".repeat(500)));
        let expected =
            format!("s:1: bad\n  ...{}?{}...\n  {}^", "é".repeat(60), "é".repeat(59), " ".repeat(63));
        assert_eq!(shown, expected);
    }

    #[test]
    fn a_non_breaking_space_is_named() {
        assert!(pointing_at_the_question_mark("\\set\u{a0}x ?").contains("hint: this line holds U+00A0"));
    }

    #[test]
    fn control_characters_do_not_reach_the_terminal() {
        assert_eq!(quoted("a\x1b[2J"), "\"a\u{fffd}[2J\"");
    }
}
