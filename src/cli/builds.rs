//! `pgversus builds`.

use super::{print, print_json};
use crate::builds::{self, Build, Cache, Request, Workshop};
use crate::experiment::{Files, Side};
use crate::host::disk;
use crate::host::home::Home;
use crate::report::table::{Column, Table};
use crate::{bad_input, progress, report, words};
use anyhow::Result;
use serde::Serialize;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the installed builds (the default)
    List,
    /// Fetch or compile builds now, for use without a network later
    Install {
        /// A release (16.2), a series (17) for its newest, or a source as in a side ('src:17 --configure=--with-llvm')
        #[arg(required = true, value_name = "BUILD")]
        builds: Vec<String>,
    },
    /// Delete installed builds
    Remove {
        /// A release (16.2), a series (17) for all of its releases, or the id of a build from source
        #[arg(required = true, value_name = "BUILD")]
        builds: Vec<String>,
    },
}

#[derive(Serialize)]
struct Listed {
    version: String,
    bytes: u64,
    path: String,
    id: Option<String>,
    /// With its flags.
    source: Option<String>,
}

/// With `json`, every action ends by listing what is installed.
pub fn execute(action: Option<Action>, home: &Home, json: bool) -> Result<()> {
    let (cache, workshop) = (Cache::open(home)?, Workshop::open(home)?);
    match action.unwrap_or(Action::List) {
        Action::List => return list(&cache, &workshop, json),
        Action::Install { builds } => {
            let sides = builds
                .iter()
                .map(|build| Side::parse(build, &mut Files::default()))
                .collect::<Result<Vec<_>>>()?;
            if sides.iter().any(|side| side.server().is_some()) {
                return Err(bad_input!("an existing server has no build to install"));
            }
            for build in builds::obtain(
                &Vec::from_iter(sides.iter().map(|side| (&side.build, &side.compilation))),
                home,
            )? {
                progress::note(&format!(
                    "PostgreSQL {} is in {}",
                    build.info.version,
                    build.info.path.display()
                ));
            }
        }
        Action::Remove { builds } => {
            let (ids, versions): (Vec<String>, Vec<String>) =
                builds.into_iter().partition(|name| workshop.has(name));
            let requests =
                versions.iter().map(|version| version.parse()).collect::<Result<Vec<Request>>>()?;
            for version in if requests.is_empty() { Default::default() } else { cache.remove(&requests)? } {
                progress::note(&format!("Removed PostgreSQL {version}"));
            }
            workshop.remove(&ids)?;
            ids.iter().for_each(|id| progress::note(&format!("Removed the build {id}")));
        }
    }
    if json { list(&cache, &workshop, json) } else { Ok(()) }
}

fn list(cache: &Cache, workshop: &Workshop, json: bool) -> Result<()> {
    let listed = |version, path: &std::path::Path| {
        anyhow::Ok(Listed {
            version,
            bytes: disk::size(path)?,
            path: path.display().to_string(),
            id: None,
            source: None,
        })
    };
    let mut builds = Vec::new();
    for version in cache.installed()? {
        builds.push(listed(version.to_string(), &cache.prefix(version))?);
    }
    for (path, label) in workshop.installed()? {
        let words = [label.source.to_string()]
            .into_iter()
            .chain(label.compilation.configure)
            .chain(label.compilation.cflags);
        builds.push(Listed {
            id: path.file_name().map(|id| id.to_string_lossy().into_owned()),
            source: Some(Vec::from_iter(words).join(" ")),
            // One that no longer runs must still be listed, to be removed.
            ..listed(Build::at(&path).map_or("?".to_owned(), |build| build.info.version), &path)?
        });
    }
    if json {
        return print_json(&json!({ "format": report::json::FORMAT, "builds": builds }));
    }
    if builds.is_empty() {
        return print("No builds are installed. `compare` fetches what it needs.\n");
    }
    let column = |title: &str, cell: fn(&Listed) -> String| Column::new(title, builds.iter().map(cell));
    print(&report::terminal::table(&Table::of([
        column("version", |build| build.version.clone()).left(),
        column("id", |build| build.id.clone().unwrap_or_default()).left(),
        column("size", |build| words::bytes(build.bytes)),
        column("path", |build| build.path.clone()).left(),
        column("source", |build| build.source.clone().unwrap_or_default()).left(),
    ])))
}
