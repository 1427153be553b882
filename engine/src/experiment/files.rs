//! The files that an experiment names: in its own `[files]` table, or else on disk.

use super::text;
use crate::bad_input;
use anyhow::Result;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub const MOST_QUERIES: usize = 1000;

#[derive(Default)]
pub struct Files {
    /// Where relative paths start. Empty is the working folder.
    pub folder: PathBuf,
    pub embedded: BTreeMap<String, String>,
    pub allow_shell: bool,
    /// The scripts and setups read so far that can travel with the experiment.
    pub carried: BTreeMap<String, String>,
    /// Every path that was asked for.
    pub named: RefCell<BTreeSet<PathBuf>>,
}

impl Files {
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.folder.join(with_home(name));
        self.named.borrow_mut().insert(path.clone());
        path
    }

    /// `name` is one file, or a folder with any depth of them. Each comes with its path within that.
    pub fn queries(&self, name: &str) -> Result<Vec<(PathBuf, PathBuf)>> {
        let (top, mut paths) = (self.path(name), Vec::new());
        if !top.exists() {
            return Err(bad_input!(
                "there is no folder or file {}\nhint: --queries takes a folder of .sql files, such as one that `pgversus capture` wrote",
                std::path::absolute(&top).unwrap_or(top).display()
            ));
        }
        let is_shown = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in walkdir::WalkDir::new(&top)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_shown)
        {
            let entry = entry.map_err(|error| bad_input!("cannot read the queries in {name}: {error}"))?;
            if entry.file_type().is_file() && (entry.depth() == 0 || ends_in(entry.path(), "sql")) {
                paths.push(entry.into_path());
            }
            if paths.len() > MOST_QUERIES {
                return Err(bad_input!(
                    "{name} has more than {MOST_QUERIES} queries\nhint: take one part at a time"
                ));
            }
        }
        if paths.is_empty() {
            return Err(bad_input!("{name} has no .sql file\nhint: save each query as a file of its own"));
        }
        let folder = if top.is_dir() { &top } else { top.parent().unwrap_or(&top) };
        Ok(paths
            .iter()
            .map(|path| (path.clone(), path.strip_prefix(folder).unwrap_or(path).to_owned()))
            .collect())
    }

    pub(super) fn on_disk(&self) -> Vec<PathBuf> {
        let named = self.named.borrow();
        named.iter().filter(|path| is_a_plain_file(path)).flat_map(|path| path.canonicalize()).collect()
    }

    /// Of those that are small files.
    pub(super) fn checksums(&self) -> BTreeMap<PathBuf, String> {
        let checksum = |path: PathBuf| {
            let bytes = text::read_up_to(&path, crate::script::MAX_SCRIPT_BYTES).ok()??;
            Some((path, crate::host::disk::sha256(&bytes[..]).ok()?))
        };
        self.on_disk().into_iter().filter_map(checksum).collect()
    }

    /// A script's text. `-` is standard input.
    pub fn sql(&mut self, name: &str, limit: usize) -> Result<String> {
        let too_large = || {
            bad_input!(
                "{name} is larger than a script may be ({} MiB)\nhint: load data with --setup",
                limit >> 20
            )
        };
        // A pipe can be read only once.
        let text = match self.embedded.get(name).or(self.carried.get(name)) {
            Some(text) if text.len() > limit => return Err(too_large()),
            Some(text) => text.clone(),
            None => {
                let path = if name == "-" { "/dev/stdin".into() } else { self.path(name) };
                let bytes = text::read_up_to(&path, limit)?.ok_or_else(too_large)?;
                text::decode(&bytes).map_err(|line| text::not_utf8(name, line))?.into_owned()
            }
        };
        self.carried.insert(name.to_owned(), text.clone());
        Ok(text)
    }
}

/// Inside a side's quotes or a file, the shell has not expanded a tilde.
pub(super) fn with_home(word: &str) -> PathBuf {
    match (word.strip_prefix("~/"), dirs::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => Path::new(word).to_owned(),
    }
}

/// Not a pipe, nor a name such as /dev/stdin, which means something else to another process.
pub fn is_a_plain_file(path: &Path) -> bool {
    path.is_file() && !["/dev/stdin", "/dev/fd", "/proc"].iter().any(|special| path.starts_with(special))
}

/// The check guards against accidents, and is no sandbox.
pub fn refuse_program() -> anyhow::Error {
    bad_input!("this line would run a program\nhint: pass --allow-shell if you trust the file")
}

fn ends_in(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}
