//! The settings that a dump gives its database and roles.

use crate::experiment::{Setting, Settings};
use crate::script::psql::unquoted;
use std::collections::BTreeMap;

/// The items of their values are names, which a configuration file has in double quotes.
const LISTS_OF_NAMES: [&str; 4] =
    ["search_path", "temp_tablespaces", "session_preload_libraries", "local_preload_libraries"];

const NOT_PLAIN: &str = "the dump gives no plain name and value";

#[derive(Clone, Debug)]
pub struct DumpedSetting {
    /// None for all.
    pub role: Option<String>,
    pub database: Option<String>,
    pub name: String,
    /// As in a configuration file, or why it is left out.
    pub value: Result<String, &'static str>,
}

impl DumpedSetting {
    /// `words` follow the SET.
    pub(super) fn read(role: Option<String>, database: Option<String>, words: &[&str]) -> Self {
        let (name, items) = match words {
            ["time", "zone", items @ ..] => ("timezone".to_owned(), items),
            _ => {
                let end = words
                    .iter()
                    .position(|word| ["to", "=", "from"].contains(word))
                    .unwrap_or(1.min(words.len()));
                let skip = usize::from(words.get(end).is_some_and(|word| ["to", "="].contains(word)));
                (
                    String::from_iter(words[..end].iter().map(|word| unquoted(word).to_ascii_lowercase())),
                    &words[end + skip..],
                )
            }
        };
        let item = |words: &[&str]| {
            let text = String::from_iter(words.iter().map(|word| unquoted(word)));
            let is_plain =
                !text.is_empty() && text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            match LISTS_OF_NAMES.contains(&name.as_str()) && !is_plain {
                true => format!("\"{}\"", text.replace('"', "\"\"")),
                false => text,
            }
        };
        let value = Vec::from_iter(items.split(|word| *word == ",").map(item)).join(", ");
        let setting = DumpedSetting::new(role, database, name, value);
        match matches!(items, [] | ["default"] | ["from", "current"]) {
            true => DumpedSetting { value: Err(NOT_PLAIN), ..setting },
            false => setting,
        }
    }

    /// `value` is as a configuration file has it.
    pub fn new(role: Option<String>, database: Option<String>, name: String, value: String) -> Self {
        let value = match Settings::default().set(Setting { name: name.clone(), value: value.clone() }) {
            _ if Setting::name_from(&name).is_err() => Err(NOT_PLAIN),
            Ok(true) => Ok(value),
            Ok(false) => Err(Settings::reason_it_was_ignored(&name)),
            Err(_) => Err("it seems to hold a password"),
        };
        DumpedSetting { role, database, name, value }
    }

    /// Those that a session of `role` gets, by name. A role's beat the database's, as on a server.
    pub fn in_effect<'a>(all: &'a [Self], role: Option<&str>) -> BTreeMap<&'a str, &'a Self> {
        let mut own = Vec::from_iter(all.iter().filter(|it| it.role.is_none() || it.role.as_deref() == role));
        own.sort_by_key(|setting| (setting.role.is_some(), setting.database.is_some()));
        own.into_iter().map(|setting| (setting.name.as_str(), setting)).collect()
    }
}
