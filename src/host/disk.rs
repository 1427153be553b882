//! Sizes, free space, copies and checksums of files.

use super::account::Account;
use super::{interrupt, machine};
use crate::{bad_input, words};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

pub fn size(folder: &Path) -> Result<u64> {
    let mut total = 0;
    for entry in WalkDir::new(folder) {
        total += entry?.metadata()?.len();
    }
    Ok(total)
}

pub fn require_free(folder: &Path, needed: u64, purpose: &str) -> Result<()> {
    let found = nix::sys::statvfs::statvfs(folder)
        .with_context(|| format!("cannot read the free space in {}", folder.display()))?;
    let free = found.blocks_available().saturating_mul(found.fragment_size());
    if free < needed {
        return Err(bad_input!(
            "not enough disk space: {purpose} would take about {}, and {} has {} free\n\
             hint: use less data, or set PGVERSUS_HOME to a folder on a larger disk",
            words::bytes(needed),
            folder.display(),
            words::bytes(free)
        ));
    }
    Ok(())
}

/// Copies files and folders, with reflinks where the file system has them. As far as memory
/// allows, the copy ends up in the page cache either way.
pub fn copy_tree(from: &Path, to: &Path, owner: &Account) -> Result<()> {
    let mut room_in_cache = machine::available_memory()? / 2;
    for entry in WalkDir::new(from) {
        interrupt::check()?;
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            DirBuilder::new().mode(0o700).create(&target)
        } else {
            copy_file(entry.path(), &target, &mut room_in_cache)
        }
        .with_context(|| format!("cannot copy to {}", target.display()))?;
        // The top folder is handed over last, so that its new owner cannot redirect our writes.
        if entry.depth() > 0 {
            owner.give(&target)?;
        }
    }
    Ok(owner.give(to)?)
}

fn copy_file(from: &Path, to: &Path, room_in_cache: &mut u64) -> io::Result<()> {
    // A reflink shares the disk's blocks but not their cache, so its side would start cold.
    if reflink_copy::reflink_or_copy(from, to)?.is_none() {
        *room_in_cache -= io::copy(&mut File::open(to)?.take(*room_in_cache), &mut io::sink())?;
    }
    Ok(())
}

/// Where the first symbolic link under `folder` leads.
pub fn first_link(folder: &Path) -> Result<Option<PathBuf>> {
    for entry in WalkDir::new(folder) {
        let entry = entry?;
        if entry.path_is_symlink() {
            return Ok(Some(fs::read_link(entry.path())?));
        }
    }
    Ok(None)
}

/// Waits for the kernel's pending writes, which would otherwise land in someone's measurement.
pub fn flush(folder: &Path) -> Result<()> {
    nix::unistd::syncfs(File::open(folder)?)
        .with_context(|| format!("cannot flush the disk under {}", folder.display()))
}

pub fn sha256(mut contents: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    while let read @ 1.. = contents.read(&mut buffer)? {
        hasher.update(&buffer[..read]);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
