//! One run's private folder, and the clearing of those that a killed run left behind.

use super::account::Account;
use super::interrupt::PendingCleanup;
use anyhow::{Context, Result};
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

const PREFIX: &str = "pgversus-";
/// Marks a folder as ours. Its owner holds a lock on it, which the kernel frees on any exit.
const LOCK: &str = "pgversus.lock";
const SOCKETS: &str = "sockets";
/// A link to a folder that we made for the user, to hold an annex.
const MADE: &str = "made";
/// A socket's path may have 107 bytes, and its name takes up to 15.
const LONGEST_SOCKET_FOLDER: usize = 90;

pub struct Scratch {
    folder: PathBuf,
    sockets: PathBuf,
    account: Account,
    names_used: AtomicUsize,
    _lock: File,
    _cleanup: PendingCleanup,
}

impl Scratch {
    pub fn create(root: &Path, account: &Account) -> Result<Self> {
        Self::try_create(root, account)
            .with_context(|| format!("cannot make a scratch folder in {}", root.display()))
    }

    fn try_create(root: &Path, account: &Account) -> io::Result<Self> {
        let cleanup = PendingCleanup::begin();
        // Held until our own lock is, so that no one takes the new folder for a stale one.
        let _root_lock = locked(File::open(root)?)?;
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(root)?.keep();
        let mut scratch = Scratch {
            _lock: locked(File::create(folder.join(LOCK))?)?,
            sockets: folder.join(SOCKETS),
            folder,
            account: account.clone(),
            names_used: AtomicUsize::new(0),
            _cleanup: cleanup,
        };
        scratch.restrict(&scratch.folder)?;

        if !suits_a_socket(&scratch.sockets) {
            scratch.sockets = link_elsewhere(&scratch.sockets, Path::new("/tmp"))?;
        }
        DirBuilder::new().mode(0o700).create(&scratch.sockets)?;
        account.give(&scratch.sockets)?;
        Ok(scratch)
    }

    /// Only we can make files there. The servers' account can pass through.
    fn restrict(&self, folder: &Path) -> io::Result<()> {
        let mode = if matches!(self.account, Account::Ours) { 0o700 } else { 0o711 };
        fs::set_permissions(folder, Permissions::from_mode(mode))
    }

    /// A new folder of ours in the user's `parent`, which goes when the scratch folder does. If the
    /// parent had to be made too, it goes unless something else has come into it.
    pub fn annex(&self, parent: &Path) -> io::Result<PathBuf> {
        if !parent.exists() {
            fs::create_dir(parent)?;
            symlink(parent, self.new_path(MADE))?;
        }
        let annex = link_elsewhere(&self.new_path("annex"), parent)?;
        DirBuilder::new().mode(0o700).create(&annex)?;
        self.restrict(&annex).map(|()| annex)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Open to the servers' account alone.
    pub fn sockets(&self) -> &Path {
        &self.sockets
    }

    /// A path not used before. All of one kind are equally long, so that no side has a longer
    /// command line, and with it another stack layout, than its rival.
    pub fn new_path(&self, kind: &str) -> PathBuf {
        let number = self.names_used.fetch_add(1, Ordering::Relaxed);
        self.folder.join(format!("{kind}-{number:07}"))
    }

    /// Writes a file that only the servers' account and we can read.
    pub fn write(&self, path: &Path, contents: &str) -> Result<()> {
        self.write_private(path, contents)?;
        Ok(self.account.give(path)?)
    }

    /// Writes a file that only we can read.
    pub fn write_private(&self, path: &Path, contents: &str) -> Result<()> {
        let mut options = OpenOptions::new();
        (options.write(true).create_new(true).mode(0o600).open(path))
            .and_then(|mut file| file.write_all(contents.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Whatever remains is cleared by the next start.
        let _ = remove(&self.folder);
    }
}

/// Removes the scratch folders under `root` whose run is gone.
pub fn clear_stale(root: &Path) -> io::Result<()> {
    let _root_lock = locked(File::open(root)?)?;
    for entry in fs::read_dir(root)? {
        let folder = entry?.path();
        if is_named_as_ours(&folder)
            && let Ok(lock) = File::open(folder.join(LOCK))
            && lock.try_lock().is_ok()
        {
            // Another user's leftovers must not stop this run.
            let _ = remove(&folder);
        }
    }
    Ok(())
}

/// Names a folder in `parent`. The link comes before the folder, so that whoever clears up finds it.
fn link_elsewhere(link: &Path, parent: &Path) -> io::Result<PathBuf> {
    let elsewhere = parent.join(format!("{PREFIX}{:016x}", rand::random::<u64>()));
    symlink(&elsewhere, link).map(|()| elsewhere)
}

fn remove(folder: &Path) -> io::Result<()> {
    let mut made = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match fs::read_link(entry.path()) {
            Ok(parent) if entry.file_name().to_string_lossy().starts_with(MADE) => made.push(parent),
            Ok(elsewhere) if is_named_as_ours(&elsewhere) => drop(fs::remove_dir_all(elsewhere)),
            _ => {}
        }
    }
    made.iter().for_each(|parent| drop(fs::remove_dir(parent)));
    // The lock file goes last: if we die halfway, the rest must still be known as ours.
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        }
    }
    fs::remove_dir_all(folder)
}

fn is_named_as_ours(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
}

/// PostgreSQL reads socket folders as a list, in which commas, quotes and spaces have meanings.
fn suits_a_socket(folder: &Path) -> bool {
    let bytes = folder.as_os_str().as_encoded_bytes();
    bytes.len() <= LONGEST_SOCKET_FOLDER
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte))
}

fn locked(file: File) -> io::Result<File> {
    file.lock()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_abandoned_folders_are_cleared() {
        let root = tempfile::tempdir().unwrap();
        let living = Scratch::create(root.path(), &Account::Ours).unwrap();
        let abandoned = root.path().join("pgversus-old");
        let foreign = root.path().join("pgversus-notes");
        fs::create_dir_all(abandoned.join("data")).unwrap();
        File::create(abandoned.join(LOCK)).unwrap();
        fs::create_dir(&foreign).unwrap();

        clear_stale(root.path()).unwrap();

        assert!(living.folder().exists() && foreign.exists() && !abandoned.exists());
    }

    #[test]
    fn a_long_path_gets_its_sockets_elsewhere_and_takes_them_along() {
        let root = tempfile::Builder::new().prefix(&"x".repeat(100)).tempdir().unwrap();
        let scratch = Scratch::create(root.path(), &Account::Ours).unwrap();
        let sockets = scratch.sockets().to_owned();
        assert!(suits_a_socket(&sockets));
        assert_eq!(sockets.metadata().unwrap().permissions().mode() & 0o777, 0o700);

        drop(scratch);

        assert!(!sockets.exists());
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
    }
}
