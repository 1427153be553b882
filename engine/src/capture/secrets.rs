//! Which of a statement's values may be passwords. An application's are told by the names around them.

use super::tokens::{Lexeme, SqlToken};
use crate::password::{self, is_a_secrets_name};

/// In the name of a column, as in `password_digest`, or in a value, as in a JSON document.
const OF_SECRETS: [&str; 4] = ["password", "passwd", "passphrase", "secret"];
/// In the name of a function that is given one.
const OF_FUNCTIONS: [&str; 9] =
    ["login", "log_in", "logon", "signin", "sign_in", "signup", "authenticate", "crypt", "dblink"];
/// In the name of a table that may have one, which matters where a statement does not name its columns.
const OF_TABLES: [&str; 6] = ["user", "account", "login", "credential", "auth", "member"];
/// So far back, a name still bears on a value, as in `lower(password)::text = md5('...')`.
const REACH: usize = 10;

fn has_any(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}

fn names_a_secret(token: &SqlToken) -> bool {
    let name = token.name();
    // As in `password_changed_at`.
    let is_about_one =
        ["_at", "_on", "_id", "_count", "_date", "_time"].iter().any(|end| name.ends_with(end));
    !token.is_a_value() && !is_about_one && (is_a_secrets_name(&name) || has_any(&name, &OF_SECRETS))
}

/// Whether the value at the token `at` may be one. `openings` has the parenthesis around each token.
pub fn is_secret_place(tokens: &[SqlToken], openings: &[Option<usize>], at: usize) -> bool {
    const BOUNDS: [&str; 9] = [",", "and", "or", "where", "set", "from", "select", "values", "limit"];
    let is_near = |token: &&SqlToken| !token.is_among(&BOUNDS);
    let before = tokens[..at].iter().rev().take(REACH).take_while(is_near);
    let after = tokens[at + 1..].iter().take(REACH).take_while(is_near);
    if before.chain(after).any(names_a_secret) {
        return true;
    }
    let is_text = !matches!(tokens[at].lexeme, Lexeme::Whole | Lexeme::Decimal);
    let mut inner = at;
    while let Some(opening) = openings[inner] {
        let function = opening.checked_sub(1).map(|before| tokens[before].name()).unwrap_or_default();
        let is_given_one = has_any(&function, &OF_FUNCTIONS) || has_any(&function, &OF_SECRETS);
        if (is_text && is_given_one) || goes_into_a_secret(tokens, openings, opening, inner, is_text) {
            return true;
        }
        inner = opening;
    }
    is_text && selects_into_a_secret(tokens, at)
}

/// For an item of a row, as in `INSERT INTO t (a, b) VALUES (1, 2), (3, 4)` and `(a, b) = (1, 2)`.
fn goes_into_a_secret(
    tokens: &[SqlToken],
    openings: &[Option<usize>],
    row: usize,
    item: usize,
    is_text: bool,
) -> bool {
    let outside = |at: &usize| openings[*at] == openings[row];
    let mut leading = (0..row).rev().filter(outside).filter(|at| !tokens[*at].is_among(&["(", ")", ","]));
    let Some(lead) = leading.next().filter(|at| *at > 0 && tokens[*at].is_among(&["values", "="])) else {
        return false;
    };
    let Some(end) = (lead.saturating_sub(4)..lead).rev().find(|at| tokens[*at].is(")")) else {
        return is_text && tokens[lead].is("values") && has_any(&tokens[lead - 1].name(), &OF_TABLES);
    };
    let place = (row..item).filter(|at| tokens[*at].is(",") && openings[*at] == Some(row)).count();
    let columns = &tokens[openings[end - 1].unwrap_or(end)..end];
    columns.split(|token| token.is(",")).nth(place).is_some_and(|column| column.iter().any(names_a_secret))
}

/// Which column an `INSERT ... SELECT` gives it to is not worked out.
fn selects_into_a_secret(tokens: &[SqlToken], at: usize) -> bool {
    let Some(into) = tokens[..at].iter().rposition(|token| token.is("into")) else { return false };
    let Some(source) = tokens[into..at].iter().position(|it| it.is_among(&["select", "values"])) else {
        return false;
    };
    tokens[into + source].is("select") && tokens[into..into + source].iter().any(names_a_secret)
}

/// Whatever its place. `before` is the call's previous value, which may be its name.
pub fn is_secret_value(value: &str, before: &str) -> bool {
    let is_a_name = |text: &str| text.len() < 64 && !text.contains(' ') && is_a_secrets_name(text);
    let has_a_key = || {
        let mut keys =
            value.match_indices([':', '=']).map(|(at, _)| value[..at].trim_end_matches(['"', '\'', ' ']));
        keys.any(|start| {
            let key = start
                .rsplit(|it: char| !it.is_alphanumeric() && !"_-".contains(it))
                .next()
                .unwrap_or_default();
            is_a_name(key) || has_any(&key.to_lowercase(), &OF_SECRETS)
        })
    };
    is_a_name(before) || (value.contains([':', '=', '\'']) && (has_a_key() || password::is_in(value)))
}
