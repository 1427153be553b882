//! A build with extensions, in a folder of its own. The build that they are added to is only read.
//!
//! PostgreSQL finds its files relative to its program. So the new folder repeats the build's whole paths, with
//! links to its files. conda-forge's builds cannot be moved, and are installed there once more.

use super::{BuildLabel, LABEL, SourceBuilder, compile, git, name_for, toolchain};
use crate::builds::Cache;
use crate::experiment::{BuildSource, Compilation, Extension, Side};
use crate::host::cpus::Cpus;
use crate::host::disk;
use crate::server::Build;
use crate::{bad_input, progress};
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

const LARGEST_FOLDER: u64 = 1 << 30;
/// What an earlier build in the user's folder left. It may be for another PostgreSQL.
const BUILT: [&str; 5] = ["o", "so", "bc", "a", "dylib"];

/// Runs a compiler without the flags for warnings, of which it may not know the newest.
const WITHOUT_WARNINGS: &str = r#"for word; do shift; case $word in -W?,*) ;; -W*) continue;; esac; set -- "$@" "$word"; done; exec "$@""#;

/// Extensions that are known to exist.
#[derive(Default)]
pub struct Extras {
    /// They are for a build from conda-forge.
    is_for_a_package: bool,
    packages: Vec<String>,
    sources: Vec<ExtensionSource>,
}

struct ExtensionSource {
    /// With its commit or checksum.
    name: String,
    folder: PathBuf,
    /// None for the folder as it stands.
    commit: Option<String>,
}

impl SourceBuilder {
    pub fn order_extensions(&self, side: &Side) -> Result<Extras> {
        let mut extras =
            Extras { is_for_a_package: matches!(side.build, BuildSource::Version(_)), ..Extras::default() };
        for extension in &side.extensions {
            match extension {
                Extension::Package(name) => extras.packages.push(name.clone()),
                Extension::Folder(folder) => {
                    let name = format!("{extension} ({})", checksum(folder)?);
                    extras.sources.push(ExtensionSource { name, folder: folder.clone(), commit: None });
                }
                Extension::Git { repository, reference } => {
                    let _lock = self.build_dir.lock()?;
                    let (folder, commit) = git::find(repository, reference, &self.clones())?;
                    let name = format!("git:{repository}#{commit}");
                    extras.sources.push(ExtensionSource { name, folder, commit: Some(commit) });
                }
            }
        }
        Ok(extras)
    }

    pub fn extend(&self, base: Build, extras: &Extras, cache: &Cache) -> Result<Build> {
        if extras.packages.is_empty() && extras.sources.is_empty() {
            return Ok(base);
        }
        let sources = Vec::from_iter(extras.sources.iter().map(|source| source.name.clone()));
        let toolchain = sources.first().map(|_| compile::toolchain(&Compilation::default())).transpose()?;
        let name = name_for(&(base.fingerprint()?, &extras.packages, &sources, toolchain))?;
        let _lock = self.build_dir.lock()?;
        if !self.build_dir.has(&name) {
            self.build_dir.install(&name, |prefix| {
                let packages = match extras.is_for_a_package {
                    true => cache.install_with(base.version, &extras.packages, prefix)?,
                    false => repeat(&base, prefix).map(|()| Vec::new())?,
                };
                let own = Build::at(prefix)?;
                // make is to see the build where it has its headers, and to write none of its files.
                let (model, root) =
                    if extras.is_for_a_package { (&own, Path::new("/")) } else { (&base, prefix) };
                extras.sources.iter().try_for_each(|source| source.install(model, prefix, root))?;
                let source = BuildSource::Path(base.info.path.clone());
                let label = BuildLabel {
                    source,
                    compilation: Compilation::default(),
                    extensions: [packages, sources].concat(),
                };
                Ok(fs::write(prefix.join(LABEL), serde_json::to_vec(&label)?)?)
            })?;
        }
        let mut build = self.build_dir.take_into_use(&name)?;
        let label: BuildLabel = serde_json::from_slice(&fs::read(build.top.join(LABEL))?)?;
        (build.info.source, build.info.changes) = (base.info.source.clone(), base.info.changes.clone());
        (build.info.extensions, build.base) = (label.extensions, Some(Box::new(base)));
        Ok(build)
    }
}

impl ExtensionSource {
    /// The files go to their paths in `base`, taken from `root`. Those must all lie in `prefix`.
    fn install(&self, base: &Build, prefix: &Path, root: &Path) -> Result<()> {
        progress::note(&format!("Building the extension {} for PostgreSQL {}", self.name, base.info.version));
        if !Path::new(&base.pg_config("--pgxs")?).is_file() {
            return Err(bad_input!(
                "{} has no PGXS\nhint: on Debian or Ubuntu, apt-get install postgresql-server-dev-{}",
                base.info.path.display(),
                base.version.series_name()
            ));
        }
        let (work, staging) = (prefix.join("pgversus-work"), prefix.join("pgversus-work/staging"));
        fs::create_dir_all(&staging)?;
        let tree = match &self.commit {
            Some(commit) => git::export(&self.folder, commit, &work)?,
            None => copy(&self.folder, &work.join("source"))?,
        };
        // It is kept by the checksum in its name, which is from before PostgreSQL was compiled.
        if self.commit.is_none() && !self.name.contains(&checksum(&tree)?) {
            return Err(bad_input!(
                "{} has changed since the run began\nhint: start it again",
                self.folder.display()
            ));
        }
        let mut make = base.shell(r#"exec make "$@""#)?;
        make.args(["make", "-s", &format!("-j{}", Cpus::allowed()?.count()), "USE_PGXS=1", "with_llvm=no"]);
        make.arg(format!("PG_CONFIG={}", base.bin().join("pg_config").display()));
        // A ready-made build names the compiler of the machine that made it.
        if !base.pg_config("--cc")?.split_whitespace().next().is_some_and(toolchain::is_installed) {
            fs::write(work.join("quietly"), WITHOUT_WARNINGS)?;
            // That machine's C library had this header, and newer ones do not.
            fs::write(work.join("xlocale.h"), "#include <locale.h>\n")?;
            let compiler = |ours: &str| format!("sh {0}/quietly {ours} -idirafter {0}", work.display());
            make.args([format!("CC={}", compiler("cc")), format!("CXX={}", compiler("c++"))]);
        }
        make.arg(format!("DESTDIR={}", staging.display())).arg("install");
        compile::step("make", &mut make, &tree).with_context(|| self.name.clone())?;

        // Renaming replaces a link, and leaves the file that it shared.
        let staged = staging.join(prefix.strip_prefix(root)?);
        if !staged.is_dir() {
            return Err(bad_input!("`make install` of {} put nothing into PostgreSQL's folders", self.name));
        }
        each_file(&staged, prefix, |_| true, |from, to| Ok(fs::rename(from.path(), to)?))?;
        Ok(fs::remove_dir_all(work)?)
    }
}

fn repeat(base: &Build, prefix: &Path) -> Result<()> {
    let within = |folder: &Path| prefix.join(folder.strip_prefix("/").unwrap_or(folder));
    let mut folders = vec![
        base.bin().to_owned(),
        base.pg_config("--sharedir")?.into(),
        base.pg_config("--pkglibdir")?.into(),
    ];
    // Otherwise it is the whole system's.
    folders.extend(
        Some(base.pg_config("--libdir")?.into()).filter(|it: &PathBuf| it.starts_with(&base.info.path)),
    );
    for folder in folders {
        each_file(
            &folder,
            &within(&folder),
            |_| true,
            |from, to| {
                match (to.symlink_metadata().is_ok(), from.path_is_symlink()) {
                    (true, _) => {}
                    (_, true) => std::os::unix::fs::symlink(fs::read_link(from.path())?, to)?,
                    _ => fs::hard_link(from.path(), to).or_else(|_| fs::copy(from.path(), to).map(drop))?,
                }
                Ok(())
            },
        )?;
    }
    std::os::unix::fs::symlink(within(base.bin()), prefix.join("bin"))?;
    match Path::new(&Build::at(prefix)?.pg_config("--sharedir")?).starts_with(prefix) {
        true => Ok(()),
        false => Err(bad_input!(
            "{} works only where it lies, so it cannot get extensions of its own\nhint: name its version, or src:VERSION",
            base.info.path.display()
        )),
    }
}

/// Makes the folders of `from` in `to`, and leaves the files to `put`.
fn each_file(
    from: &Path,
    to: &Path,
    is_wanted: fn(&DirEntry) -> bool,
    put: impl Fn(&DirEntry, &Path) -> Result<()>,
) -> Result<()> {
    for entry in WalkDir::new(from).into_iter().filter_entry(is_wanted) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() { fs::create_dir_all(target)? } else { put(&entry, &target)? }
    }
    Ok(())
}

fn is_source(entry: &DirEntry) -> bool {
    let is_built = entry.path().extension().is_some_and(|ending| BUILT.iter().any(|built| ending == *built));
    entry.file_name() != ".git" && (entry.file_type().is_dir() || (entry.path().is_file() && !is_built))
}

/// With their times, by which make tells a stale generated file.
fn copy(folder: &Path, to: &Path) -> Result<PathBuf> {
    each_file(folder, to, is_source, |from, to| {
        fs::copy(from.path(), to)?;
        Ok(fs::File::open(to)?.set_modified(from.path().metadata()?.modified()?)?)
    })?;
    Ok(to.to_owned())
}

fn checksum(folder: &Path) -> Result<String> {
    let (mut sums, mut bytes) = (Vec::new(), 0);
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_source) {
        let path = entry?.into_path();
        if path.is_file() {
            bytes += path.metadata()?.len();
            if bytes > LARGEST_FOLDER {
                return Err(bad_input!(
                    "{} holds over 1 GiB\nhint: clean it, or use git:REPO#REF",
                    folder.display()
                ));
            }
            sums.push((
                path.strip_prefix(folder)?.display().to_string(),
                disk::sha256(fs::File::open(&path)?)?,
            ));
        }
    }
    name_for(&sums)
}
