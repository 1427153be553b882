//! The ways of logging in that the user accepts.

use crate::bad_input;
use crate::conninfo::Conninfo;

/// What the user lets a server ask for.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub(super) binding: Binding,
    pub(super) forbidden: Vec<i32>,
}

impl Policy {
    pub fn of(conninfo: &Conninfo) -> anyhow::Result<Self> {
        let choices =
            [("prefer", Binding::Prefer), ("disable", Binding::Disable), ("require", Binding::Require)];
        let binding = conninfo.choice("channel_binding", &choices)?;
        let listed: Vec<&str> =
            conninfo.get("require_auth").map_or(Vec::new(), |list| list.split(',').collect());
        let negated = listed.iter().all(|name| name.starts_with('!'));
        let names: Vec<&str> = listed.iter().map(|name| &name[usize::from(negated)..]).collect();
        if !names.iter().all(|name| METHODS.iter().any(|(known, _)| known == name)) {
            return Err(bad_input!(
                "require_auth takes none, password, md5 and scram-sha-256, either all with a ! or all without"
            ));
        }
        let forbidden = METHODS.iter().filter(|(name, _)| names.contains(name) == negated);
        Ok(Policy { binding, forbidden: forbidden.map(|(_, request)| *request).collect() })
    }
}

pub const OK: i32 = 0;

pub const CLEAR_PASSWORD: i32 = 3;

pub const MD5: i32 = 5;

pub const SASL: i32 = 10;

pub const SASL_CONTINUE: i32 = 11;

pub const SASL_FINAL: i32 = 12;

/// The names that require_auth has for the requests which open an exchange.
pub const METHODS: [(&str, i32); 7] = [
    ("none", OK),
    ("password", CLEAR_PASSWORD),
    ("md5", MD5),
    ("scram-sha-256", SASL),
    ("gss", 7),
    ("sspi", 9),
    ("oauth", -1),
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Binding {
    #[default]
    Prefer,
    Disable,
    Require,
}
