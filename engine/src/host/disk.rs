//! Sizes, free space and checksums of files.

use crate::{bad_input, words};
use anyhow::{Context, Result};
use nix::sys::statfs::{BTRFS_SUPER_MAGIC, FsType, statfs};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

pub fn size(folder: &Path) -> Result<u64> {
    sum_over(folder, fs::Metadata::len)
}

/// Of a running server, whose files come and go.
pub fn size_in_use(folder: &Path) -> u64 {
    WalkDir::new(folder).into_iter().filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).sum()
}

pub fn size_through_links(folder: &Path) -> u64 {
    WalkDir::new(folder)
        .follow_links(true)
        .into_iter()
        .filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len()))
        .sum()
}

/// A file with several names counts once.
pub fn taken(folders: &[PathBuf]) -> u64 {
    let files =
        folders.iter().flat_map(WalkDir::new).filter_map(|entry| entry.ok()?.path().symlink_metadata().ok());
    let distinct = files.filter(|file| file.is_file()).map(|file| ((file.dev(), file.ino()), file.len()));
    std::collections::BTreeMap::from_iter(distinct).values().sum()
}

/// What the file system says that it has set aside. ZFS counts that after compression, and btrfs before.
pub fn allocated(folder: &Path) -> Result<u64> {
    sum_over(folder, |found| found.blocks() * 512)
}

fn sum_over(folder: &Path, bytes: fn(&fs::Metadata) -> u64) -> Result<u64> {
    WalkDir::new(folder).into_iter().map(|entry| Ok(bytes(&entry?.path().symlink_metadata()?))).sum()
}

pub fn free(folder: &Path) -> Result<u64> {
    let found = nix::sys::statvfs::statvfs(folder)
        .with_context(|| format!("cannot read the free space in {}", folder.display()))?;
    Ok(found.blocks_available().saturating_mul(found.fragment_size()))
}

pub fn may_compress(folder: &Path) -> Result<bool> {
    const ZFS: FsType = FsType(0x2fc1_2fc1);
    Ok([BTRFS_SUPER_MAGIC, ZFS].contains(&statfs(folder)?.filesystem_type()))
}

/// The free space once all is written, if only that can tell what files take there.
pub fn free_if_sizes_mislead(folder: &Path) -> Result<Option<u64>> {
    let is_btrfs = statfs(folder)?.filesystem_type() == BTRFS_SUPER_MAGIC;
    is_btrfs.then(|| flush(folder).and_then(|()| free(folder))).transpose()
}

pub fn require_free(folder: &Path, needed: u64, purpose: &str) -> Result<()> {
    let free = free(folder)?;
    if free < needed {
        return Err(bad_input!(
            "not enough disk space: {purpose} would take about {}, and {} has {} free\n\
             hint: use less data, or a larger disk: see PGVERSUS_HOME and --data-dir",
            words::bytes(needed),
            folder.display(),
            words::bytes(free)
        ));
    }
    Ok(())
}

/// Where the symbolic links under `folder` lead.
pub fn links(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut targets = Vec::new();
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        targets.extend(entry.path_is_symlink().then(|| fs::read_link(entry.path())).transpose()?);
    }
    Ok(targets)
}

/// Waits for the kernel's pending writes, which would otherwise land in someone's measurement.
pub fn flush(folder: &Path) -> Result<()> {
    nix::unistd::syncfs(File::open(folder)?)
        .with_context(|| format!("cannot flush the disk under {}", folder.display()))
}

/// Changes with any edit of a file, or of one under a folder. Large files are not read: their sizes and times stand for them.
pub fn stamp(path: &Path) -> Result<String> {
    const LARGEST_READ: u64 = 64 << 20;
    let (is_small, mut facts) = (size(path)? <= LARGEST_READ, String::new());
    for entry in WalkDir::new(path).sort_by_file_name() {
        let entry = entry?;
        // A link may lead nowhere.
        let found = entry.path().metadata().or_else(|_| entry.path().symlink_metadata())?;
        let name = entry.path().strip_prefix(path)?.display();
        facts += &match found.is_file() {
            false => String::new(),
            true if is_small && found.len() <= LARGEST_READ => {
                format!("{name} {}\n", sha256(File::open(entry.path())?)?)
            }
            true => format!("{name} {} {:?}\n", found.len(), found.modified()?),
        };
    }
    Ok(sha256(facts.as_bytes())?)
}

/// Of the names, sizes and times of the files under a folder.
pub fn outline(folder: &Path) -> Result<String> {
    let facts = WalkDir::new(folder).sort_by_file_name().into_iter().flatten().filter_map(|entry| {
        let found = entry.path().metadata().ok().filter(fs::Metadata::is_file)?;
        Some(format!("{} {} {:?}\n", entry.path().display(), found.len(), found.modified().ok()?))
    });
    Ok(sha256(String::from_iter(facts).as_bytes())?)
}

/// Of a file's length and of 64 pieces spread over it, for one that is too large to read whole.
pub fn sample_sha256(path: &Path) -> Result<String> {
    const PIECES: u64 = 64;
    const PIECE_BYTES: u64 = 1 << 16;
    let mut file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut sample = length.to_le_bytes().to_vec();
    for piece in 0..PIECES {
        file.seek(SeekFrom::Start(length / PIECES * piece))?;
        (&file).take(PIECE_BYTES).read_to_end(&mut sample)?;
    }
    Ok(sha256(&sample[..])?)
}

pub fn sha256(mut contents: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    while let read @ 1.. = contents.read(&mut buffer)? {
        hasher.update(&buffer[..read]);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
