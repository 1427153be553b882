//! From an experiment file's bytes to a description. A line may hold a password, so no message quotes one.

use super::Description;
use crate::experiment::text;
use crate::{bad_input, password, words};
use anyhow::Result;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const LARGEST: usize = 16 << 20;
const DEFAULT_SIZE: &str = "quick";

struct TomlSource<'a> {
    name: &'a str,
    text: &'a str,
    /// Where each line after the first starts.
    line_starts: Vec<usize>,
    has_damage: bool,
}

impl Description {
    pub fn read(path: &Path, size: Option<&str>) -> Result<Self> {
        let bytes = text::read_up_to(path, LARGEST)?.ok_or_else(|| {
            bad_input!("{} is larger than an experiment file may be (16 MiB)", path.display())
        })?;
        Self::parse(&path.to_string_lossy(), &bytes, size)
    }

    /// `name` is for messages.
    pub fn parse(name: &str, bytes: &[u8], size: Option<&str>) -> Result<Self> {
        let (text, _, has_damage) = encoding_rs::UTF_8.decode(bytes);
        let text = &text::with_plain_line_ends(&text);
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let source = TomlSource { name, text, line_starts, has_damage };
        let mut table = DeTable::parse(text).map_err(|error| source.explain(&error))?;
        join_dotted_names(table.get_mut());
        let deserialize = |table: &Spanned<DeTable>| {
            Description::deserialize(toml::de::Deserializer::from(table.clone()))
                .map_err(|error| source.explain(&error))
        };

        // Every size is checked, so that a mistake in the long one shows before anyone needs it.
        let sizes = Vec::from_iter(deserialize(&table)?.size.unwrap_or_default().into_keys());
        let asked = size.unwrap_or(DEFAULT_SIZE);
        let chosen = sizes.iter().find(|name| name.eq_ignore_ascii_case(asked)).map_or(asked, String::as_str);
        let all = table.get_mut().remove("size");
        match all.as_ref().and_then(|all| all.get_ref().get(chosen)?.get_ref().as_table()) {
            Some(stronger) => merge(table.get_mut(), stronger),
            None if chosen.eq_ignore_ascii_case(DEFAULT_SIZE) => {}
            None if sizes.is_empty() => {
                return Err(bad_input!("{name} has no sizes\nhint: leave out --size"));
            }
            None => {
                return Err(bad_input!(
                    "{name} has no size {chosen}\nhint: it has {}",
                    words::list(&sizes, "and")
                ));
            }
        }
        let mut places = BTreeMap::new();
        for (key, value) in table.get_ref() {
            source.note_places(key.get_ref().to_string(), value, &mut places)?;
        }
        Ok(Description { places, size: None, ..deserialize(&table)? })
    }
}

/// Tables are merged key by key. Anything else is replaced.
fn merge<'i>(table: &mut DeTable<'i>, stronger: &DeTable<'i>) {
    for (key, value) in stronger {
        match (table.get_mut(key).map(Spanned::get_mut), value.get_ref()) {
            (Some(DeValue::Table(inner)), DeValue::Table(stronger)) => merge(inner, stronger),
            _ => drop(table.insert(key.clone(), value.clone())),
        }
    }
}

/// To TOML, `auto_explain.log_analyze = true` is a table in a table. To the user, it is one setting.
fn join_dotted_names(table: &mut DeTable) {
    fn flat<'i>(prefix: &str, table: DeTable<'i>, into: &mut DeTable<'i>) {
        for (key, value) in table {
            let (name, span) = (format!("{prefix}{}", key.get_ref()), value.span());
            match value.into_inner() {
                DeValue::Table(inner) => flat(&(name + "."), inner, into),
                other => drop(into.insert(Spanned::new(key.span(), name.into()), Spanned::new(span, other))),
            }
        }
    }
    for (key, value) in table.iter_mut() {
        match value.get_mut() {
            DeValue::Table(inner) if ["settings", "sweep", "files"].contains(&key.get_ref().as_ref()) => {
                flat("", std::mem::take(inner), inner);
            }
            DeValue::Table(inner) => join_dotted_names(inner),
            DeValue::Array(items) => {
                for item in items.iter_mut() {
                    if let DeValue::Table(inner) = item.get_mut() {
                        join_dotted_names(inner);
                    }
                }
            }
            _ => {}
        }
    }
}

impl TomlSource<'_> {
    fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset) + 1
    }

    /// Also refuses bytes that were not UTF-8, except in comments, where they change nothing.
    fn note_places(
        &self,
        path: String,
        value: &Spanned<DeValue>,
        places: &mut BTreeMap<String, String>,
    ) -> Result<()> {
        let line = self.line_of(value.span().start);
        match value.get_ref() {
            DeValue::String(text) if self.has_damage && text.contains(char::REPLACEMENT_CHARACTER) => {
                // Whoever reads an embedded file knows its own kind of comment.
                let is_in_a_comment = path.starts_with("files.")
                    && (path.ends_with(".conf") || text::first_damaged_line(text).is_none());
                if !is_in_a_comment {
                    return Err(text::not_utf8(self.name, line));
                }
            }
            DeValue::Table(table) => {
                for (key, inner) in table {
                    self.note_places(format!("{path}.{}", key.get_ref()), inner, places)?;
                }
            }
            DeValue::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.note_places(format!("{path}.{index}"), item, places)?;
                }
            }
            _ => {}
        }
        places.insert(path, format!("{}:{line}", self.name));
        Ok(())
    }

    fn explain(&self, error: &toml::de::Error) -> anyhow::Error {
        let (message, start) = (error.message(), error.span().map_or(0, |span| span.start));
        let place = format!("{}:{}", self.name, self.line_of(start));
        if message.starts_with("unknown field") || message.starts_with("unknown variant") {
            // serde puts the unknown name in backquotes, and then the known ones.
            let mut names = message.split('`').skip(1).step_by(2);
            let (unknown, known) = (names.next().unwrap_or_default(), Vec::from_iter(names));
            return bad_input!(
                "{place}: `{}` is not known here\nhint: {}",
                words::printable(unknown),
                hint(unknown, &known)
            );
        }
        let line = self.text.lines().nth(self.line_of(start) - 1).unwrap_or_default();
        let hint = match line {
            _ if line.contains('\u{a0}') => "\nhint: the line holds a non-breaking space",
            _ if line.contains(['“', '”', '‘', '’']) => {
                "\nhint: the line holds curly quotes; TOML takes plain ones"
            }
            _ if line.trim() == "[workloads]" => "\nhint: each workload starts with [[workloads]]",
            _ if line.starts_with("```") => "\nhint: remove the Markdown fence around the text",
            _ if line.contains('\0') => "\nhint: save the file as UTF-8",
            _ => "",
        };
        bad_input!(
            "{place}: {}{hint}",
            &message[..password::possible_start(message).unwrap_or(message.len())]
        )
    }
}

fn hint(unknown: &str, known: &[&str]) -> String {
    let plain = unknown.to_ascii_lowercase().replace('_', "-");
    let home = home_of(&plain).filter(|_| !known.contains(&plain.as_str()));
    match (home, words::closest(&plain, known.iter().copied())) {
        _ if ["allow-shell", "allow-writes"].contains(&plain.as_str()) => {
            format!("a file cannot give itself leave; pass --{plain} when you run it")
        }
        (Some(home), _) => format!("{plain} belongs {home}"),
        (None, Some(meant)) => format!("did you mean `{meant}`?"),
        (None, None) => format!("it could be {}", words::list(known, "or")),
    }
}

/// Where a key of ours goes.
pub fn home_of(key: &str) -> Option<&'static str> {
    static SCHEMA: std::sync::LazyLock<serde_json::Value> = std::sync::LazyLock::new(Description::schema);
    let homes = [
        (&*SCHEMA, "at the top of the file, before any table"),
        (&SCHEMA["definitions"]["MethodTable"], "in [method]"),
        (&SCHEMA["definitions"]["WorkloadTable"], "in [[workloads]]"),
        (&SCHEMA["definitions"]["SideTable"], "in [[sides]]"),
    ];
    homes.into_iter().find(|(table, _)| table["properties"].get(key).is_some()).map(|(_, home)| home)
}
