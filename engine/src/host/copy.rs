//! Copies of a folder, made as cheaply as the file system allows.

use super::account::Account;
use super::{interrupt, machine};
use anyhow::{Context, Result};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;
use walkdir::WalkDir;

/// With reflinks where the file system has them. Elsewhere, the files of a `used` copy are taken over and mended, since
/// most of their blocks are as they were. As far as memory allows, the copy ends up in the page cache in any case. A link
/// in it leads to `link_target`.
pub fn tree(
    from: &Path,
    to: &Path,
    used: Option<&Path>,
    link_target: Option<&Path>,
    owner: &Account,
) -> Result<()> {
    let mut copier = Copier { owner, room_in_cache: machine::available_memory()? / 2, has_reflinks: true };
    for entry in WalkDir::new(from) {
        interrupt::check()?;
        let entry = entry?;
        let name = entry.path().strip_prefix(from)?;
        let target = to.join(name);
        if entry.file_type().is_dir() {
            DirBuilder::new().mode(0o700).create(&target)
        } else if let Some(place) = link_target.filter(|_| entry.path_is_symlink()) {
            std::os::unix::fs::symlink(place, &target)
        } else {
            copier.copy(entry.path(), &target, used.map(|used| used.join(name)).as_deref())
        }
        .with_context(|| format!("cannot copy to {}", target.display()))?;
        // The top folder is handed over last, so that its new owner cannot redirect our writes.
        if entry.depth() > 0 {
            owner.give(&target)?;
        }
    }
    Ok(owner.give(to)?)
}

struct Copier<'a> {
    owner: &'a Account,
    room_in_cache: u64,
    has_reflinks: bool,
}

impl Copier<'_> {
    fn copy(&mut self, from: &Path, to: &Path, used: Option<&Path>) -> io::Result<()> {
        self.has_reflinks = self.has_reflinks && reflink_copy::reflink(from, to).is_ok();
        if self.has_reflinks {
            // A reflink shares the disk's blocks but not their cache, so its side would start cold.
            self.room_in_cache -= io::copy(&mut File::open(to)?.take(self.room_in_cache), &mut io::sink())?;
            return Ok(());
        }
        // The server could have put anything there, such as a link to a file that only we may write.
        let is_plain = |path: &Path| {
            path.symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() == 1 && self.owner.owns(&it))
        };
        match used.filter(|used| is_plain(used) && fs::rename(used, to).is_ok()) {
            Some(_) if is_plain(to) => mend(to, from),
            Some(_) => Err(io::Error::other("it was replaced meanwhile")),
            None => fs::copy(from, to).map(drop),
        }
    }
}

/// Writes only the blocks that differ.
fn mend(copy: &Path, original: &Path) -> io::Result<()> {
    const BLOCK: u64 = 1 << 17;
    let (copy, original) = (File::options().read(true).write(true).open(copy)?, File::open(original)?);
    let (wanted, found) = (original.metadata()?, copy.metadata()?);
    if found.len() != wanted.len() {
        copy.set_len(wanted.len())?;
    }
    if found.permissions() != wanted.permissions() {
        copy.set_permissions(wanted.permissions())?;
    }
    let [mut right, mut actual] = [(); 2].map(|()| vec![0; BLOCK.min(wanted.len()) as usize]);
    for start in (0..wanted.len()).step_by(BLOCK as usize) {
        let length = BLOCK.min(wanted.len() - start) as usize;
        original.read_exact_at(&mut right[..length], start)?;
        copy.read_exact_at(&mut actual[..length], start)?;
        // A hole reads as zeros too, but would have to be allocated in a measurement.
        if right[..length] != actual[..length] || start + length as u64 > found.len() {
            copy.write_all_at(&right[..length], start)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_from_a_used_one_is_the_original_again() {
        let folder = tempfile::tempdir().unwrap();
        let [original, used, new, other] =
            ["original", "used", "new", "other"].map(|it| folder.path().join(it));
        let contents = Vec::from_iter((0..300_000u32).map(|number| (number % 251) as u8));
        let names = ["changed", "longer", "shorter", "gone", "linked", "same"];
        fs::create_dir(&original).unwrap();
        names.iter().for_each(|name| fs::write(original.join(name), &contents).unwrap());
        tree(&original, &used, None, None, &Account::Ours).unwrap();

        let open = |name: &str| File::options().write(true).open(used.join(name)).unwrap();
        open("changed").write_all_at(b"\xff", 299_999).unwrap();
        open("longer").set_len(400_000).unwrap();
        open("shorter").set_len(10).unwrap();
        ["gone", "linked"].iter().for_each(|name| fs::remove_file(used.join(name)).unwrap());
        [&other, &used.join("added")].iter().for_each(|path| fs::write(path, "kept").unwrap());
        std::os::unix::fs::symlink(&other, used.join("linked")).unwrap();
        tree(&original, &new, Some(&used), None, &Account::Ours).unwrap();

        assert!(names.iter().all(|name| fs::read(new.join(name)).unwrap() == contents));
        assert_eq!(
            (fs::read_dir(&new).unwrap().count(), fs::read(&other).unwrap()),
            (names.len(), b"kept".into())
        );
    }
}
