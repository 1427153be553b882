//! One source tree that goes from commit to commit, so that only what changed is compiled again.

use super::{compile, git};
use crate::experiment::Compilation;
use crate::experiment::library::Library;
use crate::host::account::Account;
use crate::host::home::Home;
use crate::host::scratch::Scratch;
use crate::progress;
use anyhow::Result;
use std::fs;
use std::path::Path;
use walkdir::WalkDir;

/// The tree is configured once, for a folder that never exists, so each build finds its libraries from where it lies.
const RELOCATABLE: &str = "rpathdir=$$ORIGIN/../lib:$$ORIGIN/..";
/// make does not know that a change to these bears on every object.
const SHAPE_ALL: [&str; 4] =
    ["configure", "src/Makefile.global.in", "src/makefiles/Makefile.linux", "src/template/linux"];

pub struct IncrementalBuild {
    scratch: Scratch,
    /// The commit in the tree, if that is configured.
    configured_at: Option<String>,
}

impl IncrementalBuild {
    pub fn new(home: &Home) -> Result<Self> {
        Ok(IncrementalBuild {
            scratch: Scratch::create(&home.scratch()?, &Account::Ours)?,
            configured_at: None,
        })
    }

    /// Installs `commit` in `prefix`. All calls must have the same repository and compilation.
    pub(super) fn make(
        &mut self,
        repository: &Path,
        commit: &str,
        compilation: &Compilation,
        libraries: &[Library],
        prefix: &Path,
    ) -> Result<()> {
        // As long as a real build's name.
        let (tree, nominal) = (self.scratch.folder().join("source"), prefix.with_file_name("postgres-any"));
        let earlier = self.configured_at.take();
        let changes =
            earlier.as_ref().map(|earlier| git::changes(repository, earlier, commit)).transpose()?;
        // A file that is gone may live on in its object, or in what was generated from it.
        let can_go_on = changes.as_ref().is_some_and(|all| {
            all.iter().all(|(is_gone, path)| !is_gone && !SHAPE_ALL.contains(&path.as_str()))
        });
        progress::note(&format!(
            "  Building {commit}{}",
            if can_go_on { "" } else { " from scratch, which takes a few minutes" }
        ));
        git::check_out(repository, commit, &tree, !can_go_on)?;
        if !can_go_on {
            compile::configure(&tree, &nominal, compilation, libraries)?;
        }
        for (_, path) in
            changes.iter().flatten().filter(|(_, path)| path.contains("Makefile") || path.ends_with(".mk"))
        {
            remove_objects(tree.join(path).parent().unwrap_or(&tree))?;
        }
        self.configured_at = Some(commit.to_owned());

        let staging = prefix.join("work");
        compile::make(&tree, &[RELOCATABLE, &format!("DESTDIR={}", staging.display())])?;
        for entry in fs::read_dir(staging.join(nominal.strip_prefix("/")?))? {
            let entry = entry?;
            fs::rename(entry.path(), prefix.join(entry.file_name()))?;
        }
        Ok(fs::remove_dir_all(staging)?)
    }
}

/// A makefile may have changed their flags, which make would not notice.
fn remove_objects(folder: &Path) -> Result<()> {
    for entry in WalkDir::new(folder).into_iter().flatten() {
        if entry.path().extension().is_some_and(|ending| ending == "o") {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
