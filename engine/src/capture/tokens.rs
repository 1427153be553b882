//! SQL as tokens, quickly enough for every line of a log.

use crate::script::token_end;
use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lexeme {
    /// A keyword, or a name without quotes.
    Word,
    Whole,
    Decimal,
    Text,
    Parameter,
    /// A sign, a quoted name, a planner hint, or a constant of an unusual form.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct SqlToken<'a> {
    pub lexeme: Lexeme,
    pub text: &'a str,
    pub start: usize,
}

/// After these, a minus is a number's sign.
const BEFORE_A_VALUE: [&str; 9] = ["select", "and", "or", "between", "when", "then", "else", "where", "not"];

impl<'a> SqlToken<'a> {
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_among(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn is_a_value(&self) -> bool {
        !matches!(self.lexeme, Lexeme::Word | Lexeme::Other)
    }

    /// Without its quotes.
    pub fn name(&self) -> String {
        self.text.trim_matches('"').to_lowercase()
    }

    /// What a constant stands for.
    pub fn value(&self) -> Cow<'a, str> {
        match self.lexeme {
            Lexeme::Text => unquoted(self.text).unwrap_or_default(),
            _ => self.text.into(),
        }
    }

    fn comes_before_a_value(&self) -> bool {
        match self.lexeme {
            Lexeme::Word => self.is_among(&BEFORE_A_VALUE),
            Lexeme::Other => self.text.len() == 1 && !self.is_among(&[")", "]"]),
            _ => false,
        }
    }
}

/// Without comments, which hold trace ids and the like. A hint for the planner stays.
pub fn tokens(sql: &str) -> Vec<SqlToken<'_>> {
    let (bytes, mut at) = (sql.as_bytes(), 0);
    let mut all = Vec::<SqlToken>::with_capacity(sql.len() / 4 + 1);
    while at < bytes.len() {
        let start = at;
        let (lexeme, end) = match &bytes[at..] {
            [b' ' | b'\t'..=b'\r', ..] => (None, at + 1),
            [b'/', b'*', b'+', ..] => (Some(Lexeme::Other), token_end(bytes, at)),
            [b'-', b'-', ..] | [b'/', b'*', ..] => (None, token_end(bytes, at)),
            [b'-', b'0'..=b'9', ..] if all.last().is_none_or(SqlToken::comes_before_a_value) => {
                number(sql, start, at + 1)
            }
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(sql, start, at),
            [b'$', b'0'..=b'9', ..] => (Some(Lexeme::Parameter), digits_end(bytes, at + 1)),
            [b'\'' | b'$', ..] | [b'e' | b'E', b'\'', ..] => string(sql, at),
            [b':', b':', ..] => (Some(Lexeme::Other), at + 2),
            [b'"', ..] => (Some(Lexeme::Other), token_end(bytes, at)),
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., ..] => (Some(Lexeme::Word), token_end(bytes, at)),
            _ => (Some(Lexeme::Other), at + 1),
        };
        at = end;
        all.extend(lexeme.map(|lexeme| SqlToken { lexeme, text: &sql[start..end], start }));
    }
    all
}

fn digits_end(bytes: &[u8], at: usize) -> usize {
    at + bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}

fn number(sql: &str, start: usize, digits: usize) -> (Option<Lexeme>, usize) {
    let bytes = sql.as_bytes();
    let whole_end = digits_end(bytes, digits);
    let mut end =
        if bytes.get(whole_end) == Some(&b'.') { digits_end(bytes, whole_end + 1) } else { whole_end };
    if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = &bytes[end..] {
        end = digits_end(bytes, end + 2);
    }
    match bytes.get(end) {
        // As in 0x1F and 1_000.
        Some(b'a'..=b'z' | b'A'..=b'Z' | b'_') => (Some(Lexeme::Other), token_end(bytes, end)),
        _ if end == whole_end && sql[start..end].parse::<i64>().is_ok() => (Some(Lexeme::Whole), end),
        _ => (Some(Lexeme::Decimal), end),
    }
}

fn string(sql: &str, start: usize) -> (Option<Lexeme>, usize) {
    let (bytes, mut end) = (sql.as_bytes(), token_end(sql.as_bytes(), start));
    while bytes[start] == b'\'' && bytes.get(end) == Some(&b'\'') {
        end = token_end(bytes, end);
    }
    // As in B'01', X'1F' and U&'\0041'.
    let has_a_prefix = match bytes[..start] {
        [.., b'u' | b'U', b'&'] => true,
        [.., before, b'b' | b'B' | b'x' | b'X' | b'n' | b'N'] => !before.is_ascii_alphanumeric(),
        _ => false,
    };
    let is_plain = !has_a_prefix && unquoted(&sql[start..end]).is_some();
    (Some(if is_plain { Lexeme::Text } else { Lexeme::Other }), end)
}

/// None if it lacks its end, or has an escape by number.
fn unquoted(written: &str) -> Option<Cow<'_, str>> {
    if let Some(rest) = written.strip_prefix('$') {
        let tag = &written[..rest.find('$')? + 2];
        return Some(written[tag.len()..].strip_suffix(tag)?.into());
    }
    let has_escapes = !written.starts_with('\'');
    let inside = written[1 + usize::from(has_escapes)..].strip_suffix('\'')?;
    if memchr::memchr2(b'\'', b'\\', inside.as_bytes()).is_none() {
        return Some(inside.into());
    }
    let (mut text, mut characters) = (String::new(), inside.chars());
    while let Some(character) = characters.next() {
        text.push(match character {
            '\'' => characters.next().filter(|second| *second == '\'')?,
            '\\' if has_escapes => match characters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'b' | 'f' | 'x' | 'u' | 'U' | '0'..='7' => return None,
                other => other,
            },
            _ => character,
        });
    }
    Some(text.into())
}

/// For each token, the index of the parenthesis that is open around it.
pub fn openings(tokens: &[SqlToken]) -> Vec<Option<usize>> {
    let mut open = Vec::new();
    let around = |(index, token): (usize, &SqlToken)| {
        if token.is(")") {
            open.pop();
        }
        let around = open.last().copied();
        open.extend(token.is("(").then_some(index));
        around
    };
    tokens.iter().enumerate().map(around).collect()
}

/// Where the name of a type starts, if one ends before `index`, as in `timestamp with time zone '...'`.
pub fn type_before(tokens: &[SqlToken], index: usize) -> Option<usize> {
    const TYPES: &str = "date time timetz timestamp timestamptz interval uuid json jsonb numeric decimal int \
        integer bigint smallint real text varchar boolean bytea inet cidr money point";
    let start = match &tokens[..index] {
        [.., _, with, time, zone]
            if with.is_among(&["with", "without"]) && time.is("time") && zone.is("zone") =>
        {
            index - 4
        }
        _ => index.checked_sub(1)?,
    };
    TYPES.split(' ').any(|name| tokens[start].is(name)).then_some(start)
}

pub const INTERVAL_FIELDS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_are_read_as_the_server_reads_them() {
        let sql = r"SELECT -1, a -2, 1.5e-3, 'O''B\', E'\'\n', $x$ $$ $x$, $12 /* 7 */, B'01', 0x1F, E'\101', 99999999999999999999";
        let values = Vec::from_iter(tokens(sql).iter().filter(|it| it.is_a_value()).map(SqlToken::value));
        assert_eq!(values, ["-1", "2", "1.5e-3", r"O'B\", "'\n", " $$ ", "$12", "99999999999999999999"]);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn any_text_is_split_without_losing_a_place(sql in r#"[eE'"$\\é1.:/*x -]{0,12}"#) {
            for token in tokens(&sql) {
                proptest::prop_assert_eq!(&sql[token.range()], token.text);
                token.value();
            }
        }
    }
}
