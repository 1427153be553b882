//! Passwords in connection strings: URIs, and `name=value` pairs as libpq, ODBC, JDBC and JSON write them.
//!
//! They may stand in the middle of a sentence, or be cut short, so `conninfo` could not parse them.

use super::is_harmless;
use super::names::is_a_secrets_name;
use super::place::PasswordPlace;
use percent_encoding::percent_decode_str;
use std::ops::Range;

pub(super) fn find(text: &str) -> Vec<PasswordPlace> {
    let (mut found, mut done) = (Vec::new(), 0);
    for (at, sign) in text.match_indices(['=', ':']) {
        let value = match sign {
            _ if at < done => None,
            "=" => secrets_name_before(text, at).map(|name| {
                let is_in_a_uri = text[..name].ends_with(['?', '&']);
                value_from(text, at + 1, |c| c.is_whitespace() || (is_in_a_uri && c == '&'))
            }),
            _ if text[at..].starts_with("://") => in_authority(text, at + 3),
            _ => (text[..at].strip_suffix('"').and_then(|key| secrets_name_before(key, key.len())))
                .map(|_| value_from(text, at + 1, |_| true)),
        };
        if let Some(value) = value {
            done = value.end;
            found.extend(PasswordPlace::at(text, value));
        }
    }
    found
}

/// Where the name before the sign at `at` starts, if it is a secret's.
pub(super) fn secrets_name_before(text: &str, at: usize) -> Option<usize> {
    let before = text[..at].trim_end();
    let start = before.trim_end_matches(|c: char| c.is_alphanumeric() || "_.-%".contains(c)).len();
    is_a_secrets_name(&percent_decode_str(&before[start..]).decode_utf8_lossy()).then_some(start)
}

/// Without its quotes.
fn value_from(text: &str, start: usize, ends_a_bare_one: impl Fn(char) -> bool) -> Range<usize> {
    let rest = text[start..].trim_start();
    let closer = [('\'', '\''), ('"', '"'), ('{', '}')].into_iter().find(|(open, _)| rest.starts_with(*open));
    let start = text.len() - rest.len() + usize::from(closer.is_some());
    let mut is_escaped = false;
    let length = text[start..].find(|c| {
        let ends = !is_escaped && closer.map_or_else(|| ends_a_bare_one(c), |(_, closer)| c == closer);
        is_escaped = !is_escaped && c == '\\';
        ends
    });
    let value = &text[start..length.map_or(text.len(), |length| start + length)];
    // What follows a variable belongs to the text around it.
    let first = value.split([',', ';', ')']).next().unwrap_or_default();
    let is_a_variable = first.len() > 1 && first.starts_with([':', '$', '%']) && is_harmless(first);
    let is_joined_on = value.trim_start().starts_with("|| ");
    start..start + if is_a_variable || is_joined_on { 0 } else { value.len() }
}

/// It ends at the last @, since people leave an @ or a / in it unescaped.
fn in_authority(text: &str, start: usize) -> Option<Range<usize>> {
    let uri = text[start..].split(char::is_whitespace).next()?.split("://").next()?;
    let (user, rest) = uri.split_once(':').filter(|(user, _)| !user.contains(['/', '?', '[']))?;
    let first = rest.find('@')?;
    let last = rest[..rest[first..].find(['/', '?']).map_or(rest.len(), |end| first + end)].rfind('@')?;
    // The @ is then in the path or in a parameter.
    let is_a_port =
        rest[..first].split_once(['/', '?', ',']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let start = start + user.len() + 1;
    (!is_a_port).then_some(start..start + last)
}
