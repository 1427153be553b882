//! Applies a diff or a mailed series to an unpacked source, with git's tools and no repository.

use super::compile::require_tools;
use super::git;
use crate::bad_input;
use crate::experiment::Patch;
use crate::host::child::output_of;
use anyhow::Result;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const CONTEXT_DIFF: &str = "***************";

/// `work` holds `tree`.
pub fn apply(patch: &Patch, tree: &Path, work: &Path) -> Result<()> {
    require_tools(&["git"])?;
    let folder = tempfile::tempdir_in(work)?;
    let whole = folder.path().join("whole");
    fs::write(&whole, &patch.bytes)?;
    let git = || {
        let mut command = git::command(tree);
        // Inside someone's repository, git would take the paths to be that one's, and skip them all.
        command.env("GIT_CEILING_DIRECTORIES", work);
        command
    };
    let refuse = |reason: String| {
        let reason = String::from_iter(reason.lines().take(6).map(|line| format!("\n  {line}")));
        bad_input!(
            "{} does not apply:{reason}\nhint: it must be a unified diff, against the commit that the side names",
            patch.path.display()
        )
    };

    let mut diffs: Vec<PathBuf> = Vec::new();
    if is_mail(&patch.bytes) {
        if has_a_packed_attachment(&patch.bytes) {
            return Err(refuse(
                "it has a compressed attachment, which must be saved and unpacked first".to_owned(),
            ));
        }
        let into = format!("-o{}", folder.path().display());
        let count: usize =
            output_of(git().args(["mailsplit", "-b", &into]).arg(&whole)).map_err(refuse)?.parse()?;
        for mail in (1..=count).map(|number| folder.path().join(format!("{number:04}"))) {
            let [message, diff] = ["message", "diff"].map(|ending| mail.with_extension(ending));
            output_of(git().args(["mailinfo", "-n"]).args([&message, &diff]).stdin(File::open(mail)?))
                .map_err(refuse)?;
            // A cover letter has none.
            diffs.extend(has_a_line(&fs::read(&diff)?, &["diff ", "+++ ", CONTEXT_DIFF]).then_some(diff));
        }
    }
    if diffs.is_empty() {
        diffs.push(whole);
    }
    for diff in &diffs {
        // git would pass over it, if there is a unified one too.
        if has_a_line(&fs::read(diff)?, &[CONTEXT_DIFF]) {
            return Err(refuse("it holds a context diff".to_owned()));
        }
        output_of(git().arg("apply").arg(diff)).map_err(refuse)?;
    }
    Ok(())
}

fn has_a_line(bytes: &[u8], starts: &[&str]) -> bool {
    bytes
        .split(|byte| *byte == b'\n')
        .any(|line| starts.iter().any(|start| line.starts_with(start.as_bytes())))
}

fn has_a_packed_attachment(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes).to_ascii_lowercase();
    let mut names = text
        .lines()
        .filter(|line| !line.starts_with(['+', '-']))
        .filter_map(|line| line.split_once("filename="));
    names.any(|(_, name)| {
        [".gz", ".tgz", ".bz2", ".xz", ".zst", ".zip"]
            .iter()
            .any(|end| name.trim_end_matches(['"', ';']).ends_with(end))
    })
}

/// Its diffs may then be encoded, or be attachments.
fn is_mail(bytes: &[u8]) -> bool {
    let mut header =
        bytes.trim_ascii_start().split(|byte| *byte == b'\n').take_while(|line| !line.is_empty());
    header.any(|line| line.starts_with(b"Subject: "))
}
