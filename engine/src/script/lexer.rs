//! Splits a script into SQL commands and meta commands, by the rules of psql's scanner.

use std::ops::Range;

use super::variables::{continues_name, starts_name};

pub(super) enum ScriptPiece {
    /// The text to send, and the offset at which it starts in the script.
    Sql { start: usize, text: String },
    /// From the backslash to the end of the command's last line.
    Meta(Range<usize>),
}

/// The pieces of a script whose lines end in LF.
pub(super) struct Lexer<'a> {
    text: &'a str,
    position: usize,
}

impl Iterator for Lexer<'_> {
    type Item = ScriptPiece;

    fn next(&mut self) -> Option<ScriptPiece> {
        let bytes = self.text.as_bytes();
        self.position = skip_blank(bytes, self.position);
        match &bytes[self.position..] {
            [] => None,
            [b'\\', b';' | b':', ..] => Some(self.sql()),
            [b'\\', ..] => Some(self.meta()),
            _ => Some(self.sql()),
        }
    }
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    fn meta(&mut self) -> ScriptPiece {
        let start = self.position;
        let body = &self.text.as_bytes()[start + 1..];
        let length = memchr::memchr_iter(b'\n', body)
            .find(|&newline| !body[..newline].ends_with(b"\\"))
            .unwrap_or(body.len());
        self.position = start + 1 + length;
        ScriptPiece::Meta(start..self.position)
    }

    fn sql(&mut self) -> ScriptPiece {
        let bytes = self.text.as_bytes();
        let start = self.position;
        let mut text = String::new();
        let (mut at, mut copied) = (start, start);
        let mut nesting = Nesting::default();
        loop {
            at = match &bytes[at..] {
                [b'\\', escaped @ (b';' | b':'), ..] => {
                    text.push_str(&self.text[copied..at]);
                    copied = at + 1;
                    if *escaped == b';' {
                        nesting.opening = Opening::Nothing;
                    }
                    at + 2
                }
                [] | [b'\\', ..] => break,
                [b';', ..] if nesting.is_outermost() => {
                    at += 1;
                    break;
                }
                [b':', b'{', b'?', ..] => {
                    let end = skip_while(bytes, at + 3, continues_name);
                    if end > at + 3 && bytes.get(end) == Some(&b'}') {
                        // psql's test for a variable; pgbench lets the scanner see none.
                        text.push_str(&self.text[copied..at]);
                        text.push_str("FALSE");
                        copied = end + 1;
                        copied
                    } else {
                        at + 1
                    }
                }
                _ => {
                    let end = token_end(bytes, at);
                    nesting.note(&bytes[at..end]);
                    end
                }
            };
        }
        text.push_str(&self.text[copied..at]);
        text.truncate(text.trim_ascii_end().len());
        self.position = at;
        ScriptPiece::Sql { start, text }
    }
}

/// What keeps a `;` from ending the command: parentheses, and the body of a routine.
#[derive(Default)]
pub(super) struct Nesting {
    parentheses: usize,
    blocks: usize,
    opening: Opening,
}

/// How much of `CREATE [OR REPLACE] FUNCTION` or `PROCEDURE` the statement starts with.
#[derive(Clone, Copy, Default, PartialEq)]
enum Opening {
    #[default]
    Nothing,
    Create,
    CreateOr,
    CreateOrReplace,
    Routine,
    Other,
}

impl Nesting {
    pub fn is_outermost(&self) -> bool {
        self.parentheses == 0 && self.blocks == 0
    }

    pub fn note(&mut self, token: &[u8]) {
        match token {
            b"(" => self.parentheses += 1,
            b")" => self.parentheses = self.parentheses.saturating_sub(1),
            [first, ..] if starts_name(*first) => self.note_word(token),
            _ => {}
        }
    }

    fn note_word(&mut self, word: &[u8]) {
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        self.opening = match self.opening {
            Opening::Nothing if is("create") => Opening::Create,
            Opening::Create if is("or") => Opening::CreateOr,
            Opening::CreateOr if is("replace") => Opening::CreateOrReplace,
            Opening::Create | Opening::CreateOrReplace if is("function") || is("procedure") => {
                Opening::Routine
            }
            Opening::Routine => Opening::Routine,
            _ => Opening::Other,
        };
        if self.opening == Opening::Routine && self.parentheses == 0 {
            // CASE counts because it too is closed by END.
            if is("begin") || (is("case") && self.blocks > 0) {
                self.blocks += 1;
            } else if is("end") {
                self.blocks = self.blocks.saturating_sub(1);
            }
        }
    }
}

pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// The offset of the first byte from `start` on that fails `test`, or of the end.
pub(super) fn skip_while(bytes: &[u8], start: usize, test: impl Fn(u8) -> bool) -> usize {
    start + bytes[start..].iter().take_while(|&&byte| test(byte)).count()
}

/// Skips whitespace and `--` comments.
fn skip_blank(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at = skip_while(bytes, at, is_space);
        if !bytes[at..].starts_with(b"--") {
            return at;
        }
        at = line_end(bytes, at);
    }
}

fn line_end(bytes: &[u8], at: usize) -> usize {
    skip_while(bytes, at, |byte| !matches!(byte, b'\n' | b'\r'))
}

/// The end of the SQL token at `at`. A quote or comment left open runs to the end of the script.
pub fn token_end(bytes: &[u8], at: usize) -> usize {
    match &bytes[at..] {
        [b'-', b'-', ..] => line_end(bytes, at),
        [b'/', b'*', ..] => block_comment_end(bytes, at + 2),
        [b'e' | b'E', b'\'', ..] => escape_string_end(bytes, at + 2),
        // A doubled quote needs no care: it splits like two strings side by side.
        [quote @ (b'\'' | b'"'), ..] => end_of_next(bytes, at + 1, &[*quote]),
        [b'$', ..] => dollar_quote_end(bytes, at).unwrap_or(at + 1),
        [b':', b':', ..] => at + 2,
        [b':', ..] => skip_while(bytes, at + 1, continues_name),
        [b'0'..=b'9', ..] => skip_while(bytes, at, continues_name),
        [first, ..] if starts_name(*first) => {
            skip_while(bytes, at, |byte| continues_name(byte) || byte == b'$')
        }
        _ => at + 1,
    }
}

fn end_of_next(bytes: &[u8], from: usize, closer: &[u8]) -> usize {
    memchr::memmem::find(&bytes[from..], closer)
        .map_or(bytes.len(), |distance| from + distance + closer.len())
}

fn dollar_quote_end(bytes: &[u8], at: usize) -> Option<usize> {
    if bytes.get(at + 1)?.is_ascii_digit() {
        return None;
    }
    let tag_end = skip_while(bytes, at + 1, continues_name);
    (*bytes.get(tag_end)? == b'$').then(|| end_of_next(bytes, tag_end + 1, &bytes[at..=tag_end]))
}

fn block_comment_end(bytes: &[u8], mut at: usize) -> usize {
    let mut depth = 1_usize;
    while depth > 0 {
        (depth, at) = match &bytes[at..] {
            [] => break,
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}

fn escape_string_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at = match &bytes[at..] {
            [] => return at,
            [b'\\', _, ..] | [b'\'', b'\'', ..] => at + 2,
            [b'\'', ..] => {
                // A string on a later line continues this one, escapes and all.
                let next = skip_blank(bytes, at + 1);
                if bytes.get(next) != Some(&b'\'') || line_end(&bytes[..next], at) == next {
                    return at + 1;
                }
                next + 1
            }
            _ => at + 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(script: &str) -> Vec<String> {
        Lexer::new(script)
            .map(|piece| match piece {
                ScriptPiece::Sql { text, .. } => text,
                ScriptPiece::Meta(range) => script[range].to_owned(),
            })
            .collect()
    }

    #[test]
    fn sql_ends_at_a_semicolon_a_backslash_or_the_end() {
        assert_eq!(split("a;b\nc \\gset\n;d\n"), ["a;", "b\nc", "\\gset", ";", "d"]);
        assert_eq!(split("(a \\gset"), ["(a", "\\gset"]);
    }

    #[test]
    fn quotes_comments_parentheses_and_routine_bodies_hide_a_semicolon() {
        for command in [
            r"a ';\'';\';",
            r"a E'\';''\';';",
            "a e'x' -- c\n '\\';';",
            r"a e'x' '\';",
            r"a date'\';",
            r"a :e'\';",
            r#"a U&";\"";";"#,
            r"a $$;\$$, $é1$ $$; $é1$;",
            "a$b$;",
            "a $1$;",
            "a -- ;\\\n;",
            r"/* /* ; */ \; */ a;",
            "a (b; (c;));",
            "a);",
            "BEGIN;",
            "CREATE TABLE begin ();",
            "create function f(begin int) return case when a then b end;",
            "CREATE OR REPLACE PROCEDURE p() BEGIN ATOMIC a CASE b END; c; END;",
        ] {
            assert_eq!(split(&format!("{command} next")), [command, "next"]);
        }
    }

    #[test]
    fn only_leading_line_comments_are_dropped() {
        assert_eq!(split(" -- a\n b; -- c\n"), ["b;"]);
        assert_eq!(split("b; /* c */\n"), ["b;", "/* c */"]);
    }

    #[test]
    fn an_unclosed_quote_runs_to_the_end() {
        for script in ["a 'b; \\c", "a E'b; \\", "a $x$; $y$;", "/* /* */;"] {
            assert_eq!(split(script), [script]);
        }
    }

    #[test]
    fn escapes_and_psql_variable_tests_are_rewritten() {
        assert_eq!(split(r"\;a \; b \:c;"), [";a ; b :c;"]);
        assert_eq!(split(r#"a :{?x} ':{?x}' :{?} :'x' :"x""#), [r#"a FALSE ':{?x}' :{?} :'x' :"x""#]);
    }

    #[test]
    fn a_meta_command_runs_to_the_end_of_its_continued_line() {
        assert_eq!(split("\\a 'b; \\\nc\nd"), ["\\a 'b; \\\nc", "d"]);
    }
}
