//! Server settings that the user chose, and those we never obey.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

/// Settings that would open a scratch server to others, or point it at real things.
const NEVER_OBEYED: &[(&str, &[&str])] = &[
    (
        "a scratch server keeps to its own files",
        &[
            "data_directory",
            "config_file",
            "hba_file",
            "ident_file",
            "external_pid_file",
            "include",
            "include_dir",
            "include_if_exists",
            "log_directory",
            "log_filename",
            "stats_temp_directory",
            "promote_trigger_file",
        ],
    ),
    (
        "a scratch server is private; --tcp connects over loopback",
        &[
            "listen_addresses",
            "port",
            "unix_socket_directories",
            "unix_socket_group",
            "unix_socket_permissions",
            "bonjour",
            "ssl",
            "ssl_cert_file",
            "ssl_key_file",
            "ssl_ca_file",
            "ssl_crl_file",
            "ssl_crl_dir",
            "ssl_passphrase_command",
        ],
    ),
    (
        "a scratch server must not touch a real WAL archive",
        &[
            "archive_command",
            "archive_library",
            "archive_cleanup_command",
            "restore_command",
            "recovery_end_command",
        ],
    ),
    (
        "a scratch server has no replication peers",
        &["primary_conninfo", "primary_slot_name", "synchronous_standby_names"],
    ),
];

/// `name=value`, with the name in lower case.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let (name, value) = text.split_once('=').ok_or("a setting is written NAME=VALUE")?;
        let name = name.trim().to_ascii_lowercase();
        if !name.split('.').all(is_word) {
            return Err(format!("`{name}` cannot be the name of a setting"));
        }
        Ok(Setting { name, value: value.trim().to_owned() })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub values: BTreeMap<String, String>,
    /// Names alone: a value such as primary_conninfo's may hold a password.
    pub ignored: BTreeSet<String>,
}

impl Settings {
    /// Returns whether the setting will be obeyed.
    pub fn set(&mut self, setting: Setting) -> bool {
        let obeyed = Self::reason_to_ignore(&setting.name).is_none();
        if obeyed {
            self.values.insert(setting.name, setting.value);
        } else {
            self.ignored.insert(setting.name);
        }
        obeyed
    }

    pub fn reason_to_ignore(name: &str) -> Option<&'static str> {
        let group = NEVER_OBEYED.iter().find(|(_, names)| names.contains(&name));
        group.map(|(reason, _)| *reason)
    }

    pub fn overridden_by(&self, stronger: &Settings) -> Settings {
        let mut merged = self.clone();
        merged.values.extend(stronger.values.clone());
        merged.ignored.extend(stronger.ignored.clone());
        merged
    }
}
