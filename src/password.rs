//! Passwords inside the user's own text: SQL, commands and connection strings.

use regex::Regex;
use std::sync::LazyLock;

/// What stands in a password's place.
pub const HIDDEN: &str = "(hidden)";

/// The endings of names whose values are secrets.
const SECRET_ENDINGS: [&str; 12] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "api_key",
    "apikey",
    "access_key",
    "secret_key",
    "private_key",
    "license_key",
    "encryption_key",
];

/// In each, the password lies between the two groups.
static FORMS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        // In a connection string inside a SQL string.
        r"(?i)(password\s*=\s*'')[^']+('')",
        // As SQL writes it.
        r"(?i)(password(?:\s*=\s*|\s+)E?')[^'](?:[^']|'')*(')",
        // Bare, and neither a variable nor a function's call.
        r#"(?i)(password=)[^\s'"(:$][^\s'"(]*([\s'"]|$)"#,
        r"(://[^\s:/@']+:)[^\s']+(@)",
    ]
    .map(|form| Regex::new(form).expect("the patterns are fixed, and tested"))
});

pub fn is_a_secrets_name(name: &str) -> bool {
    SECRET_ENDINGS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending))
}

/// The text as it may be stored or shown. SQL stays well-formed.
pub fn hide(text: &str) -> String {
    FORMS.iter().fold(text.to_owned(), |text, form| {
        form.replace_all(&text, format!("${{1}}{HIDDEN}${{2}}")).into_owned()
    })
}

pub fn is_in(text: &str) -> bool {
    hide(text) != text
}

/// Where one could begin in a single argument, however malformed: in a URI, or at `password=`.
pub fn possible_start(argument: &str) -> Option<usize> {
    let in_uri = argument
        .find(":/")
        .filter(|at| argument[at + 2..].rsplit_once('@').is_some_and(|(identity, _)| identity.contains(':')));
    let lowercase = argument.to_ascii_lowercase();
    let mut keywords = lowercase.match_indices("password");
    let as_keyword = keywords.find(|(at, word)| lowercase[at + word.len()..].trim_start().starts_with('='));
    in_uri.into_iter().chain(as_keyword.map(|(at, _)| at)).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_hidden_and_what_only_mentions_them_is_kept() {
        for text in [
            "dblink('host=a password=X', 'SELECT 1')",
            "dblink('password = ''X'' host=a')",
            "ALTER ROLE a PASSWORD E'X'; OPTIONS (password 'X')",
            "psql postgres://me:X@host/db",
            "PGPASSWORD=X psql",
        ] {
            assert_eq!(hide(&text.replace('X', "s3c@r;et")), text.replace('X', HIDDEN));
        }
        for text in [
            "SET password=:p, password=md5(a), password = ''",
            "password_hash text, 'password', 'a'",
            "http://a:1/b",
        ] {
            assert!(!is_in(text), "{text}");
        }
    }
}
