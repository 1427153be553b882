//! Takes a copy of the backup through pg_upgrade.

use super::files::TABLESPACES;
use crate::host::supervisor;
use crate::server::{Build, Cluster, Log};
use crate::store::Upgraded;
use crate::{bad_input, words};
use anyhow::Result;
use nix::sys::signal::Signal;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Instant;
use walkdir::WalkDir;

const MOST_LINES: usize = 15;
const ON_THE_COPY: &str = "To try that on the copy, put the SQL in a file and pass --before-upgrade FILE";

/// By words of pg_upgrade's complaint or of the name of its list.
const CURES: [(&str, &str); 8] = [
    ("loadable_libraries", "give the side that extension with --extension, or drop it with DROP EXTENSION"),
    ("with_oids", "run ALTER TABLE ... SET WITHOUT OIDS on each"),
    ("tables_using", "change each column's type, as with ALTER TABLE t ALTER c TYPE text, or drop it"),
    ("postfix_ops", "drop those operators, and call their functions"),
    ("polymorphics", "drop those objects, and make them again afterwards with anycompatiblearray"),
    ("encoding_conversions", "drop those conversions"),
    ("not_null", "run ALTER TABLE ... ALTER ... SET NOT NULL on each"),
    ("", "remove what it names"),
];

/// `new` is fresh from initdb, and `old` is of no use afterwards.
pub fn run(old: &Cluster, from: &Build, new: &Cluster, to: &Build) -> Result<Upgraded> {
    let (env, work) = (old.env, old.folder().join("pgversus-upgrade"));
    DirBuilder::new().mode(0o700).create(&work)?;
    env.account().give(&work)?;
    link_tablespaces(old, &work)?;

    let mut upgrade = to.command("pg_upgrade");
    upgrade
        .args(["--link", "-U", crate::experiment::SUPERUSER, "-b"])
        .arg(from.bin())
        .arg("-B")
        .arg(to.bin());
    upgrade.arg("-d").arg(old.folder()).arg("-D").arg(new.folder());
    // Its own folder may have too long a path for a socket.
    let sockets = env.scratch.sockets();
    upgrade.args(
        to.version
            .pg_upgrade_takes_a_socket_folder()
            .then(|| [Path::new("-s"), sockets])
            .into_iter()
            .flatten(),
    );
    let mut command = supervisor::adopting(&upgrade);
    let log = Log::of_all(
        command.current_dir(if to.version.pg_upgrade_takes_a_socket_folder() { &work } else { sockets }),
        env,
    )?;
    let began = Instant::now();
    // Up to 14, a server that it starts asks for a socket to keep its statistics.
    let has_succeeded = env
        .overlooking_connections(|| anyhow::Ok(env.launcher.spawn(command, Signal::SIGTERM)?.succeeds()?))?;
    let seconds = began.elapsed().as_secs_f64();
    crate::host::interrupt::check()?;
    let places = [work.as_path(), sockets, &new.folder().join("pg_upgrade_output.d")];
    if !has_succeeded {
        return Err(refusal(&Vec::from_iter(log.lines()?), &places, [from, to]));
    }

    for link in tablespaces(new)? {
        // It holds the old version's folder too.
        let folder = fs::read_link(&link)?;
        fs::remove_file(&link)?;
        fs::rename(folder, &link)?;
        let own = format!("PG_{}_", to.version.series_name());
        for entry in
            fs::read_dir(&link)?.flatten().filter(|it| !it.file_name().to_string_lossy().starts_with(&own))
        {
            fs::remove_dir_all(entry.path())?;
        }
    }
    let scripts = [
        (
            "update_extensions.sql",
            "Some extensions have newer versions, which ALTER EXTENSION ... UPDATE would take.",
        ),
        ("reindex_hash.sql", "Hash indexes must be rebuilt, and were."),
    ];
    let remarks = scripts.iter().filter(|(name, _)| places.iter().any(|place| place.join(name).exists()));
    let remarks = remarks.map(|(_, remark)| (*remark).to_owned()).collect();
    Ok(Upgraded { from: from.version.series_name(), seconds, analyze_seconds: None, remarks })
}

pub fn tablespaces(cluster: &Cluster) -> Result<Vec<PathBuf>> {
    fs::read_dir(cluster.folder().join(TABLESPACES))?.map(|entry| Ok(entry?.path())).collect()
}

/// Recovery and pg_upgrade want each tablespace to be a link. Otherwise they are folders, which a copy takes along.
pub fn link_tablespaces(cluster: &Cluster, into: &Path) -> Result<()> {
    for folder in tablespaces(cluster)? {
        let place = into.join(folder.file_name().unwrap_or_default());
        fs::rename(&folder, &place)?;
        symlink(place, folder)?;
    }
    Ok(())
}

/// `places` may hold the lists that it wrote.
fn refusal(output: &[String], places: &[&Path], [from, to]: [&Build; 2]) -> anyhow::Error {
    let is_routine = |line: &&String| {
        let line = line.trim();
        line.is_empty()
            || line.ends_with(" ok")
            || line.starts_with("---")
            || line.starts_with("Performing")
            || line == "Failure, exiting"
    };
    let said = Vec::from_iter(output.iter().filter(|line| !is_routine(line)).map(|line| line.trim()));
    let files = places.iter().flat_map(WalkDir::new).flatten().map(|entry| entry.into_path());
    let is_named = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        (name.ends_with(".txt") || name.ends_with(".log")) && said.iter().any(|line| line.contains(&*name))
    };
    let (mut details, mut cures) = (String::new(), Vec::new());
    for path in files.filter(is_named) {
        let (text, name) = (fs::read(&path).unwrap_or_default(), path.to_string_lossy());
        let text = String::from_utf8_lossy(&text);
        let lines = text.lines().filter(|line| {
            name.ends_with(".txt") || ["ERROR", "FATAL", "Command was"].iter().any(|it| line.contains(it))
        });
        details.extend(lines.take(MOST_LINES).map(|line| format!("\n    {line}")));
        cures.extend(CURES.iter().find(|(words, _)| name.contains(words)).map(|(_, cure)| *cure));
    }
    cures.dedup();
    cures.extend(cures.is_empty().then_some(CURES[CURES.len() - 1].1));
    // The files that it names are about to be deleted.
    let said = said.iter().filter(|line| !line.starts_with('/') && !line.ends_with(".txt"));
    let said = String::from_iter(
        said.map(|line| format!("\n  {}", Vec::from_iter(line.split_whitespace()).join(" "))),
    );
    bad_input!(
        "pg_upgrade from {} to {} refuses this cluster, and would on the day:{}{details}\nhint: {}. {ON_THE_COPY}",
        from.version.series_name(),
        to.version.series_name(),
        said.replace("is in the file:", "follows:"),
        words::list(&cures, "and")
    )
}
