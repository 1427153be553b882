//! Splits an expression into tokens.

use crate::script::lexer::skip_while;
use crate::script::variables::{continues_name, starts_name};
use crate::script::word::skip_separators;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TokenKind {
    Integer,
    Double,
    /// A name, with its colon.
    Variable,
    /// A keyword or the name of a function.
    Word,
    /// An operator, punctuation, or a character that has no place in an expression.
    Symbol,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct ExprToken<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub offset: usize,
}

impl<'a> ExprToken<'a> {
    /// The first token of `text` from `position` on.
    pub fn at(text: &'a str, position: usize) -> Self {
        let bytes = text.as_bytes();
        let offset = skip_separators(bytes, position);
        let (kind, end) = match &bytes[offset..] {
            [] => (TokenKind::End, offset),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(bytes, offset),
            [b':', next, ..] if continues_name(*next) => {
                (TokenKind::Variable, skip_while(bytes, offset + 1, continues_name))
            }
            [first, ..] if starts_name(*first) => {
                (TokenKind::Word, skip_while(bytes, offset, continues_name))
            }
            [b'<', b'=' | b'>' | b'<', ..] | [b'>', b'=' | b'>', ..] | [b'!', b'=', ..] => {
                (TokenKind::Symbol, offset + 2)
            }
            _ => (TokenKind::Symbol, offset + 1),
        };
        Self { kind, text: &text[offset..end], offset }
    }

    /// Whether this is the given symbol or, in any letter case, keyword.
    pub fn is(self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }
}

fn number(bytes: &[u8], start: usize) -> (TokenKind, usize) {
    let digits_from = |at| skip_while(bytes, at, |byte| byte.is_ascii_digit());
    let whole_end = digits_from(start);
    let mantissa_end = match bytes.get(whole_end) {
        Some(b'.') => digits_from(whole_end + 1),
        _ => whole_end,
    };
    let end = match &bytes[mantissa_end..] {
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
            digits_from(mantissa_end + 2)
        }
        _ => mantissa_end,
    };
    (if end == whole_end { TokenKind::Integer } else { TokenKind::Double }, end)
}
