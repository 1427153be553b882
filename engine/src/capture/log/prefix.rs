//! Reads a line of a stderr log without knowing its `log_line_prefix`.

use std::ops::Range;

const LABELS: [&str; 18] = [
    "LOG",
    "DETAIL",
    "STATEMENT",
    "ERROR",
    "FATAL",
    "PANIC",
    "WARNING",
    "NOTICE",
    "INFO",
    "DEBUG",
    "HINT",
    "CONTEXT",
    "LOCATION",
    "QUERY",
    "BACKTRACE",
    "DEBUG1",
    "DEBUG2",
    "DEBUG3",
];

/// Where the likes of `LOG` stands. A colon and two spaces follow it.
pub fn label(line: &[u8]) -> Option<(&'static str, Range<usize>)> {
    memchr::memchr_iter(b':', line).filter(|at| line[at + 1..].starts_with(b"  ")).find_map(|end| {
        let label = LABELS.iter().find(|label| line[..end].ends_with(label.as_bytes()))?;
        Some((*label, end - label.len()..end))
    })
}

/// Its session, user and database. What it does not tell is empty.
pub fn fields(prefix: &str) -> [&str; 3] {
    let session = process_id(prefix).or_else(|| session_id(prefix)).or_else(|| named(prefix, "pid="));
    let (user, database) = match (prefix.rsplit_once('@'), prefix.split('|').nth(2)) {
        _ if prefix.contains("db=") || prefix.contains("user=") => {
            (named(prefix, "user="), named(prefix, "db=").or_else(|| named(prefix, "database=")))
        }
        (_, Some(database)) => (prefix.split('|').nth(1), Some(database)),
        (Some((before, after)), _) => {
            (before.trim_end().rsplit(ENDS_OF_A_NAME).next(), after.split(ENDS_OF_A_NAME).next())
        }
        _ => (None, None),
    };
    [session, user, database]
        .map(|field| field.map(str::trim).filter(|it| !it.contains("unknown")).unwrap_or_default())
}

const ENDS_OF_A_NAME: [char; 6] = [' ', ':', ',', '[', ']', '/'];

fn named<'a>(prefix: &'a str, key: &str) -> Option<&'a str> {
    prefix.split_once(key)?.1.split([' ', ',', ':', ']']).next()
}

fn process_id(prefix: &str) -> Option<&str> {
    let inside = prefix.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0.trim()));
    inside.into_iter().find(|text| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// As `%c` writes it: `6b3330c1.4cdb`.
fn session_id(prefix: &str) -> Option<&str> {
    let mut words = prefix.split(|it: char| !it.is_ascii_hexdigit() && it != '.');
    words.find(|word| word.find('.') == Some(8) && word.len() > 9)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_prefixes_give_their_fields() {
        for (prefix, expected) in [
            ("2026-12-29 04:02:09.482 UTC [77] ", ["77", "", ""]),
            ("2026-12-29 04:02:09.482 UTC [77] app@shop ", ["77", "app", "shop"]),
            ("2026-12-29 04:02:09 UTC:[local]:app@shop:[77]:", ["77", "app", "shop"]),
            ("2026-12-29 04:02:09 UTC:10.0.0.1(5):[unknown]@[unknown]:[77]:", ["77", "", ""]),
            ("2026-12-29 04:02:09.482 UTC [77]: [3-1] db=shop,user=a@b ", ["77", "a@b", "shop"]),
            ("2026-12-29 04:02:09 UTC-6b3330c1.4cdb-", ["6b3330c1.4cdb", "", ""]),
            ("2026-12-29 04:02:09.482 UTC|app|shop|6b3330c1.4cdb|", ["6b3330c1.4cdb", "app", "shop"]),
            ("1798516929.482 ", ["", "", ""]),
        ] {
            assert_eq!(fields(prefix), expected, "{prefix}");
        }
    }
}
