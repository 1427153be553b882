//! Which names and values are those of secrets.

use crate::script::is_valid_name;

/// What stands in a password's place.
pub const HIDDEN: &str = "(hidden)";

/// The endings of names whose values are secrets.
pub const SECRET_ENDINGS: &str = "password passwd passphrase pass pwd _pw secret token credentials apikey api_key \
    access_key secret_key private_key license_key encryption_key signing_key master_key jwt_key";

pub const ORDINARY_ENDINGS: &str = "bypass compass surpass overpass underpass trespass multipass";

pub fn is_a_secrets_name(name: &str) -> bool {
    let name = format!("_{name}").to_ascii_lowercase().replace(['-', '.'], "_");
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    let ends_in = |endings: &str| endings.split(' ').any(|ending| name.ends_with(ending));
    ends_in(SECRET_ENDINGS) && !ends_in(ORDINARY_ENDINGS)
}

/// Nothing, a switch, or a variable of pgbench, psql, format() or the shell.
pub fn is_harmless(value: &str) -> bool {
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
