//! Where builds, kept data, scratch clusters and results live.

use crate::bad_input;
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};

/// Root's own cache folder is closed to the account that runs the servers.
const ROOT_CACHE: &str = "/var/cache/pgversus";

#[derive(Clone)]
pub struct Home {
    /// What can be fetched or made again.
    cache: PathBuf,
    results: PathBuf,
}

impl Home {
    /// `PGVERSUS_HOME`, or else the platform's usual folders.
    pub fn from_environment() -> Result<Self> {
        if let Some(folder) = std::env::var_os("PGVERSUS_HOME").filter(|name| !name.is_empty()) {
            return Ok(Self::at(Path::new(&folder)));
        }
        let usual = |folder: Option<PathBuf>| {
            let folder = folder.context("there is no home folder\nhint: set PGVERSUS_HOME")?;
            anyhow::Ok(folder.join("pgversus"))
        };
        Ok(Home {
            cache: match nix::unistd::geteuid().is_root() {
                true => ROOT_CACHE.into(),
                false => usual(dirs::cache_dir())?,
            },
            results: usual(dirs::data_dir())?,
        })
    }

    pub fn at(folder: &Path) -> Self {
        Home { cache: folder.to_owned(), results: folder.to_owned() }
    }

    pub fn builds(&self) -> Result<PathBuf> {
        let elsewhere = std::env::var_os("PGVERSUS_BUILDS").filter(|name| !name.is_empty());
        made(&elsewhere.map_or(self.cache.join("builds"), PathBuf::from))
    }

    pub fn scratch(&self) -> Result<PathBuf> {
        made(&self.cache.join("scratch"))
    }

    pub fn datasets(&self) -> Result<PathBuf> {
        made(&self.cache.join("datasets"))
    }

    pub fn store(&self) -> Result<PathBuf> {
        Ok(made(&self.results)?.join("results.sqlite"))
    }
}

fn made(folder: &Path) -> Result<PathBuf> {
    fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).map_err(|error| {
        bad_input!(
            "cannot create {}: {error}\nhint: set PGVERSUS_HOME to a folder that you can write to",
            folder.display()
        )
    })
}
