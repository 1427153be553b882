//! `pgversus builds`: what pgversus keeps on the disk.

use super::command::{print, print_json};
use crate::builds::{self, Cache, SourceBuilder, VersionRequest};
use crate::data::kept::Kept;
use crate::experiment::{Files, Side};
use crate::host::disk;
use crate::host::home::Home;
use crate::report::table::{Column, Table};
use crate::server::Build;
use crate::{bad_input, progress, report, words};
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeSet;
use std::path::Path;

#[derive(clap::Subcommand)]
pub enum BuildsAction {
    /// Show the builds and the kept data, and the disk that they take (the default)
    List,
    /// Fetch or compile builds now, for use without a network later
    Install {
        /// A release (16.2), a series (17) for its newest, or a source as in a side ('src:17 --configure=--with-llvm')
        #[arg(required = true, value_name = "BUILD")]
        builds: Vec<String>,
    },
    /// Delete builds or kept data. Results stay
    Remove {
        /// A release (16.2), a series (17) for all of its releases, or an id from the list
        #[arg(required_unless_present_any = ["data", "all"], value_name = "BUILD")]
        builds: Vec<String>,
        /// All kept data
        #[arg(long)]
        data: bool,
        /// All kept data and all builds
        #[arg(long, conflicts_with = "builds")]
        all: bool,
    },
}

#[derive(Serialize)]
struct Listed {
    version: String,
    bytes: u64,
    path: String,
    id: Option<String>,
    /// A build's with its flags, or what was loaded.
    source: Option<String>,
}

struct Stock {
    cache: Cache,
    builder: SourceBuilder,
    kept: Kept,
}

/// With `json`, every action ends by listing what is installed.
pub fn execute(action: Option<BuildsAction>, home: &Home, json: bool) -> Result<()> {
    let stock =
        Stock { cache: Cache::open(home)?, builder: SourceBuilder::open(home)?, kept: Kept::open(home)? };
    match action.unwrap_or(BuildsAction::List) {
        BuildsAction::List => return stock.list(home, json),
        BuildsAction::Install { builds } => install(&builds, home)?,
        BuildsAction::Remove { mut builds, data, all } => {
            let datasets = (data || all).then(|| stock.datasets()).transpose()?;
            let listed = datasets.into_iter().chain(all.then(|| stock.builds()).transpose()?).flatten();
            builds.extend(listed.map(|it| it.id.unwrap_or(it.version)));
            stock.remove(builds.into_iter().collect())?;
            if all {
                stock.cache.clear_leftovers().and_then(|()| stock.builder.clear_leftovers())?;
            }
        }
    }
    if json { stock.list(home, json) } else { Ok(()) }
}

fn install(builds: &[String], home: &Home) -> Result<()> {
    let sides =
        builds.iter().map(|build| Side::parse(build, &mut Files::default())).collect::<Result<Vec<_>>>()?;
    if sides.iter().any(|side| side.server().is_some()) {
        return Err(bad_input!("an existing server has no build to install"));
    }
    for build in builds::obtain(&sides, home)? {
        progress::note(&format!("PostgreSQL {} is in {}", build.info.version, build.info.path.display()));
    }
    Ok(())
}

impl Listed {
    /// With a source, its folder's name is its id.
    fn at(path: &Path, version: String, source: Option<String>) -> Self {
        let id = source.as_ref().and(path.file_name()).map(|id| id.to_string_lossy().into_owned());
        Listed { version, bytes: disk::size_in_use(path), path: path.display().to_string(), id, source }
    }
}

impl Stock {
    fn remove(&self, names: BTreeSet<String>) -> Result<()> {
        let (datasets, builds): (Vec<String>, Vec<String>) =
            names.into_iter().partition(|name| self.kept.has(name));
        let (ids, versions): (Vec<String>, Vec<String>) =
            builds.into_iter().partition(|name| self.builder.has(name));
        let requests =
            versions.iter().map(|version| version.parse()).collect::<Result<Vec<VersionRequest>>>()?;
        for version in if requests.is_empty() { Default::default() } else { self.cache.remove(&requests)? } {
            progress::note(&format!("Removed PostgreSQL {version}"));
        }
        self.builder.remove(&ids)?;
        ids.iter().for_each(|id| progress::note(&format!("Removed the build {id}")));
        for id in datasets {
            self.kept.remove(&id)?;
            progress::note(&format!("Removed the data {id}"));
        }
        Ok(())
    }

    fn builds(&self) -> Result<Vec<Listed>> {
        let fetched = self.cache.installed()?.into_iter();
        let mut builds = Vec::from_iter(
            fetched.map(|version| Listed::at(&self.cache.prefix(version), version.to_string(), None)),
        );
        for (path, label) in self.builder.installed()? {
            let compilation = label.compilation;
            let words =
                [label.source.to_string()].into_iter().chain(compilation.configure).chain(compilation.cflags);
            let additions = compilation.patches.iter().map(ToString::to_string).chain(label.extensions);
            let layouts = (compilation.layouts > 0).then(|| format!("in {} layouts", compilation.layouts));
            let source =
                Vec::from_iter(words.chain(additions.map(|it| format!("+ {it}"))).chain(layouts)).join(" ");
            // One that no longer runs must still be listed, to be removed.
            builds.push(Listed::at(
                &path,
                Build::at(&path).map_or("?".to_owned(), |build| build.info.version),
                Some(source),
            ));
        }
        Ok(builds)
    }

    fn datasets(&self) -> Result<Vec<Listed>> {
        let listed = self.kept.list()?.into_iter().map(|(path, label)| match label {
            Some(label) => Listed::at(&path, label.version, Some(label.about)),
            None => Listed::at(&path, "?".to_owned(), Some("unusable".to_owned())),
        });
        Ok(listed.collect())
    }

    fn list(&self, home: &Home, json: bool) -> Result<()> {
        let (builds, datasets) = (self.builds()?, self.datasets()?);
        let (cached, results) = (
            disk::taken(&[home.builds()?, home.datasets()?, home.scratch()?]),
            disk::size_in_use(&home.store()?),
        );
        if json {
            return print_json(&json!({
                "format": report::json::FORMAT, "builds": builds, "datasets": datasets, "bytes": cached, "store_bytes": results,
            }));
        }
        let table = |all: &[Listed], last: &str| {
            let column = |title: &str, cell: fn(&Listed) -> String| Column::new(title, all.iter().map(cell));
            report::terminal::table(&Table::of([
                column("version", |it| it.version.clone()).left(),
                column("id", |it| it.id.clone().unwrap_or_default()).left(),
                column("size", |it| words::bytes(it.bytes)),
                column("path", |it| it.path.clone()).left(),
                column(last, |it| it.source.clone().unwrap_or_default()).left(),
            ]))
        };
        let mut text = match builds.is_empty() {
            true => "No builds are installed. `compare` fetches what it needs.\n".to_owned(),
            false => table(&builds, "source"),
        };
        text.extend((!datasets.is_empty()).then(|| format!("\n{}", table(&datasets, "kept data"))));
        print(&format!(
            "{text}\nBuilds, downloads and data take {}, which `pgversus builds remove --all` frees. The results take {}.\n",
            words::bytes(cached),
            words::bytes(results)
        ))
    }
}
