//! A side, as one shell argument gives it: a build, then settings and side options.

use super::additions::Compilation;
use super::background::Background;
use super::protocol::Protocol;
use super::script_source::ScriptSource;
use super::{BuildSource, Extension, Files, Patch, Setting, Settings, SetupFile, Storage, Tablespace, conf};
use crate::conninfo::{self, Conninfo};
use crate::{bad_input, password, words};
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::PathBuf;

const OPTIONS: [&str; 15] = [
    "--queries",
    "--file",
    "--background",
    "--name",
    "--conf",
    "--initdb",
    "--protocol",
    "--setup",
    "--data-dir",
    "--tablespace",
    "--configure",
    "--cflags",
    "--patch",
    "--extension",
    "--sampling",
];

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

#[derive(Clone, Debug)]
pub struct Side {
    pub name: String,
    pub build: BuildSource,
    pub settings: Settings,
    pub initdb: Vec<String>,
    pub protocol: Option<Protocol>,
    pub setup: Vec<SetupFile>,
    pub storage: Storage,
    pub compilation: Compilation,
    pub extensions: Vec<Extension>,
    pub background: Option<Background>,
    /// Its own texts for the queries and scripts of the same names.
    pub rewrites: Vec<ScriptSource>,
    /// Where the experiment finds those again.
    pub rewritten_queries: Option<PathBuf>,
    pub rewritten_files: Vec<String>,
    /// In place of the method's.
    pub sampling: Option<bool>,
    /// Chosen settings that its version does not know, and that are left out.
    pub skipped: BTreeSet<String>,
    /// The names by which the experiment finds `setup` again.
    pub setup_names: Vec<String>,
}

impl Side {
    /// It is named after its build.
    pub(super) fn new(build: &str, files: &Files) -> Result<Side> {
        let mut side = Side {
            name: build.to_owned(),
            build: BuildSource::parse(build, files)?,
            settings: Settings::default(),
            initdb: Vec::new(),
            protocol: None,
            setup: Vec::new(),
            storage: Storage::default(),
            compilation: Compilation::default(),
            extensions: Vec::new(),
            background: None,
            rewrites: Vec::new(),
            rewritten_queries: None,
            rewritten_files: Vec::new(),
            sampling: None,
            skipped: BTreeSet::new(),
            setup_names: Vec::new(),
        };
        if side.server().and_then(|server| server.get("options")).is_some_and(password::is_in) {
            return Err(bad_input!(
                "the connection's options seem to hold a password, which would be stored\n\
                 hint: give them in PGOPTIONS or the service file"
            ));
        }
        side.name = side.server().map_or(build.to_owned(), Conninfo::label);
        Ok(side)
    }

    pub fn server(&self) -> Option<&Conninfo> {
        if let BuildSource::Server(conninfo) = &self.build { Some(conninfo) } else { None }
    }

    /// Whether both would get the same binaries.
    pub fn is_built_like(&self, other: &Side) -> bool {
        (&self.build, &self.compilation, &self.extensions)
            == (&other.build, &other.compilation, &other.extensions)
    }

    pub fn parse(argument: &str, files: &mut Files) -> Result<Side> {
        // A path with spaces needs no second pair of quotes when it stands alone.
        let words = match argument.trim().split_once(char::is_whitespace).unwrap_or((argument.trim(), "")) {
            _ if !argument.is_empty() && files.path(argument).is_dir() => vec![argument.to_owned()],
            // Quotes and backslashes in a URI are its own.
            (uri, rest) if conninfo::is_uri(uri) => [vec![uri.to_owned()], words_after_uri(rest)?].concat(),
            _ => split(argument)?,
        };
        let mut words = words.into_iter();
        let mut side = Side::new(&words.next().ok_or_else(|| bad_input!("it is empty"))?, files)?;
        let mut description = vec![std::mem::take(&mut side.name)];
        while let Some(word) = words.next() {
            if word.starts_with('-') {
                let (option, value) = match word.split_once('=') {
                    Some((option, value)) => (option, Some(value.to_owned())),
                    None => (word.as_str(), words.next()),
                };
                let value = value.unwrap_or_default();
                side.set_option(option, &value, files)?;
                description.push(format!("{option}={value}"));
            } else if is_a_conf(&word) {
                conf::read(&word, files, &mut side.settings)?;
                description.push(word);
            } else {
                let setting: Setting = word.parse().map_err(|reason| {
                    let start = word.split('=').next().unwrap_or_default();
                    bad_input!(
                        "cannot use `{start}`: {reason}, without spaces around the =\n\
                         hint: a configuration file's name ends in .conf, or follows --conf="
                    )
                })?;
                if side.settings.set(setting)? {
                    description.push(word);
                }
            }
        }
        if side.name.is_empty() {
            side.name = description.join(" ");
        }
        Ok(side)
    }

    pub(super) fn set_option(&mut self, option: &str, value: &str, files: &mut Files) -> Result<()> {
        match option {
            _ if value.trim().is_empty() && OPTIONS.contains(&option) => {
                return Err(bad_input!("{option} needs a value, as in {option}=VALUE"));
            }
            "--initdb" | "--data-dir" | "--tablespace" | "--extension" | "--background"
                if self.server().is_some() =>
            {
                return Err(bad_input!("{option} is not for an existing server"));
            }
            "--configure" | "--cflags" | "--patch" if !self.build.is_compiled() => {
                return Err(bad_input!(
                    "{option} is for builds from source\nhint: use src:VERSION or git:REPO#REF"
                ));
            }
            "--name" => value.clone_into(&mut self.name),
            "--conf" => conf::read(value, files, &mut self.settings)?,
            "--initdb" => self.initdb.extend(initdb_arguments(value)?),
            "--protocol" => self.protocol = Some(value.parse().map_err(|reason| bad_input!("{reason}"))?),
            "--setup" => {
                let (file, name) = SetupFile::read(value, files)?;
                self.setup.push(file);
                self.setup_names.push(name);
            }
            "--background" => self.background = Some(Background::of(ScriptSource::file(value, files)?)),
            "--queries" if self.rewritten_queries.is_some() => {
                return Err(bad_input!("a side takes one --queries"));
            }
            "--queries" => {
                for (path, name) in files.queries(value)? {
                    let text = ScriptSource::file(&path.to_string_lossy(), &mut Files::default())?.text;
                    let (name, query) = (name.to_string_lossy().into_owned(), Some(Default::default()));
                    self.rewrites.push(ScriptSource { name, text, query, ..ScriptSource::default() });
                    files.named.borrow_mut().insert(path);
                }
                self.rewritten_queries = Some(files.path(value).canonicalize()?);
            }
            "--file" | "-f" => {
                self.rewrites.push(ScriptSource::file(value, files)?);
                self.rewritten_files.push(value.to_owned());
            }
            "--data-dir" => self.storage.data_dir = Some(Storage::folder(value, files)?),
            "--tablespace" => self.storage.tablespace = Some(Tablespace::parse(value, files)?),
            "--sampling" if value.eq_ignore_ascii_case("on") => self.sampling = Some(true),
            "--sampling" if value.eq_ignore_ascii_case("off") => self.sampling = Some(false),
            "--sampling" => return Err(bad_input!("--sampling is on or off")),
            "--patch" => self.compilation.patches.push(Patch::read(value, files)?),
            "--extension" => match Extension::parse(value, files)? {
                Extension::Package(name) if !matches!(self.build, BuildSource::Version(_)) => {
                    return Err(bad_input!(
                        "there is no folder {name}, and conda-forge's packages fit only its own builds\n\
                         hint: give the extension's source, as a folder or git:REPO#REF"
                    ));
                }
                extension if self.extensions.contains(&extension) => {}
                extension => self.extensions.push(extension),
            },
            "--configure" => self.compilation.add_configure(split(value)?)?,
            "--cflags" => {
                Compilation::require_plain(value)?;
                let earlier = self.compilation.cflags.take().map(|flags| flags + " ");
                self.compilation.cflags = Some(earlier.unwrap_or_default() + value.trim());
            }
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

fn is_a_conf(word: &str) -> bool {
    word.to_ascii_lowercase().ends_with(".conf") && word.parse::<Setting>().is_err()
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
        !ends_a_uri && (word.starts_with("--") || is_a_conf(word) || word.parse::<Setting>().is_ok())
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
        format!("{:#}", Side::parse(argument, &mut Files::default()).unwrap_err())
    }

    #[test]
    fn later_words_win_whatever_their_case() {
        let side = Side::parse(
            "17 Work_Mem=1MB work_mem='64 MB' --protocol simple --initdb='-k -E SQL_ASCII'",
            &mut Files::default(),
        );
        let side = side.unwrap();
        assert_eq!(side.build, BuildSource::Version("17".into()));
        assert_eq!(Vec::from_iter(side.settings.values), [("work_mem".into(), "64 MB".into())]);
        assert_eq!(side.protocol, Some(Protocol::Simple));
        assert_eq!(side.initdb, ["-k", "-E", "SQL_ASCII"]);
    }

    #[test]
    fn passwords_reach_neither_the_side_nor_a_message() {
        let side = Side::parse("17 primary_conninfo='password=secret'", &mut Files::default()).unwrap();
        assert!(!format!("{side:?}").contains("secret"));
        assert!(side.settings.ignored.contains("primary_conninfo"));
        let side = Side::parse(r"postgres://me:secret'\#@host:5/db jit=off", &mut Files::default()).unwrap();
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
        assert!(Side::parse("17 --initdb=--wal-segsize=32", &mut Files::default()).is_ok());
    }
}
