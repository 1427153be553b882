//! A side, as one shell argument gives it: a build, then settings and side options.

use super::{Protocol, Setting, Settings, SetupFile};
use crate::conninfo::{self, Conninfo};
use crate::version::Version;
use crate::{bad_input, words};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const OPTIONS: [&str; 4] = ["--name", "--initdb", "--protocol", "--setup"];

/// initdb options that would move files out of the scratch folder, change who may connect, or make
/// settings that ours then override.
const RESERVED_INITDB_OPTIONS: [&str; 19] = [
    "-D",
    "--pgdata",
    "-X",
    "--waldir",
    "--xlogdir",
    "-U",
    "--username",
    "-A",
    "--auth",
    "--auth-host",
    "--auth-local",
    "-W",
    "--pwprompt",
    "--pwfile",
    "-g",
    "--allow-group-access",
    "--sync-only",
    "-c",
    "--set",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BuildSource {
    /// On conda-forge: a release ("16.2"), or the newest of a series ("17", "9.6").
    Version(String),
    /// An installation's prefix or its bin folder.
    Path(PathBuf),
    /// A server that someone else runs. It is stored without its password.
    Server(Conninfo),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    pub build: BuildSource,
    #[serde(default)]
    pub settings: Settings,
    #[serde(default)]
    pub initdb: Vec<String>,
    #[serde(default)]
    pub protocol: Option<Protocol>,
    #[serde(default)]
    pub setup: Vec<SetupFile>,
}

impl BuildSource {
    pub fn parse(word: &str) -> Result<Self> {
        if word.chars().all(|c| c.is_ascii_digit() || c == '.') && word.parse::<Version>().is_ok() {
            return Ok(BuildSource::Version(word.to_owned()));
        }
        if conninfo::is_uri(word) {
            return Ok(BuildSource::Server(Conninfo::parse(word)?));
        }
        let path = path_of(word);
        if path.exists() {
            return Ok(BuildSource::Path(path));
        }
        // Anything with a colon or an equals sign may be a connection string with a password.
        let shown = word.split_inclusive([':', '=']).next().unwrap_or_default();
        let ellipsis = if shown.len() < word.len() { "..." } else { "" };
        Err(bad_input!(
            "`{shown}{ellipsis}` is not a PostgreSQL version, an existing folder or a URI\n\
             hint: a side starts with a version (17, 16.2), an installation's path or postgres://; \
             its settings go in the same argument: '17 work_mem=64MB'"
        ))
    }
}

impl Side {
    pub fn server(&self) -> Option<&Conninfo> {
        if let BuildSource::Server(conninfo) = &self.build { Some(conninfo) } else { None }
    }

    /// Sides that would have the same name are numbered.
    pub fn parse_all(arguments: &[String], allow_shell: bool) -> Result<Vec<Side>> {
        let mut sides: Vec<Side> = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let mut side =
                Side::parse(argument, allow_shell).with_context(|| format!("side {}", index + 1))?;
            let (name, mut number) = (side.name.clone(), 1);
            while sides.iter().any(|other| other.name == side.name) {
                number += 1;
                side.name = format!("{name} ({number})");
            }
            sides.push(side);
        }
        Ok(sides)
    }

    fn parse(argument: &str, allow_shell: bool) -> Result<Side> {
        // A path with spaces needs no second pair of quotes when it stands alone.
        let words = match argument.trim().split_once(char::is_whitespace).unwrap_or((argument.trim(), "")) {
            _ if Path::new(argument).is_dir() => vec![argument.to_owned()],
            // Quotes and backslashes in a URI are its own.
            (uri, rest) if conninfo::is_uri(uri) => [vec![uri.to_owned()], words_after_uri(rest)?].concat(),
            _ => split(argument)?,
        };
        let mut words = words.into_iter();
        let build = words.next().ok_or_else(|| bad_input!("it is empty"))?;
        let mut side = Side {
            name: String::new(),
            build: BuildSource::parse(&build)?,
            settings: Settings::default(),
            initdb: Vec::new(),
            protocol: None,
            setup: Vec::new(),
        };
        let mut description = vec![side.server().map_or(build, Conninfo::label)];
        while let Some(word) = words.next() {
            if word.starts_with('-') {
                let (option, value) = match word.split_once('=') {
                    Some((option, value)) => (option, Some(value.to_owned())),
                    None => (word.as_str(), words.next()),
                };
                let value = value.unwrap_or_default();
                side.set_option(option, &value, allow_shell)?;
                description.push(format!("{option}={value}"));
            } else {
                let setting: Setting = word.parse().map_err(|reason| {
                    let start = word.split('=').next().unwrap_or_default();
                    bad_input!("cannot use `{start}`: {reason}, without spaces around the =")
                })?;
                if side.settings.set(setting) {
                    description.push(word);
                }
            }
        }
        if side.name.is_empty() {
            side.name = description.join(" ");
        }
        // A name is printed to terminals.
        side.name = side.name.replace(char::is_control, " ");
        Ok(side)
    }

    fn set_option(&mut self, option: &str, value: &str, allow_shell: bool) -> Result<()> {
        match option {
            _ if value.trim().is_empty() && OPTIONS.contains(&option) => {
                return Err(bad_input!("{option} needs a value, as in {option}=VALUE"));
            }
            "--name" => value.clone_into(&mut self.name),
            "--initdb" if self.server().is_some() => {
                return Err(bad_input!("--initdb is not for an existing server"));
            }
            "--initdb" => self.initdb.extend(initdb_arguments(value)?),
            "--protocol" => self.protocol = Some(value.parse().map_err(|reason| bad_input!("{reason}"))?),
            "--setup" => self.setup.push(SetupFile::check(&path_of(value), allow_shell)?),
            _ => {
                let hint = match words::closest(option, OPTIONS) {
                    Some(meant) => format!("did you mean {meant}?"),
                    None => format!("a side takes {}", words::list(&OPTIONS, "and")),
                };
                return Err(bad_input!("{option} is not a side option\nhint: {hint}"));
            }
        }
        Ok(())
    }
}

/// Inside a side's quotes, the shell has not expanded a tilde.
pub(super) fn path_of(word: &str) -> PathBuf {
    match (word.strip_prefix("~/"), dirs::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(word),
    }
}

fn split(text: &str) -> Result<Vec<String>> {
    shlex::split(text).ok_or_else(|| bad_input!("it has a quote that is not closed"))
}

/// With a bare space in the URI's password, these would be the rest of it, so none is quoted.
fn words_after_uri(text: &str) -> Result<Vec<String>> {
    let is_sound = |word: &String| {
        let name = word.split('=').next().unwrap_or_default();
        let ends_a_uri =
            name.contains('@') || word.split_once('@').is_some_and(|(_, place)| place.contains('/'));
        !ends_a_uri && (word.starts_with("--") || word.parse::<Setting>().is_ok())
    };
    let words = shlex::split(text).unwrap_or_else(|| vec![String::new()]);
    let follows_an_option = |index: usize| index > 0 && OPTIONS.contains(&words[index - 1].as_str());
    match words.iter().enumerate().all(|(index, word)| is_sound(word) || follows_an_option(index)) {
        true => Ok(words),
        false => Err(bad_input!(
            "what follows the URI is not a list of name=value settings and side options\n\
             hint: write a space inside a URI as %20"
        )),
    }
}

fn initdb_arguments(value: &str) -> Result<Vec<String>> {
    let arguments = split(value)?;
    for argument in &arguments {
        let name = argument.split('=').next().unwrap_or_default();
        let reserved = RESERVED_INITDB_OPTIONS.iter().find(|option| match option.starts_with("--") {
            // initdb takes any unique beginning of a long option.
            true => name.len() > 2 && option.starts_with(name),
            false => name.starts_with(**option),
        });
        if let Some(option) = reserved {
            return Err(bad_input!(
                "--initdb cannot take {option}: pgversus decides where a scratch server keeps \
                 its files and who may connect to it\nhint: give a setting as name=value"
            ));
        }
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(argument: &str) -> String {
        format!("{:#}", Side::parse(argument, false).unwrap_err())
    }

    #[test]
    fn later_words_win_whatever_their_case() {
        let side = Side::parse(
            "17 Work_Mem=1MB work_mem='64 MB' --protocol simple --initdb='-k -E SQL_ASCII'",
            false,
        );
        let side = side.unwrap();
        assert_eq!(side.build, BuildSource::Version("17".into()));
        assert_eq!(Vec::from_iter(side.settings.values), [("work_mem".into(), "64 MB".into())]);
        assert_eq!(side.protocol, Some(Protocol::Simple));
        assert_eq!(side.initdb, ["-k", "-E", "SQL_ASCII"]);
    }

    #[test]
    fn sides_are_named_as_written_and_twins_are_numbered() {
        let arguments = ["17", "17", "17  jit=off", "18 --name=new"].map(String::from);
        let names: Vec<_> =
            Side::parse_all(&arguments, false).unwrap().into_iter().map(|side| side.name).collect();
        assert_eq!(names, ["17", "17 (2)", "17 jit=off", "new"]);
    }

    #[test]
    fn passwords_reach_neither_the_side_nor_a_message() {
        let side = Side::parse("17 primary_conninfo='password=secret'", false).unwrap();
        assert!(!format!("{side:?}").contains("secret"));
        assert!(side.settings.ignored.contains("primary_conninfo"));
        let side = Side::parse(r"postgres://me:secret'\#@host:5/db jit=off", false).unwrap();
        assert_eq!(side.server().unwrap().get("password"), Some(r"secret'\#"));
        assert_eq!(side.name, "host:5/db jit=off");
        assert!(!format!("{side:?} {}", serde_json::to_string(&side).unwrap()).contains("secret"));
        for spaced in [
            "postgres://me:12 secret@host/db",
            "postgres://me:12 a=secret@host/db",
            "postgres://h?password=a secret",
        ] {
            assert!(!error(spaced).contains("secret"));
        }
        assert!(!error("password=secret host=x").contains("secret"));
    }

    #[test]
    fn mistakes_are_named() {
        assert!(error("17 --nmae=x").contains("did you mean --name?"));
        assert!(error("17 work_mem = 4MB").contains("without spaces"));
        assert!(error("17 'a=b").contains("quote"));
        assert!(error("17 --name").contains("needs a value"));
        assert!(error("17 --initdb=--pgd=/x").contains("cannot take --pgdata"));
        assert!(error("17 --initdb=-cshared_buffers=1GB").contains("name=value"));
        assert!(error("17 --initdb=-X/x").contains("cannot take -X"));
        assert!(Side::parse("17 --initdb=--wal-segsize=32", false).is_ok());
    }
}
