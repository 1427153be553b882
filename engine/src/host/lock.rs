//! One run at a time on a machine, whoever's it is. The kernel frees the lock on any exit.

use crate::{bad_input, progress};
use anyhow::Result;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Not the user's own temporary folder, since other users must find it.
const USUAL_PLACE: &str = "/tmp/pgversus.lock";

pub struct MachineLock {
    _lock: Option<File>,
}

impl MachineLock {
    pub fn take(may_wait: bool) -> Result<Self> {
        let path = std::env::var_os("PGVERSUS_LOCK")
            .filter(|it| !it.is_empty())
            .map_or(USUAL_PLACE.into(), PathBuf::from);
        let file = match open(&path) {
            Ok(file) => file,
            Err(error) => {
                progress::note(&format!(
                    "warning: cannot wait for other runs on this machine: {}: {error}",
                    path.display()
                ));
                return Ok(MachineLock { _lock: None });
            }
        };
        if file.try_lock().is_err() {
            let other = format!(
                "another pgversus{} is measuring on this machine, and each would spoil the other",
                holder(&file)
            );
            if !may_wait {
                return Err(bad_input!("{other}\nhint: without --no-wait, this one waits its turn"));
            }
            progress::note(&format!("Waiting: {other}"));
            file.lock()?;
        }
        Ok(MachineLock { _lock: Some(file) })
    }
}

/// Nothing is ever written to it, so whatever someone else put there comes to no harm.
fn open(path: &Path) -> io::Result<File> {
    if let Ok(new) = File::create_new(path) {
        new.set_permissions(Permissions::from_mode(0o644))?;
    }
    File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

/// " (process 123)", if the kernel tells.
fn holder(file: &File) -> String {
    let (locks, inode) =
        (fs::read_to_string("/proc/locks").unwrap_or_default(), file.metadata().map_or(0, |it| it.ino()));
    let process = locks.lines().find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        [_, "FLOCK", _, _, process, place, ..] if place.ends_with(&format!(":{inode}")) => Some(process),
        _ => None,
    });
    process.map(|process| format!(" (process {process})")).unwrap_or_default()
}
