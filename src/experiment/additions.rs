//! What a side adds to its build: patches and extensions.

use super::{BuildSource, Files, text};
use crate::bad_input;
use crate::host::disk;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;

const LARGEST_PATCH: usize = 64 << 20;

/// A diff, or a mailed series of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    pub path: PathBuf,
    pub sha256: String,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Extension {
    Folder(PathBuf),
    Git {
        repository: String,
        reference: String,
    },
    /// On conda-forge.
    Package(String),
}

impl Patch {
    pub(super) fn read(name: &str, files: &Files) -> Result<Self> {
        let path = std::path::absolute(files.path(name))?;
        let bytes = text::read_up_to(&path, LARGEST_PATCH)?
            .ok_or_else(|| bad_input!("{name} is larger than a patch may be (64 MiB)"))?;
        if bytes.contains(&0) {
            return Err(bad_input!(
                "{name} is compressed, or is UTF-16\nhint: unpack it, or save it as UTF-8"
            ));
        }
        // Mail programs add carriage returns, and PostgreSQL's source has none.
        let lines = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).split(|byte| *byte == b'\n');
        let mut bytes =
            Vec::from_iter(lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line))).join(&b'\n');
        bytes.extend((!bytes.ends_with(b"\n")).then_some(b'\n'));
        Ok(Patch { path, sha256: disk::sha256(&bytes[..])?, bytes })
    }
}

impl fmt::Display for Patch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({:.12})", self.path.file_name().unwrap_or_default().display(), self.sha256)
    }
}

impl Extension {
    pub(super) fn parse(word: &str, files: &Files) -> Result<Self> {
        if word.starts_with("git:") {
            return Ok(match BuildSource::parse(word, files)? {
                BuildSource::Git { repository, reference } => Extension::Git { repository, reference },
                BuildSource::WorkTree(folder) => Extension::Folder(folder),
                other => return Err(bad_input!("{other} is no extension")),
            });
        }
        let is_a_name = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        match files.path(word).canonicalize() {
            Ok(folder)
                if ["Makefile", "GNUmakefile", "makefile"].iter().any(|it| folder.join(it).is_file()) =>
            {
                Ok(Extension::Folder(folder))
            }
            Ok(_) => Err(bad_input!(
                "{word} has no Makefile\nhint: give the folder of an extension that builds with PGXS"
            )),
            Err(_) if is_a_name => Ok(Extension::Package(word.to_ascii_lowercase())),
            Err(error) => Err(bad_input!(
                "cannot find the extension {word}: {error}\nhint: give a folder, git:REPO#REF, or a package of conda-forge"
            )),
        }
    }
}

impl fmt::Display for Extension {
    /// As it is parsed, in any folder.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Extension::Folder(folder) => folder.display().fmt(f),
            Extension::Git { repository, reference } => write!(f, "git:{repository}#{reference}"),
            Extension::Package(name) => f.write_str(name),
        }
    }
}
