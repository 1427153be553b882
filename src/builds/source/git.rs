//! Commits in git repositories. The user's own are only ever read.

use super::compile::require_tools;
use crate::host::{child, disk};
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
        // An id is taken to mean just that commit.
        if commit != reference && self::commit(folder, "HEAD").as_ref() == Ok(&commit) && is_changed() {
            progress::note(&format!(
                "{repository} has uncommitted changes, which are not part of {reference}; leave out #{reference} to build them"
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
        fetch_everything(&clone, repository)?;
        commit(&clone, reference)
    });
    Ok((clone, found.map_err(unknown)?))
}

fn fetch_everything(clone: &Path, repository: &str) -> Result<String, String> {
    let all = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
    git(clone, &[&["fetch", "--quiet", "--prune", "--depth=2147483647", "--", repository][..], &all].concat())
}

/// Its commit, and a diff of all that is not committed. New files count where source lives, unless git ignores them.
pub fn work_tree(folder: &Path) -> Result<(String, Vec<u8>)> {
    require_tools(&["git"])?;
    let unreadable = |reason| bad_input!("cannot read the work tree {}: {reason}", folder.display());
    let head = commit(folder, "HEAD").map_err(unreadable)?;
    let options = [
        "-p",
        "--binary",
        "--no-ext-diff",
        "--no-textconv",
        "--no-color",
        "--src-prefix=a/",
        "--dst-prefix=b/",
    ];
    let changed = command(folder).arg("diff-index").args(options).args([&head, "--"]).output()?;
    if !changed.status.success() {
        return Err(unreadable(String::from_utf8_lossy(&changed.stderr).into_owned()));
    }
    let mut diff = changed.stdout;
    let new =
        git(folder, &["ls-files", "-z", "--others", "--exclude-standard", "--", "src", "contrib", "config"]);
    // What a patch or a merge leaves beside the source is no part of it.
    let is_source = |name: &&str| ![".orig", ".rej", ".swp", "~", "/"].iter().any(|end| name.ends_with(end));
    for name in new.map_err(unreadable)?.split_terminator('\0').filter(is_source) {
        diff.extend(
            command(folder)
                .args(["diff", "--no-index"])
                .args(options)
                .args(["--", "/dev/null", name])
                .output()?
                .stdout,
        );
    }
    Ok((head, diff))
}

/// The newest commit that `reference` shares with `branch`, or else with any of the project's own branches.
pub fn merge_base(repository: &str, reference: &str, branch: Option<&str>, clones: &Path) -> Result<String> {
    let (folder, own) = match Path::new(repository) {
        folder if folder.is_absolute() => (folder.to_owned(), reference.to_owned()),
        // In our copy, the name may mean nothing, or something else.
        _ => find(repository, reference, clones)?,
    };
    if folder != Path::new(repository) {
        fetch_everything(&folder, repository).map_err(anyhow::Error::msg)?;
    }
    let under = |place: &str| {
        let patterns = ["master", "main", "REL*_STABLE"].map(|name| format!("refs/{place}/{name}"));
        let list = ["for-each-ref", "--format=%(objectname)", &patterns[0], &patterns[1], &patterns[2]];
        git(&folder, &list).ok().filter(|found| !found.is_empty())
    };
    let find = |name: &str| {
        commit(&folder, name).map_err(|reason| bad_input!("cannot find {name} in {repository}: {reason}"))
    };
    // A local master may hold the very commits that are to be tested.
    let others = branch.map(find).transpose()?.or_else(|| under("remotes/*")).or_else(|| under("heads"));
    let (own, others) = (find(&own)?, others.unwrap_or_default());
    git(&folder, &Vec::from_iter(["merge-base", &own].into_iter().chain(others.lines()))).map_err(|_| {
        bad_input!(
            "cannot tell where {reference} of {repository} branched off\n\
             hint: name the branch, as in --merge-base=origin/master; a shallow clone may lack the commit"
        )
    })
}

pub struct Commit {
    pub id: String,
    pub subject: String,
}

/// From `old` to `new` along first parents, with both.
pub fn history(repository: &str, old: &str, new: &str, clones: &Path) -> Result<Vec<Commit>> {
    let ((folder, first), (_, last)) = (find(repository, old, clones)?, find(repository, new, clones)?);
    if folder != Path::new(repository) {
        fetch_everything(&folder, repository).map_err(anyhow::Error::msg)?;
    }
    match git(&folder, &["merge-base", &first, &last]) {
        Ok(base) if base == first => {}
        Ok(base) if base == last => {
            return Err(bad_input!("{new} comes before {old}\nhint: give the older one first"));
        }
        Ok(base) => {
            return Err(bad_input!(
                "{old} is not an ancestor of {new}\nhint: start from {base}, where their branches part"
            ));
        }
        Err(_) => return Err(bad_input!("{old} and {new} have no history in common")),
    }
    let list = |range: &[&str]| {
        git(&folder, &[&["log", "--no-show-signature", "--format=%H %s"], range, &["--"]].concat())
            .map_err(anyhow::Error::msg)
    };
    let later = list(&["--reverse", "--first-parent", "--ancestry-path", &format!("{first}..{last}")])?;
    let commit = |line: &str| {
        let (id, subject) = line.split_once(' ').unwrap_or((line, ""));
        Commit { id: id.to_owned(), subject: subject.to_owned() }
    };
    let commits = Vec::from_iter(list(&["-1", &first])?.lines().chain(later.lines()).map(commit));
    match commits.last().is_some_and(|commit| commit.id == last) {
        true => Ok(commits),
        false => Err(bad_input!(
            "{old} reaches {new} only through a merge\nhint: start from a commit that `git log --first-parent {new}` shows"
        )),
    }
}

/// The files that differ between two commits, each with whether it is gone.
pub fn changes(repository: &Path, from: &str, to: &str) -> Result<Vec<(bool, String)>> {
    let listed =
        git(repository, &["diff-tree", "-r", "--name-status", from, to]).map_err(anyhow::Error::msg)?;
    Ok(listed
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .map(|(status, path)| (status == "D", path.to_owned()))
        .collect())
}

/// Brings `tree` to the commit, and touches only the files that differ. It is a repository of its own,
/// which borrows the other's objects.
pub fn check_out(repository: &Path, commit: &str, tree: &Path, afresh: bool) -> Result<()> {
    if afresh && tree.exists() {
        fs::remove_dir_all(tree)?;
    }
    if !tree.exists() {
        let clone =
            ["clone", "--quiet", "--shared", "--no-checkout", "--template=", ".", &tree.to_string_lossy()];
        let top = git(repository, &["rev-parse", "--absolute-git-dir"]).map_err(anyhow::Error::msg)?;
        git(Path::new(&top), &clone).map_err(anyhow::Error::msg)?;
    }
    git(tree, &["-c", "core.hooksPath=/dev/null", "checkout", "--quiet", "--force", "--detach", commit])
        .map(drop)
        .map_err(anyhow::Error::msg)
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

pub fn command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    // In a hook, these would aim it at another repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(name);
    }
    // Without the option, even `status` would rewrite the user's index.
    command.arg("--no-optional-locks").arg("-C").arg(folder).env("LC_ALL", "C").stdin(Stdio::null());
    command
}

/// Its output, or its complaint.
fn git(repository: &Path, arguments: &[&str]) -> Result<String, String> {
    child::output_of(command(repository).args(arguments)).map_err(|reason| reason.replace("fatal: ", ""))
}
