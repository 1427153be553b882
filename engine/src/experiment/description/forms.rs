//! The forms that a value may take in an experiment file.

use crate::experiment::protocol::Protocol;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

/// A value with the text it was read from, so that it is printed as the user wrote it.
#[derive(Clone, Debug)]
pub struct Written<T> {
    pub value: T,
    pub(super) text: String,
}

/// One value, or a list of them.
#[derive(Clone, Debug)]
pub struct List<T>(pub Vec<T>);

#[derive(Clone, Debug, Default, Serialize)]
pub struct BuildName(pub String);

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum SideEntry {
    /// As on the command line.
    Line(BuildName),
    Table(Box<SideTable>),
    /// From the command line, so its paths start in the working folder.
    #[serde(skip)]
    Argument(String),
    /// It keeps the later sides' places in the file.
    #[serde(skip)]
    LeftOut,
}

impl<T: FromStr> FromStr for Written<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        Ok(Written { value: text.parse()?, text: text.to_owned() })
    }
}

impl From<String> for Written<String> {
    fn from(text: String) -> Self {
        Written { value: text.clone(), text }
    }
}

impl<T> List<T> {
    /// None for nothing, which leaves the choice to a default.
    pub fn of(items: impl IntoIterator<Item = T>) -> Option<Self> {
        Some(List(Vec::from_iter(items))).filter(|list| !list.0.is_empty())
    }

    pub fn items(list: &Option<Self>) -> &[T] {
        list.as_ref().map_or(&[], |list| &list.0)
    }
}

/// Whatever TOML can hold but a date, with the inside of a list read as `L` and of a table as `M`.
enum Any<L, M> {
    Text(String),
    Whole(i64),
    Fraction(f64),
    Switch(bool),
    List(L),
    Table(M),
}

impl<'de, L: Deserialize<'de>, M: Deserialize<'de>> Deserialize<'de> for Any<L, M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Reader<L, M>(PhantomData<(L, M)>);
        impl<'de, L: Deserialize<'de>, M: Deserialize<'de>> Visitor<'de> for Reader<L, M> {
            type Value = Any<L, M>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a text in quotes")
            }
            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Any::Text(text.to_owned()))
            }
            fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
                Ok(Any::Whole(number))
            }
            fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
                Ok(Any::Fraction(number))
            }
            fn visit_bool<E>(self, switch: bool) -> Result<Self::Value, E> {
                Ok(Any::Switch(switch))
            }
            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                L::deserialize(SeqAccessDeserializer::new(items)).map(Any::List)
            }
            fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
                M::deserialize(MapAccessDeserializer::new(entries)).map(Any::Table)
            }
        }
        deserializer.deserialize_any(Reader(PhantomData))
    }
}

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Any::<de::IgnoredAny, de::IgnoredAny>::deserialize(deserializer)? {
            Any::Text(text) => text,
            Any::Whole(number) => number.to_string(),
            // To a script, 1.0 is not 1.
            Any::Fraction(number) => format!("{number:?}"),
            Any::Switch(switch) => switch.to_string(),
            Any::List(_) | Any::Table(_) => return Err(de::Error::custom("this takes a single value")),
        };
        text.parse().map_err(de::Error::custom)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Through an `Option`, toml gives an item's error the item's own line.
        let only = match Any::<Vec<Option<T>>, T>::deserialize(deserializer)? {
            Any::List(items) if items.is_empty() => return Err(de::Error::custom("the list is empty")),
            Any::List(items) => return Ok(List(items.into_iter().flatten().collect())),
            Any::Table(item) => Ok(item),
            Any::Text(text) => T::deserialize(text.into_deserializer()),
            Any::Whole(number) => T::deserialize(number.into_deserializer()),
            Any::Fraction(number) => T::deserialize(number.into_deserializer()),
            Any::Switch(switch) => T::deserialize(switch.into_deserializer()),
        };
        only.map(|item| List(vec![item]))
    }
}

fn build_name<E: de::Error, L, M>(value: Any<L, M>) -> Result<BuildName, E> {
    match value {
        Any::Text(text) => Ok(BuildName(text)),
        Any::Whole(series) => Ok(BuildName(series.to_string())),
        Any::Fraction(_) => Err(E::custom("put the version in quotes: as a number, 17.10 would be 17.1")),
        _ => Err(E::custom("a build is a text, such as \"17\"")),
    }
}

impl<'de> Deserialize<'de> for BuildName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        build_name(Any::<de::IgnoredAny, de::IgnoredAny>::deserialize(deserializer)?)
    }
}

impl<'de> Deserialize<'de> for SideEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Any::<de::IgnoredAny, _>::deserialize(deserializer)? {
            Any::Table(table) => Ok(SideEntry::Table(table)),
            other => build_name(other).map(SideEntry::Line),
        }
    }
}

impl<T> Serialize for Written<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.text.parse::<i64>() {
            Ok(number) if number.to_string() == self.text => serializer.serialize_i64(number),
            _ => serializer.serialize_str(&self.text),
        }
    }
}

impl<T: Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [only] => only.serialize(serializer),
            items => items.serialize(serializer),
        }
    }
}

/// Implements `JsonSchema` for a form that is spelt out wherever it is used.
macro_rules! inline_schema {
    ([$($generics:tt)*] $type:ty, |$generator:pat_param| $schema:expr) => {
        impl<$($generics)*> JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }
            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

inline_schema!([T] Written<T>, |_| json_schema!({ "type": ["string", "number", "boolean"] }));
inline_schema!([] BuildName, |_| json_schema!({ "type": ["string", "integer"] }));
inline_schema!([T: JsonSchema] List<T>, |generator| {
    let item = generator.subschema_for::<T>();
    json_schema!({ "anyOf": [item, { "type": "array", "items": item, "minItems": 1 }] })
});

/// A build with its settings, or an existing server.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SideTable {
    /// What reports call it.
    pub name: Option<String>,
    /// "17", "16.2", a path, "src:VERSION", "git:REPO#REF" or a postgres:// URI.
    pub build: BuildName,
    /// Arguments for a source build's configure.
    pub configure: Option<String>,
    /// A source build's compiler flags, after -O2.
    pub cflags: Option<String>,
    /// Diffs or mailed series, applied to a source build in their order.
    pub patch: Option<List<String>>,
    /// Its own extensions.
    pub extension: Option<List<String>>,
    /// More arguments for initdb.
    pub initdb: Option<String>,
    /// Its own protocol.
    pub protocol: One<Protocol>,
    /// The folder in which its data directories are made.
    pub data_dir: Option<String>,
    /// The folder in which its database's tablespace is made, then any ",option=value".
    pub tablespace: Option<String>,
    /// Sample its wait events and resources while measuring, whatever the method says.
    pub sampling: Option<bool>,
    /// Files that its psql runs after the common ones.
    pub setup: Option<List<String>>,
    /// A script that runs beside the workload, in place of the common one.
    pub background: Option<String>,
    /// A folder of queries that replace those of the same names.
    pub queries: Option<String>,
    /// Scripts that replace those of the same names.
    pub file: Option<List<String>>,
    /// Its own configuration files.
    pub conf: Option<List<String>>,
    /// They beat its `conf`.
    pub settings: Option<Values>,
}

pub type Values = BTreeMap<String, Written<String>>;

pub type Sweep = BTreeMap<String, List<Written<String>>>;

pub type One<T> = Option<Written<T>>;

pub type Several<T> = Option<List<Written<T>>>;
