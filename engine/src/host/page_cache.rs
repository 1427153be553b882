//! Evicting files from the page cache, which needs no privileges, and checking that it worked.

use anyhow::{Context, Result};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

const PROBES: u64 = 16;

/// Nothing may be writing under `folder`. Links are followed.
pub fn evict(folder: &Path) -> Result<()> {
    for (path, _) in files_in(folder)? {
        let file = File::open(&path)?;
        // Only clean pages can be dropped.
        file.sync_data().with_context(|| format!("cannot flush {}", path.display()))?;
        forget(&file)?;
    }
    Ok(())
}

/// The share of a few reads, spread evenly over the files' bytes, that the kernel passes on to a device.
///
/// Asking which pages are cached would not do: ZFS keeps a cache of its own.
pub fn share_on_device(folder: &Path) -> Result<f64> {
    let files = files_in(folder)?;
    let total: u64 = files.iter().map(|(_, length)| length).sum();
    let mut places = (0..PROBES).map(|probe| total / PROBES * probe + total / PROBES / 2).peekable();
    let (mut start, mut reached) = (0, 0);
    for (path, length) in files {
        while let Some(place) = places.next_if(|place| *place < start + length) {
            let (file, before) = (File::open(&path)?, bytes_from_devices());
            posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_RANDOM)?;
            file.read_exact_at(&mut [0], place - start)?;
            if bytes_from_devices() > before {
                reached += 1;
                forget(&file)?;
            }
        }
        start += length;
    }
    Ok(f64::from(reached) / PROBES as f64)
}

fn forget(file: &File) -> Result<()> {
    Ok(posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?)
}

/// By this thread. None where the kernel does not count them, and then nothing proves a read cold.
fn bytes_from_devices() -> Option<u64> {
    let counters: procfs::process::Io = procfs::FromRead::from_file("/proc/thread-self/io").ok()?;
    Some(counters.read_bytes)
}

fn files_in(folder: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push((entry.path().to_owned(), entry.metadata()?.len()));
        }
    }
    Ok(files)
}
