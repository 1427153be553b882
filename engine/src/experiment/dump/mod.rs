//! A dump from pg_dump or pg_dumpall, or a base backup. It may be huge, so an experiment holds only its place and
//! fingerprint.

mod contents;
mod reader;
mod restore_order;
mod roles;
mod settings;

pub use contents::{DumpContents, Feature};
pub use reader::unreadable;
pub use restore_order::{DumpEntry, RestoreStage};
pub use roles::{Membership, Roles};
pub use settings::DumpedSetting;

use super::{Files, SetupFile};
use crate::bad_input;
use crate::host::disk;
use crate::host::packed::open;
use anyhow::Result;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

const CONTROL_FILE: &str = "global/pg_control";
/// For a database of up to this size, a plain dump is read at once, so that a dry run refuses what a run would.
const QUICKLY_READ: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpFormat {
    Plain,
    Custom,
    Directory,
    Tar,
    /// A base backup, as a folder or as tar files.
    DataDirectory,
    DataArchives,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dump {
    pub path: PathBuf,
    pub format: DumpFormat,
    pub bytes: u64,
    /// The same for a copy on another machine. Like `stamp`, it covers `globals` and `database`.
    pub fingerprint: String,
    /// Changes with any edit.
    pub stamp: String,
    /// In place of the one that it names.
    pub locale: Option<String>,
    /// As a whole, by the likes of gzip.
    pub is_compressed: bool,
    /// The file with the cluster's roles.
    pub globals: Option<PathBuf>,
    /// Which of a cluster's is wanted.
    pub database: Option<String>,
    /// It runs on the copy of a base backup.
    pub before_upgrade: Option<SetupFile>,
}

impl Dump {
    pub fn find(name: &str, files: &Files) -> Result<Self> {
        let path =
            files.path(name).canonicalize().map_err(|error| bad_input!("cannot read {name}: {error}"))?;
        // The other archives of a base backup lie beside this one.
        let is_the_base = |path: &Path| Self::name_of_archive(path) == Some("base");
        let path = if is_the_base(&path) { path.with_file_name("") } else { path };
        let inside = std::fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
        let marks = [path.join("toc.dat"), path.join(CONTROL_FILE), path.clone()];
        let Some(first) =
            marks.into_iter().chain(inside.filter(|it| is_the_base(it))).find(|it| it.is_file())
        else {
            std::fs::read_dir(&path).map_err(|error| bad_input!("cannot read {name}: {error}"))?;
            return Err(bad_input!(
                "{name} is neither a file nor a folder with a toc.dat, a base.tar or a data directory\n\
                 hint: give what pg_dump's -f or pg_basebackup's -D made"
            ));
        };
        refuse_a_running_server(name, &path)?;
        let mut start = Vec::new();
        let is_compressed = open(&first)
            .and_then(|(reader, is_compressed)| {
                reader.take(512).read_to_end(&mut start).map(|_| is_compressed)
            })
            .map_err(|error| unreadable(&first, error))?;
        let format = match &start[..] {
            _ if first.ends_with(CONTROL_FILE) => DumpFormat::DataDirectory,
            _ if is_the_base(&first) => DumpFormat::DataArchives,
            _ if path.is_dir() => DumpFormat::Directory,
            _ if start.starts_with(b"PGDMP") => DumpFormat::Custom,
            _ if start.starts_with(b"toc.dat") => DumpFormat::Tar,
            _ if start.get(257..262) == Some(b"ustar") && start.contains(&0) => DumpFormat::DataArchives,
            [0xff, 0xfe, ..] => {
                return Err(bad_input!(
                    "{name} is UTF-16, as PowerShell's > leaves it\nhint: dump again, with pg_dump's -f"
                ));
            }
            _ if start.contains(&0) => {
                return Err(bad_input!(
                    "{name} is no dump, or is packed by something other than gzip, zstd, lz4 or bzip2\nhint: unpack it first"
                ));
            }
            _ => DumpFormat::Plain,
        };
        Ok(Dump {
            fingerprint: disk::sample_sha256(&first)?,
            stamp: disk::stamp(&path)?,
            bytes: if format == DumpFormat::DataDirectory {
                disk::size_through_links(&path)
            } else {
                disk::size(&path)?
            },
            path,
            format,
            locale: None,
            is_compressed,
            globals: None,
            database: None,
            before_upgrade: None,
        })
    }

    pub fn is_a_backup(&self) -> bool {
        matches!(self.format, DumpFormat::DataDirectory | DumpFormat::DataArchives)
    }

    /// The `base` of `base.tar.gz`.
    pub fn name_of_archive(path: &Path) -> Option<&str> {
        let (name, ending) = path.file_name()?.to_str()?.split_once('.')?;
        ["tar", "tar.gz", "tar.lz4", "tar.zst", "tar.bz2"].contains(&ending).then_some(name)
    }

    pub fn with_file_before_upgrade(self, file: SetupFile) -> Result<Self> {
        let checksum = format!("{} {:?}", file.sha256, file.stamp_of_inputs);
        Dump { before_upgrade: Some(file), ..self }.depend_on(&checksum)
    }

    pub fn with_globals(mut self, globals: Dump) -> Result<Self> {
        self.globals = Some(globals.path.clone());
        let roles = if globals.format == DumpFormat::Plain { self.roles()? } else { Roles::default() };
        if roles.defined.is_empty() {
            return Err(bad_input!(
                "{} makes no role\nhint: --globals takes what `pg_dumpall -g` writes",
                globals.path.display()
            ));
        }
        // Of what is used, which holds no password.
        self.depend_on(&disk::sha256(format!("{roles:?}").as_bytes())?)
    }

    pub fn with_database(self, name: &str) -> Result<Self> {
        Dump { database: Some(name.to_owned()), ..self }.depend_on(name)
    }

    fn depend_on(mut self, text: &str) -> Result<Self> {
        for checksum in [&mut self.fingerprint, &mut self.stamp] {
            *checksum = disk::sha256(format!("{checksum} {text}").as_bytes())?;
        }
        Ok(self)
    }

    /// Those of `globals`.
    fn roles(&self) -> Result<Roles> {
        self.globals.as_deref().map_or(Ok(Roles::default()), |path| {
            let (text, _) = open(path).map_err(|error| unreadable(path, error))?;
            // Nothing in the file is run as it stands, not even a program.
            Ok(reader::DumpReader::read(path, text, Roles::default(), true)?.roles)
        })
    }

    /// `script` is the dump as SQL: itself, unpacked, or an archive's schema.
    pub fn contents(&self, script: &Path, allow_shell: bool) -> Result<DumpContents> {
        let (reader, _) = open(script).map_err(|error| unreadable(&self.path, error))?;
        DumpContents::read(&self.path, reader, self.roles()?, self.database.as_deref(), allow_shell)
    }

    /// None if reading it would take long, or a build.
    pub fn contents_if_quick(&self, allow_shell: bool) -> Result<Option<DumpContents>> {
        let is_quick = self.format == DumpFormat::Plain && self.likely_bytes() <= QUICKLY_READ;
        is_quick.then(|| self.contents(&self.path, allow_shell)).transpose()
    }

    pub fn unpack_into(&self, file: &mut File) -> Result<()> {
        let (mut reader, _) = open(&self.path)?;
        loop {
            crate::host::interrupt::check()?;
            let bytes = reader.fill_buf().map_err(|error| unreadable(&self.path, error))?;
            let length @ 1.. = bytes.len() else { return Ok(()) };
            io::Write::write_all(file, bytes)?;
            reader.consume(length);
        }
    }

    /// A guess at the database's size, with its indexes. Two of the archives are compressed by default.
    pub fn likely_bytes(&self) -> u64 {
        let is_packed =
            self.is_compressed || matches!(self.format, DumpFormat::Custom | DumpFormat::Directory);
        self.bytes * if is_packed { 6 } else { 2 }
    }
}

/// A copy of its files would be torn.
fn refuse_a_running_server(name: &str, folder: &Path) -> Result<()> {
    let note = std::fs::read_to_string(folder.join("postmaster.pid")).unwrap_or_default();
    let its_folder = note.lines().next().and_then(|pid| std::fs::read_link(format!("/proc/{pid}/cwd")).ok());
    match its_folder.is_some_and(|its| its == folder) {
        true => Err(bad_input!(
            "a server is running in {name}\nhint: take a backup of it, with pg_basebackup -D FOLDER"
        )),
        false => Ok(()),
    }
}
