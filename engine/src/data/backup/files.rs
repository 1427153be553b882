//! Copies a base backup's data, and nothing in it that could steer a server. The backup is only read.

use crate::bad_input;
use crate::experiment::{Dump, DumpFormat};
use crate::host::account::Account;
use crate::host::{disk, interrupt, packed};
use anyhow::{Context, Result};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use walkdir::WalkDir;

pub const TABLESPACES: &str = "pg_tblspc";
/// Of the files at the top, only these are data. The others are configuration, keys, signals and `tablespace_map`.
const FILES: [&str; 2] = ["PG_VERSION", "backup_label"];
/// Of these, only the folder itself is wanted.
const EMPTIED: [&str; 3] = ["pg_replslot", "pg_log", "pg_dynshmem"];

/// `path` is within the data directory.
fn is_wanted(path: &Path, is_a_folder: bool) -> bool {
    let (top, is_at_the_top) =
        (path.iter().next().unwrap_or_default().to_string_lossy(), path.iter().count() == 1);
    let is_data = ["base", "global"].contains(&&*top) || top.starts_with("pg_");
    match is_at_the_top {
        true if is_a_folder => is_data,
        true => FILES.contains(&&*top),
        false => is_data && !EMPTIED.contains(&&*top),
    }
}

/// Tablespaces become plain folders in `to`, which is new. `check` gets the backup's series as soon as that is known.
pub fn copy(backup: &Dump, to: &Path, owner: &Account, check: &dyn Fn(&str) -> Result<()>) -> Result<()> {
    let before = disk::outline(&backup.path)?;
    make_folder(to)?;
    if backup.format == DumpFormat::DataDirectory {
        check(fs::read_to_string(backup.path.join(FILES[0]))?.trim())?;
        copy_folder(&backup.path, to)?;
    } else {
        for (archive, place) in archives(&backup.path)? {
            unpack(&archive, to, &place, check)
                .with_context(|| format!("cannot unpack {}", archive.display()))?;
        }
        require_tablespaces(backup, to)?;
    }
    if disk::outline(&backup.path)? != before {
        return Err(bad_input!(
            "{} changed while it was copied\nhint: if a server runs there, take a backup with pg_basebackup",
            backup.path.display()
        ));
    }
    // The top folder is handed over last, so that its new owner cannot redirect our writes.
    WalkDir::new(to).contents_first(true).into_iter().try_for_each(|entry| Ok(owner.give(entry?.path())?))
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let within = |path: &Path| path.strip_prefix(from).unwrap_or(path).to_owned();
    let entries = WalkDir::new(from).follow_links(true).min_depth(1).into_iter();
    for entry in entries.filter_entry(|entry| is_wanted(&within(entry.path()), entry.file_type().is_dir())) {
        interrupt::check()?;
        let entry = match entry {
            Ok(entry) => entry,
            Err(error)
                if error.path().is_some_and(|path| !is_wanted(&within(path), path.extension().is_none())) =>
            {
                continue;
            }
            Err(error) => {
                return Err(bad_input!(
                    "cannot read the backup: {error}\nhint: its links to tablespaces and to the WAL must lead to their copies"
                ));
            }
        };
        let target = to.join(within(entry.path()));
        if entry.file_type().is_dir() {
            make_folder(&target)?;
        } else if entry.file_type().is_file() {
            reflink_copy::reflink_or_copy(entry.path(), &target)
                .with_context(|| format!("cannot copy {}", entry.path().display()))?;
            fs::set_permissions(&target, fs::Permissions::from_mode(0o600))?;
        }
    }
    Ok(())
}

/// Each with where its contents belong. The WAL's comes after the base, which tells the folder's name.
fn archives(backup: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    if backup.is_file() {
        return Ok(vec![(backup.to_owned(), PathBuf::new())]);
    }
    let mut all = Vec::new();
    for path in fs::read_dir(backup)?.flatten().map(|entry| entry.path()) {
        let place = match Dump::name_of_archive(&path) {
            Some("base") => PathBuf::new(),
            Some(wal @ ("pg_wal" | "pg_xlog")) => wal.into(),
            Some(oid) if oid.parse::<u32>().is_ok() => Path::new(TABLESPACES).join(oid),
            _ => continue,
        };
        all.push((path, place));
    }
    all.sort_by(|a, b| a.1.cmp(&b.1));
    Ok(all)
}

fn unpack(archive: &Path, to: &Path, place: &Path, check: &dyn Fn(&str) -> Result<()>) -> Result<()> {
    let damaged =
        |error: io::Error| bad_input!("{error}\nhint: it seems to be cut off or damaged; copy it again");
    make_folder(&to.join(place))?;
    for entry in tar::Archive::new(packed::open(archive)?.0).entries()? {
        interrupt::check()?;
        let mut entry = entry.map_err(damaged)?;
        let (kind, name) = (entry.header().entry_type(), entry.path()?.into_owned());
        let name = PathBuf::from_iter(
            place.components().chain(name.components().filter(|it| *it != Component::CurDir)),
        );
        let stays_inside = name.components().all(|it| matches!(it, Component::Normal(_)));
        // A link stands for a folder whose contents come in an archive of their own.
        let is_a_folder = kind.is_dir() || kind.is_symlink();
        if !stays_inside || !(is_wanted(&name, is_a_folder) || name == Path::new(MAP)) {
            continue;
        }
        let target = to.join(&name);
        make_folder(if is_a_folder { &target } else { target.parent().unwrap_or(to) })?;
        if kind.is_file() && io::copy(&mut entry, &mut File::create(&target)?)? < entry.size() {
            return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
        }
        if kind.is_file() && name.ends_with(FILES[0]) {
            check(fs::read_to_string(&target)?.trim())?;
        }
    }
    Ok(())
}

const MAP: &str = "tablespace_map";

/// Also removes the map, by which a server would link the tablespaces to their real places.
fn require_tablespaces(backup: &Dump, data: &Path) -> Result<()> {
    let map = fs::read(data.join(MAP)).unwrap_or_default();
    data.join(MAP).exists().then(|| fs::remove_file(data.join(MAP))).transpose()?;
    let is_missing = |oid: &&str| {
        oid.parse::<u32>().is_ok()
            && !fs::read_dir(data.join(TABLESPACES).join(oid)).is_ok_and(|mut it| it.next().is_some())
    };
    match String::from_utf8_lossy(&map).lines().filter_map(|line| line.split(' ').next()).find(is_missing) {
        Some(oid) => Err(bad_input!(
            "{} lacks the tablespace {oid}\nhint: give the folder that pg_basebackup filled, with {oid}.tar in it",
            backup.path.display()
        )),
        None if !data.join("global/pg_control").is_file() => Err(bad_input!(
            "{} holds no data directory\nhint: give what pg_basebackup or pg_dump made",
            backup.path.display()
        )),
        None => Ok(()),
    }
}
