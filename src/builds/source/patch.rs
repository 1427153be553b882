//! Applies a diff or a mailed series to an unpacked source, with git's tools and no repository.

use super::compile::require_tools;
use super::git;
use crate::bad_input;
use crate::builds::installation::output_of;
use crate::experiment::Patch;
use anyhow::Result;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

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
        let into = format!("-o{}", folder.path().display());
        let count: usize =
            output_of(git().args(["mailsplit", "-b", &into]).arg(&whole)).map_err(refuse)?.parse()?;
        for mail in (1..=count).map(|number| folder.path().join(format!("{number:04}"))) {
            let [message, diff] = ["message", "diff"].map(|ending| mail.with_extension(ending));
            output_of(git().args(["mailinfo", "-n"]).args([&message, &diff]).stdin(File::open(mail)?))
                .map_err(refuse)?;
            // A cover letter has none.
            diffs.extend(memchr::memmem::find(&fs::read(&diff)?, b"\n+++ ").map(|_| diff));
        }
    }
    if diffs.is_empty() {
        diffs.push(whole);
    }
    diffs.iter().try_for_each(|diff| output_of(git().arg("apply").arg(diff)).map(drop).map_err(refuse))
}

/// Its diffs may then be encoded, or be attachments.
fn is_mail(bytes: &[u8]) -> bool {
    let mut header =
        bytes.trim_ascii_start().split(|byte| *byte == b'\n').take_while(|line| !line.is_empty());
    header.any(|line| line.starts_with(b"Subject: "))
}
