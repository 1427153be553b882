//! How a user names a server, by libpq's rules: a URI or keywords, then the service file, then the
//! environment, then the password file.
//!
//! A malformed string may have a password anywhere in it, so no message here quotes one.

mod files;
mod parse;
mod password;

pub use files::{home_file, password_from_file};
pub use parse::is_uri;
pub use password::Password;

use crate::{bad_input, words};
use anyhow::Result;
use parse::KEYWORDS;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

const SECRET_KEYWORDS: [&str; 2] = ["password", "sslpassword"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Values by keyword. It is shown and stored as a URI without its passwords.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Conninfo(BTreeMap<&'static str, String>);

impl Conninfo {
    /// A URI, `keyword=value` pairs, or a database's bare name.
    pub fn parse(text: &str) -> Result<Self> {
        let mut conninfo = Conninfo::default();
        for (keyword, value) in parse::pairs(text)? {
            conninfo.set(&keyword, &value).map_err(|error| match keyword == "port" && is_uri(text) {
                true => bad_input!("{error}\n{}", parse::ESCAPING_HINT),
                false => error,
            })?;
        }
        Ok(conninfo)
    }

    pub fn set(&mut self, keyword: &str, value: &str) -> Result<()> {
        // The forerunner of sslmode.
        if keyword.eq_ignore_ascii_case("requiressl") {
            return self.set("sslmode", if value.starts_with('1') { "require" } else { "prefer" });
        }
        let keywords = || KEYWORDS.iter().map(|(known, _)| *known);
        let Some(known) = keywords().find(|known| known.eq_ignore_ascii_case(keyword)) else {
            let hint = match words::closest(keyword, keywords()) {
                Some(meant) => format!("did you mean {meant}?"),
                None => "pgversus takes libpq's, except those for OAuth, replication and protocol versions; \
                         a password with special characters must be quoted, or percent-encoded in a URI"
                    .to_owned(),
            };
            return Err(bad_input!("a connection parameter is unknown\nhint: {hint}"));
        };
        // It would be shown, stored and sent to the server's log.
        if !SECRET_KEYWORDS.contains(&known) && value.to_ascii_lowercase().contains("password=") {
            return Err(bad_input!(
                "the connection's {known} seems to hold a password\nhint: a URI has ? before its first parameter, and & before the others"
            ));
        }
        if value.contains('\0') {
            return Err(bad_input!("the connection's {known} holds a NUL byte"));
        }
        let is_port = |port: &str| port.is_empty() || port.trim().parse::<u16>().is_ok_and(|port| port > 0);
        if known == "port" && !value.split(',').all(is_port) {
            return Err(bad_input!("the port must be a bare number from 1 to 65535"));
        }
        self.0.insert(known, value.to_owned());
        Ok(())
    }

    /// None if it is missing or empty.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.0.get(keyword).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The value's place among `choices`, of which the first is the default.
    pub fn choice<T: Copy>(&self, keyword: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.get(keyword);
        let found =
            choices.iter().find(|(name, _)| given.is_none_or(|given| given.eq_ignore_ascii_case(name)));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            bad_input!("{keyword} must be {}", words::list(&names, "or"))
        })
    }

    pub fn or(mut self, weaker: Conninfo) -> Self {
        for (keyword, value) in weaker.0 {
            self.0.entry(keyword).or_insert(value);
        }
        self
    }

    /// The variables that say the same to a libpq program, and keep a password off its command line.
    pub fn environment(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let variables = KEYWORDS.iter().filter(|(_, variable)| !variable.is_empty());
        variables.filter_map(|(keyword, variable)| Some((*variable, self.get(keyword)?)))
    }

    /// The same as a connection string, but for the password and the options, which may hold one. An older
    /// libpq ignores a variable that it does not know, but refuses such a keyword.
    pub fn as_keywords(&self) -> String {
        let wanted =
            KEYWORDS.iter().filter(|(_, variable)| !["", "PGPASSWORD", "PGOPTIONS"].contains(variable));
        let pair = |(keyword, _): &(&str, &str)| {
            Some(format!("{keyword}='{}'", self.get(keyword)?.replace('\\', r"\\").replace('\'', r"\'")))
        };
        Vec::from_iter(wanted.filter_map(pair)).join(" ")
    }

    /// "host:port/database", as far as they were given; short enough to name a side.
    pub fn label(&self) -> String {
        let place = self.get("service").or(self.get("host")).or(self.get("hostaddr")).unwrap_or("server");
        let part = |separator, keyword| self.get(keyword).map(|value| format!("{separator}{value}"));
        [Some(place.to_owned()), part(':', "port"), part('/', "dbname")].into_iter().flatten().collect()
    }
}

impl fmt::Display for Conninfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("postgres://")?;
        let shown = self.0.iter().filter(|(keyword, _)| !SECRET_KEYWORDS.contains(keyword));
        for (index, (keyword, value)) in shown.enumerate() {
            write!(
                f,
                "{}{keyword}={}",
                if index == 0 { '?' } else { '&' },
                utf8_percent_encode(value, ESCAPED)
            )?;
        }
        Ok(())
    }
}

impl TryFrom<String> for Conninfo {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        Conninfo::parse(&text)
    }
}

impl From<Conninfo> for String {
    fn from(conninfo: Conninfo) -> String {
        conninfo.to_string()
    }
}

impl fmt::Debug for Conninfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
