//! A dump from pg_dump or pg_dumpall. It may be huge, so an experiment holds only its place and fingerprint.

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

use super::Files;
use crate::bad_input;
use crate::host::disk;
use anyhow::Result;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// For a database of up to this size, a plain dump is read at once, so that a dry run refuses what a run would.
const QUICKLY_READ: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpFormat {
    Plain,
    Custom,
    Directory,
    Tar,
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
}

impl Dump {
    pub fn find(name: &str, files: &Files) -> Result<Self> {
        let path =
            files.path(name).canonicalize().map_err(|error| bad_input!("cannot read {name}: {error}"))?;
        let first = if path.is_dir() { path.join("toc.dat") } else { path.clone() };
        if !first.is_file() {
            return Err(bad_input!(
                "{name} is neither a file nor a folder with a toc.dat\nhint: give what pg_dump's -f made"
            ));
        }
        let mut start = Vec::new();
        let is_compressed = open(&first)
            .and_then(|(reader, is_compressed)| {
                reader.take(512).read_to_end(&mut start).map(|_| is_compressed)
            })
            .map_err(|error| unreadable(&first, error))?;
        let format = match &start[..] {
            _ if path.is_dir() => DumpFormat::Directory,
            _ if start.starts_with(b"PGDMP") => DumpFormat::Custom,
            _ if start.starts_with(b"toc.dat") => DumpFormat::Tar,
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
            bytes: disk::size(&path)?,
            path,
            format,
            locale: None,
            is_compressed,
            globals: None,
            database: None,
        })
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

/// The file's bytes, unpacked, and whether they had to be.
fn open(path: &Path) -> io::Result<(Box<dyn BufRead>, bool)> {
    const BUFFER_BYTES: usize = 1 << 16;
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
    let unpacked: Box<dyn Read> = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        // pzstd begins with a frame that is to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(file)?)
        }
        [0x04, 0x22, 0x4d, 0x18, ..] => Box::new(Lz4Frames(lz4_flex::frame::FrameDecoder::new(file))),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        _ => return Ok((Box::new(file), false)),
    };
    Ok((Box::new(BufReader::with_capacity(BUFFER_BYTES, unpacked)), true))
}

/// The decoder reports an end after each frame, and files that were joined have several.
struct Lz4Frames(lz4_flex::frame::FrameDecoder<BufReader<File>>);

impl Read for Lz4Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.0.read(buffer)?;
            if length > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(length);
            }
        }
    }
}
