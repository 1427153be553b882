//! Passwords inside the user's own text. SQL, shell commands and connection strings hold one another,
//! so each is read by its own tokens, and what it quotes is read again with the quoting undone.

mod connection;
mod names;
mod place;
mod shell;
mod sql;
#[cfg(test)]
mod tests;

pub use names::{HIDDEN, is_a_secrets_name, is_harmless};

use crate::password::sql::in_quoted;
use percent_encoding::percent_decode_str;
use place::PasswordPlace;
use sql::in_any_text;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

static KNOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A message or a value, which may quote anything, as it may be stored or shown.
pub fn hide(text: &str) -> String {
    let mut found = in_any_text(text, 0);
    for value in KNOWN.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        found.extend(
            text.match_indices(value).flat_map(|(at, _)| PasswordPlace::at(text, at..at + value.len())),
        );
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
    replace(text, shell::find(text, 0, in_quoted))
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
    let is_earlier = |found: &PasswordPlace| start.is_none_or(|start| found.range.start < start);
    if shell::find(argument, 0, in_quoted).iter().any(is_earlier) { Some(0) } else { start }
}

fn replace(text: &str, mut found: Vec<PasswordPlace>) -> String {
    found.sort_by_key(|found| found.range.start);
    let (mut hidden, mut copied) = (String::new(), 0);
    for PasswordPlace { range, is_a_word } in found {
        if range.start >= copied {
            let quote = if is_a_word { "\"" } else { "" };
            hidden.extend([&text[copied..range.start], quote, HIDDEN, quote]);
        }
        copied = copied.max(range.end);
    }
    hidden + &text[copied..]
}
