//! Passwords in SQL, with the meta commands of pgbench and psql.

use super::names::{is_a_secrets_name, is_harmless};
use super::place::{DEEPEST, PasswordPlace, Unquoted};
use super::{connection, shell};
use crate::script::token_end;
use std::collections::BTreeSet;
use std::ops::Range;

/// Statements, bodies of functions and pieces of them start with these.
const OPENINGS: &str = "select insert update delete merge with values table call do begin declare create alter set \
    explain prepare execute perform return if from where and or";
/// What may stand between a secret's name and its value.
const LINKS: &str = "= < > ! :: to in default constant text varchar u & n";
const HASHES: &str = "md5 crypt digest sha256 sha512";

fn is_among(list: &str, token: &str) -> bool {
    list.split(' ').any(|word| word.eq_ignore_ascii_case(token))
}

pub(super) fn is_code(text: &str) -> bool {
    let mut at = 0;
    while at < text.len() {
        let token = token_at(text, at);
        if !(is_blank(token) || token == "(") {
            return is_among(OPENINGS, token) || text[at..].starts_with("<<");
        }
        at += token.len();
    }
    false
}

fn is_blank(token: &str) -> bool {
    token.trim_start_matches('\u{feff}').trim().is_empty()
        || token.starts_with("--")
        || token.starts_with("/*")
}

fn token_at(text: &str, at: usize) -> &str {
    let mut end = token_end(text.as_bytes(), at);
    // The scanner takes a doubled quote for the start of another string.
    while text[at..].starts_with('\'') && text[end..].starts_with('\'') {
        end = token_end(text.as_bytes(), end);
    }
    &text[at..end]
}

/// What the next value is.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Anything,
    /// A secret, if it is a string.
    Secret,
    /// A secret, even if it is a bare word.
    SecretSetting,
    /// A secret, if it is a string that is joined on.
    RestOfSecret,
}

pub(super) fn find(text: &str, depth: usize) -> Vec<PasswordPlace> {
    let (mut found, mut at, mut next) = (Vec::new(), 0, Next::Anything);
    let mut earlier: Vec<&str> = Vec::new();
    while at < text.len() {
        let (token, start) = (token_at(text, at), at);
        at += token.len();
        let back = |distance: usize| earlier.len().checked_sub(distance).map_or("", |index| earlier[index]);
        if is_blank(token) {
            found.extend(in_comment(token, depth).map(|found| found.moved(start)));
            continue;
        }
        if let Some((length, inside)) = in_other_language(token, back(1), &text[at..], depth) {
            found.extend(inside.into_iter().map(|found| found.moved(at)));
            (at, next) = (at + length, Next::Anything);
        } else if let Some(string) = string_in(token, start) {
            let is_made_up = back(1) == "(" && text[at..].trim_start().starts_with("||");
            let is_secret = next != Next::Anything && !is_made_up;
            let inside = match is_secret {
                true => Vec::from_iter(PasswordPlace::at(&string.text, 0..string.text.len())),
                false if back(1).eq_ignore_ascii_case("program") => {
                    shell::find(&string.text, depth + 1, in_quoted)
                }
                false => in_quoted(&string.text, depth),
            };
            let key = string.text.trim_end_matches([' ', '\'']).strip_suffix('=');
            let is_open = key.is_some_and(|key| connection::secrets_name_before(key, key.len()).is_some());
            next = match back(2).eq_ignore_ascii_case("set_config") && is_a_secrets_name(&string.text) {
                true => Next::Secret,
                false if is_open || (is_secret && !inside.is_empty()) => Next::RestOfSecret,
                false => Next::Anything,
            };
            found.extend(string.locate(inside));
        } else {
            let name = token.trim_matches('"');
            let is_a_link = is_among(LINKS, token)
                || is_among(HASHES, token)
                || text[start..].starts_with(":=")
                || (token == "(" && (is_among(HASHES, back(1)) || is_among("in", back(1))))
                || (token == "," && is_among("set_config", back(3)));
            next = match next {
                Next::SecretSetting if is_among("= to", back(1)) && !is_among("default u n", token) => {
                    found.extend(bare_value(text, start..at));
                    Next::Anything
                }
                Next::RestOfSecret if token == "|" => next,
                Next::Secret | Next::SecretSetting if is_a_link => next,
                _ if token == "(" && is_among("crypt", back(1)) => Next::Secret,
                _ if token.starts_with(':') || !is_a_secrets_name(name) => Next::Anything,
                _ if back(1) == "." && is_among("set local session", back(3)) => Next::SecretSetting,
                // As a column, it is as often a word of some text.
                _ if is_among("token", name) && text[at..].trim_start().starts_with(|c| c != '\'') => {
                    Next::Anything
                }
                _ => Next::Secret,
            };
        }
        earlier.drain(..earlier.len().saturating_sub(2));
        earlier.push(token);
    }
    found
}

fn bare_value(text: &str, token: Range<usize>) -> Option<PasswordPlace> {
    let name = text[token.clone()].trim_matches('"');
    let is_a_value = text[token.clone()].starts_with(|c: char| c.is_alphanumeric() || "_\"".contains(c));
    (is_a_value && !is_harmless(name)).then_some(PasswordPlace { range: token, is_a_word: true })
}

/// Piece by piece, so that no comment loses its end.
fn in_comment(token: &str, depth: usize) -> impl Iterator<Item = PasswordPlace> {
    let pieces = match token.strip_prefix("--") {
        Some(line) => vec![line],
        None if token.starts_with("/*") => token.split("/*").flat_map(|piece| piece.split("*/")).collect(),
        None => Vec::new(),
    };
    pieces.into_iter().flat_map(move |piece| {
        let start = piece.as_ptr().addr() - token.as_ptr().addr();
        in_quoted(piece, depth).into_iter().map(move |found| found.moved(start))
    })
}

/// If `token` starts a meta command or COPY's rows: how much of `rest` they take, and what they hold.
fn in_other_language(
    token: &str,
    before: &str,
    rest: &str,
    depth: usize,
) -> Option<(usize, Vec<PasswordPlace>)> {
    if is_among("stdin", token) && is_among("from", before) {
        let rows = &rest[..rest.find("\n\\.")?];
        return Some((rows.len(), connection::find(rows)));
    }
    if token != "\\" || !rest.starts_with(['s', 'c', '!']) {
        return None;
    }
    let mut ends = rest.match_indices('\n').map(|(at, _)| at);
    let line =
        &rest[..ends.find(|at| !rest[..*at].trim_end_matches('\r').ends_with('\\')).unwrap_or(rest.len())];
    let mut words = line.split_whitespace();
    let found = match (words.next()?, words.next(), words.next()) {
        // In pgbench, the value is an expression.
        (command, Some(name), Some(value)) if is_among("set setenv", command) && is_a_secrets_name(name) => {
            let start = value.as_ptr().addr() - line.as_ptr().addr();
            let value = line[start..].trim_end();
            let is_computed = !value.starts_with('\'') && value.contains(['(', ':', '`']);
            let is_a_count = value.len() < 4 && value.parse::<i32>().is_ok();
            let end = start + value.trim_end_matches('\'').len();
            let start = (start + usize::from(value.starts_with('\''))).min(end);
            Vec::from_iter(PasswordPlace::at(line, start..end).filter(|_| !is_computed && !is_a_count))
        }
        (command, ..) if is_among("set setenv shell setshell ! c connect", command) => {
            shell::find(line, depth + 1, in_quoted)
        }
        _ => return None,
    };
    Some((line.len(), found))
}

/// What the token at `start` holds, if it is a string. It may lack its end.
fn string_in(token: &str, start: usize) -> Option<Unquoted> {
    let opening = match token.as_bytes() {
        [b'\'', ..] => "'",
        [b'e' | b'E', b'\'', ..] => &token[..2],
        [b'$', _, ..] => &token[..token[1..].find('$')? + 2],
        _ => return None,
    };
    let (is_quoted, has_escapes) = (opening.ends_with('\''), opening.starts_with(['e', 'E']));
    let (inside, start) = (&token[opening.len()..], start + opening.len());
    let inside = if is_quoted { inside } else { inside.strip_suffix(opening).unwrap_or(inside) };
    let (mut string, mut characters) = (Unquoted::default(), inside.char_indices());
    while let Some((at, first)) = characters.next() {
        let character = match first {
            '\'' if is_quoted && !characters.as_str().starts_with('\'') => continue,
            '\'' if is_quoted => characters.next().map_or(first, |(_, second)| second),
            '\\' if has_escapes => match characters.next().map_or(first, |(_, second)| second) {
                'n' | 'r' => '\n',
                't' => '\t',
                other => other,
            },
            _ => first,
        };
        string.push(character, start + at..start + characters.offset());
    }
    Some(string)
}

pub fn in_any_text(text: &str, depth: usize) -> Vec<PasswordPlace> {
    let mut found = if depth < DEEPEST { find(text, depth) } else { Vec::new() };
    let starts = BTreeSet::from_iter(found.iter().map(|found| found.range.start));
    // A bare value runs to the next space, unless SQL's quotes end it sooner.
    let is_known = |start: usize| starts.contains(&start) && !text[..start].ends_with(['\'', '"']);
    found.extend(connection::find(text).into_iter().filter(|found| !is_known(found.range.start)));
    found
}

/// In what a string, a comment or a shell's word holds. In a statement, `password = x` compares two columns.
pub fn in_quoted(text: &str, depth: usize) -> Vec<PasswordPlace> {
    match depth < DEEPEST && is_code(text) {
        true => find(text, depth + 1),
        false => in_any_text(text, depth + 1),
    }
}
