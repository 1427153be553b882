//! A dump from pg_dump. It may be huge, so it is only recognised and fingerprinted here.

use super::Files;
use crate::bad_input;
use crate::host::disk;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DumpFormat {
    Plain,
    Custom,
    Directory,
    Tar,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dump {
    pub path: PathBuf,
    pub format: DumpFormat,
    pub bytes: u64,
    /// The same for a copy on another machine.
    pub fingerprint: String,
    /// Changes with any edit.
    pub stamp: String,
    /// In place of the one that it names.
    pub locale: Option<String>,
}

impl Dump {
    pub fn find(name: &str, locale: Option<String>, files: &Files) -> Result<Self> {
        let path =
            files.path(name).canonicalize().map_err(|error| bad_input!("cannot read {name}: {error}"))?;
        let first = if path.is_dir() { path.join("toc.dat") } else { path.clone() };
        if !first.is_file() {
            return Err(bad_input!(
                "{name} is neither a file nor a folder with a toc.dat\nhint: give what pg_dump's -f made"
            ));
        }
        let mut start = Vec::new();
        File::open(&first)
            .and_then(|file| file.take(512).read_to_end(&mut start))
            .map_err(|error| bad_input!("cannot read {name}: {error}"))?;
        let format = match &start[..] {
            _ if path.is_dir() => DumpFormat::Directory,
            _ if start.starts_with(b"PGDMP") => DumpFormat::Custom,
            _ if start.starts_with(b"toc.dat") => DumpFormat::Tar,
            [0xff, 0xfe, ..] => {
                return Err(bad_input!(
                    "{name} is UTF-16, as PowerShell's > leaves it\nhint: dump again, with pg_dump's -f"
                ));
            }
            _ if start.contains(&0) || start.starts_with(b"BZh") => {
                return Err(bad_input!("{name} is compressed, or is no dump\nhint: unpack it first"));
            }
            _ => DumpFormat::Plain,
        };
        let (fingerprint, stamp) = (disk::sample_sha256(&first)?, disk::stamp(&path)?);
        Ok(Dump { bytes: disk::size(&path)?, path, format, fingerprint, stamp, locale })
    }

    /// A guess at the database's size, with its indexes. Both archives are compressed by default.
    pub fn likely_bytes(&self) -> u64 {
        self.bytes * if matches!(self.format, DumpFormat::Custom | DumpFormat::Directory) { 6 } else { 2 }
    }
}
