//! Builds from source, kept by what they were made of: the release or commit, the flags, the compiler and the libraries.

mod compile;
mod extension;
mod git;
mod incremental;
mod layouts;
pub(super) mod libraries;
mod patch;
mod tarball;
mod toolchain;

pub use compile::missing_tools;
pub use git::Commit;
pub use incremental::IncrementalBuild;

use super::build_dir::BuildDir;
use crate::experiment::library::Library;
use crate::experiment::{BuildSource, Compilation, Patch};
use crate::host::disk;
use crate::host::home::Home;
use crate::server::Build;
use crate::store::BuildInfo;
use crate::{bad_input, progress};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

const ROOM_TO_COMPILE: u64 = 1_500_000_000;
const LABEL: &str = "pgversus-source.json";

pub struct SourceBuilder {
    build_dir: BuildDir,
}

/// Kept in a build's folder.
#[derive(Serialize, Deserialize)]
pub struct BuildLabel {
    /// With its exact release or commit.
    pub source: BuildSource,
    pub compilation: Compilation,
    #[serde(default)]
    pub extensions: Vec<String>,
}

/// A source that is known to exist, and how it is to be compiled.
pub struct BuildOrder {
    /// The release or the commit.
    identity: String,
    toolchain: Vec<String>,
    /// Found on this machine, for the source to use if it can.
    libraries: Vec<Library>,
    name: String,
    label: BuildLabel,
    /// The repository that holds the commit.
    git_folder: Option<PathBuf>,
    /// As the side has it, if that is a work tree with changes.
    work_tree: Option<BuildSource>,
}

impl SourceBuilder {
    pub fn open(home: &Home) -> Result<Self> {
        Ok(SourceBuilder { build_dir: BuildDir { folder: home.builds()?.join("source") } })
    }

    /// Finds the exact release or commit, and compiles nothing yet.
    pub fn order(&self, source: &BuildSource, compilation: &Compilation) -> Result<BuildOrder> {
        let toolchain = compile::toolchain(compilation)?;
        let _lock = self.build_dir.lock()?;
        let (mut compilation, mut work_tree) = (compilation.clone(), None);
        let (exact, identity, git_folder) = match source {
            BuildSource::WorkTree(folder) => {
                let (commit, changes) = git::work_tree(folder)?;
                if !changes.is_empty() {
                    let path = format!("uncommitted changes to {commit:.10}").into();
                    compilation
                        .patches
                        .insert(0, Patch { path, sha256: disk::sha256(&changes[..])?, bytes: changes });
                    work_tree = Some(source.clone());
                }
                let repository = folder.to_string_lossy().into_owned();
                (BuildSource::Git { repository, reference: commit.clone() }, commit, Some(folder.clone()))
            }
            BuildSource::Tarball(wanted) => {
                let built = self.installed()?.into_iter().filter_map(|(_, label)| match label.source {
                    BuildSource::Tarball(release) => Some(release),
                    _ => None,
                });
                let release = tarball::release(wanted, built.collect())?;
                (BuildSource::Tarball(release.clone()), release, None)
            }
            BuildSource::Git { repository, reference } => {
                let (folder, commit) = git::find(repository, reference, &self.clones())?;
                let exact = BuildSource::Git { repository: repository.clone(), reference: commit.clone() };
                (exact, commit, Some(folder))
            }
            _ => bail!("{source} is not built from source"),
        };
        let found = libraries::find(&compilation)?;
        let label = BuildLabel { source: exact, compilation, extensions: Vec::new() };
        BuildOrder {
            identity,
            toolchain,
            libraries: Vec::new(),
            name: String::new(),
            label,
            git_folder,
            work_tree,
        }
        .with(found)
    }

    /// A run goes on with the build that it began with, whichever headers have come or gone since.
    pub fn as_earlier(&self, order: BuildOrder, earlier: &[&BuildInfo]) -> Result<BuildOrder> {
        for libraries in libraries::combinations().filter(|_| !earlier.is_empty()) {
            let name = order.name_with(&libraries)?;
            let was_used = |build: Build| earlier.iter().any(|info| info.sha256 == build.info.sha256);
            if self.build_dir.has(&name) && Build::at(&self.build_dir.folder.join(name)).is_ok_and(was_used) {
                return order.with(libraries);
            }
        }
        Ok(order)
    }

    /// What the side's own commits, changes and patches start from. `branch` is the one that it has left.
    pub fn merge_base(&self, source: &BuildSource, branch: Option<&str>) -> Result<BuildSource> {
        let (repository, reference) = match source {
            BuildSource::WorkTree(folder) => (folder.to_string_lossy().into_owned(), "HEAD"),
            BuildSource::Git { repository, reference } => (repository.clone(), reference.as_str()),
            _ if branch.is_some() => {
                return Err(bad_input!("{source} has no branches\nhint: give --merge-base alone"));
            }
            _ => return Ok(source.clone()),
        };
        let _lock = self.build_dir.lock()?;
        let reference = git::merge_base(&repository, reference, branch, &self.clones())?;
        Ok(BuildSource::Git { repository, reference })
    }

    /// From `old` to `new` along first parents, with both.
    pub fn history(&self, repository: &str, old: &str, new: &str) -> Result<Vec<Commit>> {
        let _lock = self.build_dir.lock()?;
        git::history(repository, old, new, &self.clones())
    }

    pub fn deliver(&self, order: &BuildOrder) -> Result<Build> {
        self.deliver_by(order, |prefix| order.make(prefix))
    }

    /// For a commit, reusing what `incremental` has compiled of another.
    pub fn deliver_from(&self, order: &BuildOrder, incremental: &mut IncrementalBuild) -> Result<Build> {
        let (source @ BuildSource::Git { reference, .. }, Some(folder)) =
            (&order.label.source, &order.git_folder)
        else {
            return self.deliver(order);
        };
        self.deliver_by(order, |prefix| {
            incremental
                .make(folder, reference, &order.label.compilation, &order.libraries, prefix)
                .map_err(|error| error.context(source.to_string()))
        })
    }

    fn deliver_by(&self, order: &BuildOrder, make: impl FnOnce(&Path) -> Result<()>) -> Result<Build> {
        let _lock = self.build_dir.lock()?;
        if !self.build_dir.has(&order.name) {
            self.build_dir.install(&order.name, |prefix| {
                disk::require_free(prefix, ROOM_TO_COMPILE, "compiling PostgreSQL")?;
                make(prefix)?;
                Ok(fs::write(prefix.join(LABEL), serde_json::to_vec(&order.label)?)?)
            })?;
        }
        let mut build = self.build_dir.take_into_use(&order.name)?;
        build.info.source = Some(order.work_tree.as_ref().unwrap_or(&order.label.source).to_string());
        build.info.changes = order.label.compilation.patches.iter().map(ToString::to_string).collect();
        Ok(build)
    }

    /// Each with its folder, whose name is the build's.
    pub fn installed(&self) -> Result<Vec<(PathBuf, BuildLabel)>> {
        let mut names = self.build_dir.names()?;
        names.sort();
        let labelled = |name| {
            let prefix = self.build_dir.folder.join(name);
            let label = serde_json::from_slice(&fs::read(prefix.join(LABEL))?)?;
            Ok((prefix, label))
        };
        names.into_iter().map(labelled).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        name.chars().all(|c| c.is_ascii_hexdigit()) && self.build_dir.has(name)
    }

    /// The copies of remote repositories go with the last build.
    pub fn remove(&self, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let _lock = self.build_dir.lock()?;
        self.build_dir.remove(names)?;
        if self.build_dir.names()?.is_empty() && self.clones().exists() {
            fs::remove_dir_all(self.clones())?;
        }
        Ok(())
    }

    /// Frees unfinished builds and the copies of remote repositories.
    pub fn clear_leftovers(&self) -> Result<()> {
        self.build_dir.clear_leftovers(&self.clones())
    }

    fn clones(&self) -> PathBuf {
        self.build_dir.folder.join("pgversus-clones")
    }
}

/// All names are equally long, since the path ends up in the binary.
fn name_for(identity: &impl Serialize) -> Result<String> {
    Ok(format!("{:.12}", disk::sha256(&serde_json::to_vec(identity)?[..])?))
}

impl BuildOrder {
    fn with(self, libraries: Vec<Library>) -> Result<Self> {
        Ok(BuildOrder { name: self.name_with(&libraries)?, libraries, ..self })
    }

    fn name_with(&self, libraries: &[Library]) -> Result<String> {
        let Compilation { configure, cflags, patches, layouts } = &self.label.compilation;
        let patches = Vec::from_iter(patches.iter().map(|patch| &patch.sha256));
        let tools = self.toolchain.iter().map(String::as_str).chain(libraries.iter().map(|it| it.name));
        name_for(&(&self.identity, configure, cflags, patches, layouts, Vec::from_iter(tools)))
    }

    /// Whether both come to the same binaries.
    pub fn is_like(&self, other: &BuildOrder) -> bool {
        self.name == other.name
    }

    fn make(&self, prefix: &Path) -> Result<()> {
        let (work, source) = (prefix.join("work"), &self.label.source);
        fs::create_dir(&work)?;
        let tree = match (source, &self.git_folder) {
            (BuildSource::Git { reference, .. }, Some(folder)) => git::export(folder, reference, &work)?,
            (BuildSource::Tarball(release), _) => tarball::fetch(release, &work)?,
            _ => bail!("{source} is not built from source"),
        };
        let compilation = &self.label.compilation;
        compilation.patches.iter().try_for_each(|patch| patch::apply(patch, &tree, &work))?;
        let with = String::from_iter(compilation.patches.iter().map(|patch| format!(" with {patch}")));
        progress::note(&format!("Building {source}{with}, which takes a few minutes the first time"));
        compile::configure(&tree, prefix, compilation, &self.libraries)
            .and_then(|()| compile::make(&tree, &[]))
            .and_then(|()| layouts::link(&tree, prefix, compilation.layouts))
            .map_err(|error| error.context(source.to_string()))?;
        Ok(fs::remove_dir_all(work)?)
    }
}
