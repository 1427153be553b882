//! What a side adds to its build: patches and extensions.

use super::{BuildSource, Files, text};
use crate::bad_input;
use crate::host::disk;
use anyhow::Result;
use std::fmt;
use std::path::PathBuf;

const LARGEST_PATCH: usize = 64 << 20;

/// A diff, or a mailed series of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    pub path: PathBuf,
    pub sha256: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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

/// How a source is compiled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Compilation {
    pub configure: Vec<String>,
    pub cflags: Option<String>,
    /// In their order.
    pub patches: Vec<Patch>,
    /// The server is also linked in this many shuffled orders.
    pub layouts: usize,
}

impl Compilation {
    /// make pastes flags into shell commands.
    pub(super) fn require_plain(text: &str) -> Result<()> {
        match text.chars().find(|c| c.is_control() || ";|&$`<>()#".contains(*c)) {
            Some(sign) => Err(bad_input!("a flag for configure or the compiler cannot hold {sign:?}")),
            None => Ok(()),
        }
    }

    pub(super) fn add_configure(&mut self, arguments: Vec<String>) -> Result<()> {
        for argument in arguments {
            Self::require_plain(&argument)?;
            if argument.starts_with("CFLAGS=") {
                return Err(bad_input!(
                    "CFLAGS would replace the flags that a build needs\nhint: use --cflags"
                ));
            }
            // configure takes one dash for two, and any unique beginning.
            let name =
                argument.split('=').next().unwrap_or_default().trim_start_matches('-').replace('_', "-");
            let is_meant =
                |option: &&&str| name.len() > 1 && option.trim_start_matches('-').starts_with(&name);
            if let Some(option) = RESERVED_CONFIGURE_OPTIONS.iter().find(is_meant) {
                return Err(bad_input!(
                    "--configure cannot take {option}: pgversus decides where a build goes"
                ));
            }
            self.configure.push(argument);
        }
        Ok(())
    }
}

/// They would install files outside the build's own folder.
const RESERVED_CONFIGURE_OPTIONS: [&str; 18] = [
    "--prefix",
    "--exec-prefix",
    "--bindir",
    "--sbindir",
    "--libdir",
    "--libexecdir",
    "--datadir",
    "--datarootdir",
    "--sysconfdir",
    "--includedir",
    "--localedir",
    "--mandir",
    "--docdir",
    "--htmldir",
    "--infodir",
    "--srcdir",
    "--cache-file",
    "DESTDIR",
];
