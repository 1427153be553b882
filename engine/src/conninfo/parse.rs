//! The two forms of a connection string, as keywords with values.

use crate::bad_input;
use anyhow::Result;
use percent_encoding::percent_decode_str;

pub(super) const ESCAPING_HINT: &str = "hint: in a URI, a password must be percent-encoded (%40 for @, %2F for /, \
     %25 for %, %20 for a space); PGPASSWORD and ~/.pgpass take it as it is";

type Pairs = Vec<(String, String)>;

pub fn is_uri(text: &str) -> bool {
    after_scheme(text).is_some()
}

fn after_scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_once("://")?;
    ["postgres", "postgresql"].iter().any(|known| scheme.eq_ignore_ascii_case(known)).then_some(rest)
}

pub(super) fn pairs(text: &str) -> Result<Pairs> {
    match after_scheme(text) {
        Some(rest) => uri(rest),
        None if text.contains("://") => Err(bad_input!("a URI must start with postgres:// or postgresql://")),
        None if text.contains('=') && !text.starts_with("postgres:") => keywords(text),
        None if text.rsplit_once('@').is_some_and(|(identity, _)| identity.contains(':'))
            || text.contains('=') =>
        {
            Err(bad_input!("this looks like a URI that does not start with postgres://"))
        }
        None => Ok(vec![("dbname".to_owned(), text.to_owned())]),
    }
}

fn uri(text: &str) -> Result<Pairs> {
    // The last @ of the authority, so that a role such as bench@srv needs no escaping. A ? ends the
    // authority only if a parameter follows: libpq lets a password hold one.
    let starts_parameters = |(at, _): &(usize, &str)| {
        let name = text[at + 1..].split_once('=').map(|(name, _)| name);
        let name = name.map(|name| percent_decode_str(name).decode_utf8_lossy().to_ascii_lowercase());
        KEYWORDS.iter().any(|(keyword, _)| name.as_deref() == Some(keyword))
    };
    let parameters = text.match_indices('?').find(starts_parameters).map(|(at, _)| at);
    let authority_end = text.find('/').into_iter().chain(parameters).min().unwrap_or(text.len());
    let (identity, rest) = match text[..authority_end].rfind('@') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => ("", text),
    };
    let (user, password) = identity.split_once(':').unwrap_or((identity, ""));
    let (rest, parameters) = rest.split_once('?').unwrap_or((rest, ""));
    let (places, database) = rest.split_once('/').unwrap_or((rest, ""));
    // With a bare / in the password, its pieces would pass for the host and database, and be shown.
    if database.contains('@') {
        return Err(bad_input!("the URI has an @ after a /\n{ESCAPING_HINT}"));
    }
    let (hosts, ports): (Vec<&str>, Vec<&str>) =
        places.split(',').map(host_and_port).collect::<Result<_>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", if ports.trim_matches(',').is_empty() { "" } else { &ports }),
        ("dbname", database),
    ];
    pairs.retain(|(_, value)| !value.is_empty());
    for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
        pairs.push(match parameter.split_once('=') {
            // JDBC's spelling, which libpq takes too.
            Some(("ssl", "true")) => ("sslmode", "require"),
            Some(pair) => pair,
            None => return Err(bad_input!("a parameter in the URI has no =\n{ESCAPING_HINT}")),
        });
    }
    pairs.into_iter().map(|(keyword, value)| Ok((decoded(keyword)?, decoded(value)?))).collect()
}

fn host_and_port(place: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = place.strip_prefix('[') else {
        return Ok(place.split_once(':').unwrap_or((place, "")));
    };
    match bracketed.split_once(']') {
        Some((host, port)) if port.is_empty() || port.starts_with(':') => {
            Ok((host, port.trim_start_matches(':')))
        }
        _ => Err(bad_input!("an IPv6 address in a URI is written [::1]:5432")),
    }
}

fn decoded(text: &str) -> Result<String> {
    let has_two_digits = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match percent_decode_str(text).decode_utf8() {
        Ok(plain) if text.split('%').skip(1).all(has_two_digits) => Ok(plain.into_owned()),
        _ => Err(bad_input!("the URI has a % that does not encode UTF-8 text\n{ESCAPING_HINT}")),
    }
}

fn keywords(text: &str) -> Result<Pairs> {
    const HINT: &str = r"hint: write keyword=value pairs, with a value that holds spaces as 'it\'s so'";
    let mut pairs = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (keyword, after) = rest
            .split_once('=')
            .ok_or_else(|| bad_input!("a word in the connection string has no =\n{HINT}"))?;
        let mut characters = after.trim_start().chars();
        let quoted = characters.as_str().starts_with('\'') && characters.next().is_some();
        let mut value = String::new();
        loop {
            match characters.next() {
                None if quoted => {
                    return Err(bad_input!("a quote in the connection string is not closed\n{HINT}"));
                }
                None => break,
                Some('\\') => value.extend(characters.next()),
                Some('\'') if quoted => break,
                Some(space) if !quoted && space.is_ascii_whitespace() => break,
                Some(character) => value.push(character),
            }
        }
        pairs.push((keyword.trim_end().to_owned(), value));
        rest = characters.as_str().trim_start();
    }
    Ok(pairs)
}

/// libpq's keywords, each with its environment variable if it has one.
pub const KEYWORDS: [(&str, &str); 40] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("fallback_application_name", ""),
    ("client_encoding", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("requirepeer", "PGREQUIREPEER"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslpassword", ""),
    ("sslsni", "PGSSLSNI"),
    ("sslcompression", ""),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", ""),
    ("gssdelegation", ""),
    ("krbsrvname", ""),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
];

#[cfg(test)]
mod tests {
    use crate::conninfo::Conninfo;

    fn values<const N: usize>(text: &str, keywords: [&str; N]) -> [String; N] {
        let conninfo = Conninfo::parse(text).unwrap();
        keywords.map(|keyword| conninfo.get(keyword).unwrap_or("-").to_owned())
    }

    #[test]
    fn uris_are_read_as_libpq_reads_them() {
        let all = ["user", "password", "host", "port", "dbname"];
        for (uri, expected) in [
            ("postgres://", ["-", "-", "-", "-", "-"]),
            ("postgresql://bench%40srv:a%2Fb%20%C3%A9@h:5/My-DB", ["bench@srv", "a/b é", "h", "5", "My-DB"]),
            ("POSTGRES://bench@srv:p@:?#'$@h/d", ["bench@srv", "p@:?#'$", "h", "-", "d"]),
            ("postgres://[::1]:6,b,c:7/d", ["-", "-", "::1,b,c", "6,,7", "d"]),
            ("postgres://%2Frun%2Fpg/d?port=9", ["-", "-", "/run/pg", "9", "d"]),
            ("postgres://h?user=bench@srv&host=/tmp", ["bench@srv", "-", "/tmp", "-", "-"]),
        ] {
            assert_eq!(values(uri, all), expected, "{uri}");
        }
    }

    #[test]
    fn keywords_may_be_quoted_and_spaced() {
        let text = r"host = h password='it\'s \\ é' dbname=a\ b user=''";
        assert_eq!(values(text, ["host", "password", "dbname", "user"]), ["h", r"it's \ é", "a b", "-"]);
        assert_eq!(values("My DB", ["dbname"]), ["My DB"]);
    }

    #[test]
    fn no_piece_of_a_badly_escaped_password_is_shown() {
        for text in [
            "postgres://me:hunter/hunter@h/d",
            "postgres://me:12/hunter@h/d",
            "postgres://me:12/hunter?hunter@h/d",
            "postgres://me:12/a?hunter=hunter@h/d",
            "postgres://me:hunter%zz@h/d",
            "postgres://me:hunter",
            "postgres://h/d?password=a&hunter",
            "postgress://me:hunter@h/d",
            "password=a hunter",
            "postgres://h/d&password=hunter",
            "postgres://h/d?application_name=x;Password=hunter",
            "postgres:/me:hunter@h/d",
            "me:hunter@h/d",
            "password='hunter",
        ] {
            let message = format!("{:#}", Conninfo::parse(text).unwrap_err());
            assert!(!message.contains("hunter"), "{message}");
        }
    }

    #[test]
    fn what_is_shown_names_the_same_server_without_its_password() {
        let shown =
            Conninfo::parse("postgres://a%40b:hunter@h/My%20DB?sslpassword=hunter").unwrap().to_string();
        assert_eq!(
            Conninfo::parse(&shown).unwrap(),
            Conninfo::parse("user=a@b host=h dbname='My DB'").unwrap()
        );
        assert!(!shown.contains("hunter"));
    }
}
