//! Server settings that the user chose, and those we never obey.

use crate::{bad_input, password};
use anyhow::Result;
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
            "krb_server_keyfile",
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
            "unix_socket_directory",
            "unix_socket_group",
            "unix_socket_permissions",
            "bonjour",
            "ssl",
            "ssl_cert_file",
            "ssl_key_file",
            "ssl_ca_file",
            "ssl_crl_file",
            "ssl_crl_dir",
            "ssl_dh_params_file",
            "ssl_passphrase_command",
        ],
    ),
    (
        "a scratch server must not touch a real WAL archive",
        &[
            "archive_mode",
            "archive_command",
            "archive_library",
            "archive_cleanup_command",
            "restore_command",
            "recovery_end_command",
        ],
    ),
    (
        "a scratch server has no replication peers",
        &[
            "primary_conninfo",
            "primary_slot_name",
            "synchronous_standby_names",
            "synchronized_standby_slots",
            "sync_replication_slots",
        ],
    ),
];

/// The endings of extensions' settings that lead to another server or to a real log.
const OUTWARD_ENDINGS: [&str; 8] =
    ["conninfo", "dsn", ".host", "_host", ".url", "_url", "log_directory", "log_filename"];

/// The endings of settings that are an amount of memory.
const MEMORY_ENDINGS: [&str; 5] = ["_buffers", "_mem", "_memory", "_cache_size", "_buffer_usage_limit"];

/// `name=value`, with the name in lower case.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    pub fn name_from(text: &str) -> Result<String, String> {
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let name = text.trim().to_ascii_lowercase();
        match name.split('.').all(is_word) {
            true => Ok(name),
            false => Err(format!("`{name}` cannot be the name of a setting")),
        }
    }

    /// The share of the machine's memory that a value such as "25%" asks for.
    pub fn share_of_memory(name: &str, value: &str) -> Option<f64> {
        let percent: f64 = value.strip_suffix('%')?.trim().parse().ok()?;
        MEMORY_ENDINGS.iter().any(|ending| name.ends_with(ending)).then_some(percent / 100.0)
    }

    /// In bytes, milliseconds or ones. A unit alone counts once.
    pub fn amount(text: &str) -> Option<f64> {
        const KB: f64 = 1024.0;
        let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let units = [
            ("", 1.0),
            ("B", 1.0),
            ("kB", KB),
            ("MB", KB * KB),
            ("GB", KB * KB * KB),
            ("TB", KB * KB * KB * KB),
            ("us", 1e-3),
            ("ms", 1.0),
            ("s", 1e3),
            ("min", 6e4),
            ("h", 36e5),
            ("d", 864e5),
        ];
        let (_, size) = units.iter().find(|(name, _)| *name == &text[number.len()..])?;
        Some(size * if number.is_empty() { 1.0 } else { number.trim().parse().ok()? })
    }

    /// Commas part the values, except between single quotes.
    pub fn split_values(text: &str) -> Vec<String> {
        let mut is_quoted = false;
        let values = text.split(|c| {
            is_quoted ^= c == '\'';
            c == ',' && !is_quoted
        });
        values.map(|value| value.trim().trim_matches('\'').to_owned()).collect()
    }

    /// "kB" for an amount of memory, "ms" for a time, and nothing for a plain number.
    pub fn least_unit(value: &str) -> &'static str {
        match value.chars().last() {
            Some('B') => "kB",
            Some(last) if last.is_ascii_alphabetic() => "ms",
            _ => "",
        }
    }

    /// An [`Self::amount`] as a value of the same kind as `like`, rounded as a person would write it.
    pub fn written_like(like: &str, amount: f64) -> String {
        const MB: f64 = 1048576.0;
        match Self::least_unit(like) {
            "kB" if amount >= 4.0 * MB || amount % MB == 0.0 => format!("{}MB", (amount / MB).round()),
            "kB" => format!("{}kB", (amount / 1024.0).round()),
            "ms" if amount >= 1e4 => format!("{}s", (amount / 1e3).round()),
            "ms" => format!("{}ms", amount.round()),
            _ if like.contains('.') => format!("{amount:.2e}").parse().unwrap_or(amount).to_string(),
            _ => amount.round().to_string(),
        }
    }

    fn check(&self) -> Result<()> {
        let Setting { name, value } = self;
        if Setting::share_of_memory(name, value).is_some_and(|share| !(share > 0.0 && share <= 1.0)) {
            return Err(bad_input!("{name} cannot be {value} of the memory"));
        }
        match password::is_a_secrets_name(name) || password::is_in(value) {
            true => {
                Err(bad_input!("{name} seems to hold a password, which would be stored\nhint: leave it out"))
            }
            false => Ok(()),
        }
    }
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("a setting is written NAME=VALUE")?;
        Ok(Setting { name: Setting::name_from(name)?, value: value.trim().to_owned() })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub values: BTreeMap<String, String>,
    /// Names alone: a value such as primary_conninfo's may hold a password.
    pub ignored: BTreeSet<String>,
    /// "FILE:LINE", for those that come from a file.
    pub places: BTreeMap<String, String>,
}

impl Settings {
    /// Returns whether the setting will be obeyed.
    pub fn set(&mut self, setting: Setting) -> Result<bool> {
        self.places.remove(&setting.name);
        if !Self::is_obeyed(&setting.name, &setting.value) {
            self.values.remove(&setting.name);
            self.ignored.insert(setting.name);
            return Ok(false);
        }
        setting.check()?;
        self.values.insert(setting.name, setting.value);
        Ok(true)
    }

    pub fn set_at(&mut self, setting: Setting, place: String) -> Result<bool> {
        let name = setting.name.clone();
        let obeyed = self.set(setting).map_err(|error| error.context(place.clone()))?;
        self.places.insert(name, place);
        Ok(obeyed)
    }

    /// "FILE:LINE: ", or nothing: the opening of a message about the setting.
    pub fn at(&self, name: &str) -> String {
        self.places.get(name).map(|place| format!("{place}: ")).unwrap_or_default()
    }

    pub fn is_obeyed(name: &str, value: &str) -> bool {
        let stays_with_us = |log: &str| ["stderr", "csvlog", "jsonlog"].contains(&log.trim());
        let logs_elsewhere =
            name == "log_destination" && !value.to_ascii_lowercase().split(',').all(stays_with_us);
        !logs_elsewhere && Self::reason_to_ignore(name).is_none()
    }

    pub fn reason_to_ignore(name: &str) -> Option<&'static str> {
        let leads_outside = OUTWARD_ENDINGS.iter().any(|ending| name.ends_with(ending));
        match NEVER_OBEYED.iter().find(|(_, names)| names.contains(&name)) {
            Some((reason, _)) => Some(reason),
            None if !name.contains('.') => None,
            None if password::is_a_secrets_name(name) => Some("secrets are never kept"),
            None => leads_outside.then_some("a scratch server keeps to itself"),
        }
    }

    pub fn reason_it_was_ignored(name: &str) -> &'static str {
        // The one that depends on its value.
        Self::reason_to_ignore(name).unwrap_or("a scratch server keeps to its own log")
    }

    pub fn overridden_by(&self, stronger: &Settings) -> Settings {
        let mut merged = self.clone();
        merged.places.retain(|name, _| !stronger.values.contains_key(name));
        merged.places.extend(stronger.places.clone());
        merged.values.extend(stronger.values.clone());
        merged.ignored.extend(stronger.ignored.clone());
        merged
    }
}
