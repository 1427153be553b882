//! Commits in git repositories. The user's own are only ever read.

use super::compile::require_tools;
use crate::host::disk;
use crate::{bad_input, progress};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The repository on this machine that holds the commit, and the commit's id.
pub fn find(repository: &str, reference: &str, clones: &Path) -> Result<(PathBuf, String)> {
    require_tools(&["git"])?;
    let unknown = |reason| bad_input!("cannot find {reference} in {repository}: {reason}");
    if Path::new(repository).is_absolute() {
        let folder = Path::new(repository);
        let commit = commit(folder, reference).map_err(unknown)?;
        let is_changed =
            || git(folder, &["status", "--porcelain", "-uno"]).is_ok_and(|changes| !changes.is_empty());
        if self::commit(folder, "HEAD").as_ref() == Ok(&commit) && is_changed() {
            progress::note(&format!(
                "{repository} has uncommitted changes, which are not part of {reference}"
            ));
        }
        return Ok((folder.to_owned(), commit));
    }

    let clone = clones.join(&disk::sha256(repository.as_bytes())?[..12]);
    fs::create_dir_all(&clone)?;
    git(&clone, &["init", "--bare", "--quiet"]).map_err(anyhow::Error::msg)?;
    // A commit's id means the same tomorrow, and a branch does not.
    if let Some(known) = commit(&clone, reference).ok().filter(|commit| commit == reference) {
        return Ok((clone, known));
    }
    progress::note(&format!("Fetching {reference} from {repository}"));
    let alone = git(&clone, &["fetch", "--quiet", "--depth=1", "--", repository, reference]);
    let found = alone.and_then(|_| commit(&clone, "FETCH_HEAD")).or_else(|_| {
        // Something like master~3, or a shortened id, takes the history.
        let everything = [
            "--depth=2147483647",
            "--",
            repository,
            "+refs/heads/*:refs/heads/*",
            "+refs/tags/*:refs/tags/*",
        ];
        git(&clone, &[&["fetch", "--quiet", "--prune"][..], &everything].concat())?;
        commit(&clone, reference)
    });
    Ok((clone, found.map_err(unknown)?))
}

/// Unpacks the commit in `work`, and returns the source's top folder.
pub fn export(repository: &Path, commit: &str, work: &Path) -> Result<PathBuf> {
    let (archive, tree) = (work.join("source.tar"), work.join("source"));
    git(repository, &["archive", "--format=tar", "-o", &archive.to_string_lossy(), commit])
        .map_err(anyhow::Error::msg)?;
    tar::Archive::new(File::open(&archive)?).unpack(&tree).context("cannot unpack the commit")?;
    Ok(tree)
}

fn commit(repository: &Path, reference: &str) -> Result<String, String> {
    git(repository, &["rev-parse", "--verify", &format!("{reference}^{{commit}}")]).map_err(|reason| {
        reason.replace("Needed a single revision", "there is no such branch, tag or commit")
    })
}

/// Its output, or its complaint.
fn git(repository: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new("git");
    // In a hook, these would aim it at another repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(name);
    }
    // Without the option, even `status` would rewrite the user's index.
    command.arg("--no-optional-locks").arg("-C").arg(repository).args(arguments).env("LC_ALL", "C");
    crate::builds::installation::output_of(command.stdin(Stdio::null()))
        .map_err(|reason| reason.replace("fatal: ", ""))
}
