//! What a server is started with.

use crate::experiment::SUPERUSER;
use crate::host::clock::SideClock;
use crate::host::cpus::Cpus;
use std::collections::BTreeMap;
use std::path::Path;

pub const READ_ONLY: &str = "default_transaction_read_only";

/// Room for the default data, which takes about 165 MB.
const SHARED_BUFFERS: &str = "256MB";
/// For our own sessions, and those that a setup file or script opens.
const SPARE_CONNECTIONS: usize = 10;

/// The least that an idle backend takes for itself, page tables included.
pub fn backend_bytes(clients: usize) -> u64 {
    clients as u64 * 1_500_000
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub settings: BTreeMap<String, String>,
    /// Listen on a loopback port too, and have clients use it.
    pub tcp: bool,
    pub cpus: Option<Cpus>,
    /// Which of the build's shuffled programs runs.
    pub layout: Option<usize>,
    /// The clients' transactions cannot write. On a template's own data, they never can.
    pub read_only: bool,
    /// Whom the clients connect as, if not as the superuser.
    pub role: Option<String>,
    /// The server goes by this one, which must be shared, and not by the wall.
    pub clock: Option<SideClock>,
}

impl Config {
    /// Our settings, which any of the user's overrides.
    pub fn for_clients(clients: usize) -> Self {
        let connections = (clients + SPARE_CONNECTIONS).max(100).to_string();
        Config::default().with([
            ("shared_buffers", SHARED_BUFFERS),
            ("max_connections", &connections),
            ("log_line_prefix", ""),
            // Nothing else tells when one bypasses the indexes.
            ("log_autovacuum_min_duration", "0"),
        ])
    }

    pub fn with<N: AsRef<str>, V: AsRef<str>>(mut self, settings: impl IntoIterator<Item = (N, V)>) -> Self {
        let owned = |(name, value): (N, V)| (name.as_ref().to_owned(), value.as_ref().to_owned());
        self.settings.extend(settings.into_iter().map(owned));
        self
    }

    /// Adds those of `settings` that it does not have.
    pub fn over(mut self, settings: &BTreeMap<String, String>) -> Self {
        self.settings = settings.clone().into_iter().chain(self.settings).collect();
        self
    }

    /// Other roles may have known passwords, from a setup file, so they get no access over TCP.
    /// The `md5` method takes SCRAM passwords too, on the versions that store them so.
    pub(super) fn access_rules(&self) -> String {
        let role = self.role.as_deref().unwrap_or(SUPERUSER).replace('"', "\"\"");
        format!("local all all trust\nhost all \"{role}\" 127.0.0.1/32 md5\n")
    }

    /// A configuration file: what initdb wrote into `data`, then these settings.
    pub(super) fn file(&self, data: &Path) -> String {
        let initdb_file = data.join("postgresql.conf");
        let mut text = format!("include {}\n", quote(&initdb_file.to_string_lossy()));
        for (name, value) in &self.settings {
            text += &format!("{name} = {}\n", quote(value));
        }
        text
    }
}

/// A value as a configuration file takes it.
pub fn quote(value: &str) -> String {
    let escaped = value.replace('\\', "\\\\").replace('\'', "''");
    format!("'{}'", escaped.replace('\n', "\\n").replace('\r', "\\r"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_become_another_line() {
        let config = Config::default().with([("app.note", "it's\\'\nport = 1")]);
        let expected = "include '/d/postgresql.conf'\napp.note = 'it''s\\\\''\\nport = 1'\n";
        assert_eq!(config.file(Path::new("/d")), expected);
    }
}
