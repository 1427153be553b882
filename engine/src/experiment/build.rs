//! Where a side's binaries come from.

use super::Files;
use crate::bad_input;
use crate::conninfo::{self, Conninfo};
use crate::version::Version;
use anyhow::Result;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BuildSource {
    /// On conda-forge: a release ("16.2"), or the newest of a series ("17", "9.6").
    Version(String),
    /// An installation's prefix or its bin folder.
    Path(PathBuf),
    /// A server that someone else runs. It is stored without its password.
    Server(Conninfo),
    /// An official release or series, compiled here.
    Tarball(String),
    Git {
        /// A folder's full path, or a URL.
        repository: String,
        reference: String,
    },
    /// A git checkout as it stands, with what is not committed.
    WorkTree(PathBuf),
}

impl BuildSource {
    pub fn parse(word: &str, files: &Files) -> Result<Self> {
        if word.chars().all(|c| c.is_ascii_digit() || c == '.') && word.parse::<Version>().is_ok() {
            return Ok(BuildSource::Version(word.to_owned()));
        }
        if conninfo::is_uri(word) {
            return Ok(BuildSource::Server(Conninfo::parse(word)?));
        }
        if let Some(release) = word.strip_prefix("src:") {
            let is_plain = release.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
            return match release.parse::<Version>() {
                Ok(version) if is_plain => {
                    version.require_support().map(|()| BuildSource::Tarball(release.into()))
                }
                _ => {
                    Err(bad_input!("src: takes a release or a series, as in src:16.2, src:17 or src:18beta1"))
                }
            };
        }
        if let Some(rest) = word.strip_prefix("git:") {
            // A bare git:// URL has lost its scheme to our prefix.
            return Self::in_git(if rest.starts_with("//") { word } else { rest }, files);
        }
        if let Ok(path) = files.path(word).canonicalize() {
            let is_source = path.join(".git").exists() && path.join("src/backend").is_dir();
            return Ok(if is_source { BuildSource::WorkTree(path) } else { BuildSource::Path(path) });
        }
        // Anything with a colon or an equals sign may be a connection string with a password.
        let shown = word.split_inclusive([':', '=']).next().unwrap_or_default();
        let ellipsis = if shown.len() < word.len() { "..." } else { "" };
        Err(bad_input!(
            "`{shown}{ellipsis}` is not a PostgreSQL version, an existing folder or a URI\n\
             hint: a side starts with a version (17, 16.2), an installation's path, src:VERSION, git:REPO#REF \
             or postgres://; its settings go in the same argument: '17 work_mem=64MB'"
        ))
    }

    fn in_git(text: &str, files: &Files) -> Result<Self> {
        let (repository, reference) = text.rsplit_once('#').unwrap_or((text, "HEAD"));
        if [repository, reference].iter().any(|part| part.is_empty() || part.starts_with('-')) {
            return Err(bad_input!(
                "git: takes a repository and a branch, tag or commit: git:../postgres#master"
            ));
        }
        let holds_a_secret = repository.split_once("://").is_some_and(|(scheme, rest)| {
            rest.rsplit_once('@')
                .is_some_and(|(identity, _)| identity.contains(':') || scheme.starts_with("http"))
        });
        if holds_a_secret {
            return Err(bad_input!(
                "the repository's URL holds a password or token\nhint: leave those to git's credential helper"
            ));
        }
        let repository = match files.path(repository).canonicalize() {
            Ok(folder) if !text.contains('#') && folder.join(".git").exists() => {
                return Ok(BuildSource::WorkTree(folder));
            }
            Ok(folder) => folder.to_string_lossy().into_owned(),
            Err(_) if repository.contains(':') => repository.to_owned(),
            Err(error) => return Err(bad_input!("cannot find the repository {repository}: {error}")),
        };
        Ok(BuildSource::Git { repository, reference: reference.to_owned() })
    }

    pub fn is_compiled(&self) -> bool {
        matches!(self, BuildSource::Tarball(_) | BuildSource::Git { .. } | BuildSource::WorkTree(_))
    }
}

impl fmt::Display for BuildSource {
    /// As [`BuildSource::parse`] reads it, in any folder.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            BuildSource::Version(version) => f.write_str(version),
            BuildSource::Path(path) => path.display().fmt(f),
            BuildSource::Server(conninfo) => conninfo.fmt(f),
            BuildSource::Tarball(release) => write!(f, "src:{release}"),
            BuildSource::Git { repository, reference } => write!(f, "git:{repository}#{reference}"),
            BuildSource::WorkTree(folder) => write!(f, "git:{}", folder.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Compilation;

    fn parse(word: &str) -> Result<BuildSource> {
        BuildSource::parse(word, &Files::default())
    }

    #[test]
    fn sources_are_written_as_they_are_read() {
        for word in ["src:9.4.26", "src:18beta1", "git:https://example.org/pg.git#REL_17_0", "git:/#HEAD~2"] {
            assert_eq!(parse(word).unwrap().to_string(), word);
        }
        assert_eq!(parse("git://example.org/pg").unwrap().to_string(), "git:git://example.org/pg#HEAD");
    }

    #[test]
    fn nothing_passes_that_would_be_an_option_a_path_or_a_secret() {
        for word in ["src:../17", "src:17/../x", "src:8.4", "git:--upload-pack=x#a", "git:/#--all", "git:/#"]
        {
            assert!(parse(word).is_err(), "{word}");
        }
        for word in ["git:https://me:secret@example.org/pg", "git:https://secret@example.org/pg"] {
            assert!(!parse(word).unwrap_err().to_string().contains("secret"));
        }
        let add = |argument: &str| Compilation::default().add_configure(vec![argument.into()]);
        assert!(
            ["--prefix=/usr", "-pref=/usr", "--exec_prefix", "--libdir", "CC=a;b", "CFLAGS=-g"]
                .iter()
                .all(|one| add(one).is_err())
        );
        assert!(["--with-llvm", "--enable-debug", "CC=clang"].iter().all(|one| add(one).is_ok()));
    }
}
