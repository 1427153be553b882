//! Passwords inside the user's own text. SQL, shell commands and connection strings hold one another,
//! so each is read by its own tokens, and what it quotes is read again with the quoting undone.

mod connection;
mod shell;
mod sql;
#[cfg(test)]
mod tests;

use crate::script::is_valid_name;
use percent_encoding::percent_decode_str;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// What stands in a password's place.
pub const HIDDEN: &str = "(hidden)";

/// The endings of names whose values are secrets.
const SECRET_ENDINGS: &str = "password passwd passphrase pass pwd _pw secret token credentials apikey api_key \
    access_key secret_key private_key license_key encryption_key signing_key master_key jwt_key";
const ORDINARY_ENDINGS: &str = "bypass compass surpass overpass underpass trespass multipass";
/// Quotes within quotes are followed this far.
const DEEPEST: usize = 8;

static KNOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn is_a_secrets_name(name: &str) -> bool {
    let name = format!("_{name}").to_ascii_lowercase().replace(['-', '.'], "_");
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    let ends_in = |endings: &str| endings.split(' ').any(|ending| name.ends_with(ending));
    ends_in(SECRET_ENDINGS) && !ends_in(ORDINARY_ENDINGS)
}

/// A message or a value, which may quote anything, as it may be stored or shown.
pub fn hide(text: &str) -> String {
    let mut found = in_any_text(text, 0);
    for value in KNOWN.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        found.extend(text.match_indices(value).flat_map(|(at, _)| Found::at(text, at..at + value.len())));
    }
    replace(text, found)
}

/// From now on [`hide`] knows the value anywhere, since a server's error may quote it with no name beside it.
pub fn remember(value: &str) {
    /// A shorter one would be found in ordinary words and figures.
    const SHORTEST: usize = 6;
    if value.len() >= SHORTEST {
        KNOWN.lock().unwrap_or_else(PoisonError::into_inner).insert(value.to_owned());
    }
}

/// A script or a setup. It stays well-formed.
pub fn hide_in_sql(text: &str) -> String {
    replace(text, sql::find(text, 0))
}

pub fn hide_in_command(text: &str) -> String {
    replace(text, shell::find(text, 0))
}

/// The value of a setting or a variable.
pub fn hide_value(name: &str, value: &str) -> String {
    if is_a_secrets_name(name) { HIDDEN.to_owned() } else { replace(value, in_any_text(value, 0)) }
}

pub fn is_in(text: &str) -> bool {
    !in_any_text(text, 0).is_empty()
}

/// Where one could begin in a single argument, however malformed: in a URI, or at a secret's name.
pub fn possible_start(argument: &str) -> Option<usize> {
    let plain = |text: &str| {
        let in_uri = text
            .find(":/")
            .filter(|at| text[at + 2..].rsplit_once('@').is_some_and(|(identity, _)| identity.contains(':')));
        let named = text.match_indices('=').find_map(|(at, _)| connection::secrets_name_before(text, at));
        in_uri.into_iter().chain(named).min()
    };
    let start = plain(argument).or_else(|| {
        plain(&percent_decode_str(argument).decode_utf8_lossy()).map(|_| argument.find('?').unwrap_or(0))
    });
    let is_earlier = |found: &Found| start.is_none_or(|start| found.range.start < start);
    if shell::find(argument, 0).iter().any(is_earlier) { Some(0) } else { start }
}

/// A password's place in a text.
struct Found {
    range: Range<usize>,
    /// It is a bare word of SQL, so what replaces it needs quotes.
    is_a_word: bool,
}

impl Found {
    /// None if the value only stands for a password, or is none.
    fn at(text: &str, range: Range<usize>) -> Option<Found> {
        (!is_harmless(&text[range.clone()])).then_some(Found { range, is_a_word: false })
    }

    fn moved(self, distance: usize) -> Found {
        Found { range: self.range.start + distance..self.range.end + distance, ..self }
    }
}

/// Nothing, a switch, or a variable of pgbench, psql, format() or the shell.
fn is_harmless(value: &str) -> bool {
    let is_a_number = |digits: &str| (1..=2).contains(&digits.len()) && digits.parse::<u8>().is_ok();
    match value.split_at_checked(1) {
        Some((":", name)) => is_valid_name(name.trim_matches(['\'', '"'])),
        Some(("$", rest)) => {
            let braced = rest.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            rest == "PGPASSWORD" || is_a_number(rest) || braced.is_some_and(is_valid_name)
        }
        Some(("%", rest)) => {
            let kind = rest.split_once('$').filter(|(place, _)| is_a_number(place)).map_or(rest, |it| it.1);
            ["", "s", "L", "I"].contains(&kind)
        }
        _ => ["", HIDDEN, "on", "off", "true", "false", "t", "f"]
            .iter()
            .any(|word| value.eq_ignore_ascii_case(word)),
    }
}

fn in_any_text(text: &str, depth: usize) -> Vec<Found> {
    let mut found = if depth < DEEPEST { sql::find(text, depth) } else { Vec::new() };
    let starts = BTreeSet::from_iter(found.iter().map(|found| found.range.start));
    // A bare value runs to the next space, unless SQL's quotes end it sooner.
    let is_known = |start: usize| starts.contains(&start) && !text[..start].ends_with(['\'', '"']);
    found.extend(connection::find(text).into_iter().filter(|found| !is_known(found.range.start)));
    found
}

/// In what a string, a comment or a shell's word holds. In a statement, `password = x` compares two columns.
fn in_quoted(text: &str, depth: usize) -> Vec<Found> {
    match depth < DEEPEST && sql::is_code(text) {
        true => sql::find(text, depth + 1),
        false => in_any_text(text, depth + 1),
    }
}

/// Text with its quoting undone.
#[derive(Default)]
struct Unquoted {
    text: String,
    /// For each byte, what it was written as.
    sources: Vec<Range<usize>>,
}

impl Unquoted {
    fn push(&mut self, character: char, source: Range<usize>) {
        self.text.push(character);
        self.sources.resize(self.text.len(), source);
    }

    /// The same places in the text as it was written.
    fn locate(&self, found: impl IntoIterator<Item = Found>) -> impl Iterator<Item = Found> {
        found.into_iter().map(|found| Found {
            range: self.sources[found.range.start].start..self.sources[found.range.end - 1].end,
            ..found
        })
    }
}

fn replace(text: &str, mut found: Vec<Found>) -> String {
    found.sort_by_key(|found| found.range.start);
    let (mut hidden, mut copied) = (String::new(), 0);
    for Found { range, is_a_word } in found {
        if range.start >= copied {
            let quote = if is_a_word { "\"" } else { "" };
            hidden.extend([&text[copied..range.start], quote, HIDDEN, quote]);
        }
        copied = copied.max(range.end);
    }
    hidden + &text[copied..]
}
