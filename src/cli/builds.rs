//! `pgversus builds`.

use super::{print, print_json};
use crate::builds::{Cache, Request};
use crate::host::disk;
use crate::host::home::Home;
use crate::report::terminal::{Column, table};
use crate::{progress, words};
use anyhow::Result;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the installed builds (the default)
    List,
    /// Fetch builds now, for use without a network later
    Install {
        /// A release (16.2), or a series (17) for its newest
        #[arg(required = true, value_name = "VERSION")]
        versions: Vec<Request>,
    },
    /// Delete installed builds
    Remove {
        /// A release (16.2), or a series (17) for all of its releases
        #[arg(required = true, value_name = "VERSION")]
        versions: Vec<Request>,
    },
}

/// With `json`, every action ends by listing what is installed.
pub fn execute(action: Option<Action>, home: &Home, json: bool) -> Result<()> {
    let cache = Cache::open(home)?;
    match action.unwrap_or(Action::List) {
        Action::List => return list(&cache, json),
        Action::Install { versions } => {
            for build in cache.obtain(&versions)? {
                progress::note(&format!("PostgreSQL {} is in {}", build.version, build.info.path.display()));
            }
        }
        Action::Remove { versions } => {
            for version in cache.remove(&versions)? {
                progress::note(&format!("Removed PostgreSQL {version}"));
            }
        }
    }
    if json { list(&cache, json) } else { Ok(()) }
}

fn list(cache: &Cache, json: bool) -> Result<()> {
    let mut builds = Vec::new();
    for version in cache.installed()? {
        let path = cache.prefix(version);
        builds.push((version.to_string(), disk::size(&path)?, path.display().to_string()));
    }
    if json {
        let builds = builds
            .iter()
            .map(|(version, bytes, path)| json!({ "version": version, "bytes": bytes, "path": path }));
        return print_json(&json!({ "format": 1, "builds": Vec::from_iter(builds) }));
    }
    if builds.is_empty() {
        return print("No builds are installed. `compare` fetches what it needs.\n");
    }
    print(&table(vec![
        Column::new("version", builds.iter().map(|build| build.0.clone())).left(),
        Column::new("size", builds.iter().map(|build| words::bytes(build.1))),
        Column::new("path", builds.iter().map(|build| build.2.clone())).left(),
    ]))
}
