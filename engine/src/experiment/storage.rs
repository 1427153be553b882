//! Where a side's data lies, if not in our own scratch folder.

use super::{Files, Setting};
use crate::bad_input;
use anyhow::Result;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

/// The user's folders. We work in a folder of our own inside each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Storage {
    pub data_dir: Option<PathBuf>,
    /// It holds the whole database, and the data directory keeps the WAL.
    pub tablespace: Option<Tablespace>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tablespace {
    pub folder: PathBuf,
    /// For CREATE TABLESPACE's WITH.
    pub options: BTreeMap<String, String>,
}

impl Storage {
    /// In an experiment file, for the folder that `--folder` names.
    pub const FOLDER_MARK: &str = "{folder}";

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.data_dir
            .as_deref()
            .into_iter()
            .chain(self.tablespace.as_ref().map(|space| space.folder.as_path()))
    }

    /// The full path of a folder that exists, or that could be made in one that does.
    pub(super) fn folder(word: &str, files: &Files) -> Result<PathBuf> {
        if word.contains(Self::FOLDER_MARK) {
            return Err(bad_input!("{{folder}} works only in a side that is written as a table"));
        }
        let path = std::path::absolute(files.path(word))?;
        let in_its_parent = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let folder = path.canonicalize().ok().or_else(in_its_parent).ok_or_else(|| {
            bad_input!(
                "neither {} nor the folder above it exists\nhint: is the disk mounted?",
                path.display()
            )
        })?;
        if folder.is_file() {
            return Err(bad_input!("{} is a file, and a folder is needed", folder.display()));
        }
        match folder.ancestors().find(|above| above.join("PG_VERSION").exists()) {
            Some(cluster) => Err(bad_input!(
                "{} is a server's own data directory, and pgversus keeps out of those\n\
                 hint: name another folder on that disk; a running server is a side as postgres://...",
                cluster.display()
            )),
            None => Ok(folder),
        }
    }
}

impl Tablespace {
    /// FOLDER, then any `,name=value`. The folder's own name may hold commas.
    pub(super) fn parse(text: &str, files: &Files) -> Result<Self> {
        let (mut folder, mut options) = (text.trim(), BTreeMap::new());
        while let Some((before, last)) = folder.rsplit_once([',', ' '])
            && let Ok(option) = last.parse::<Setting>()
        {
            options.entry(option.name).or_insert(option.value);
            folder = before.trim_end_matches([',', ' ']);
        }
        Ok(Tablespace { folder: Storage::folder(folder, files)?, options })
    }
}

impl fmt::Display for Tablespace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.folder.display().fmt(f)?;
        self.options.iter().try_for_each(|(name, value)| write!(f, ",{name}={value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_taken_from_the_end_of_a_tablespace() {
        let space =
            Tablespace::parse("/tmp/a, b,Compression=true, seq_page_cost=2", &Files::default()).unwrap();
        assert_eq!(space.folder.file_name().unwrap(), "a, b");
        assert!(space.to_string().ends_with("a, b,compression=true,seq_page_cost=2"));
    }
}
