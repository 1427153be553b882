//! PostgreSQL binaries: fetched from conda-forge and cached, or found at a path.

mod cache;
mod conda;
mod installation;
mod request;

pub use cache::Cache;
pub use installation::{Build, BuildInfo};
pub use request::Request;

use crate::experiment::BuildSource;
use anyhow::{Result, bail};

/// The build for each source, fetched if need be. Paths are looked at first, since a mistake in
/// one should not wait for a download.
pub fn obtain(sources: &[&BuildSource], cache: &Cache) -> Result<Vec<Build>> {
    let local: Vec<Option<Build>> = (sources.iter())
        .map(|source| match source {
            BuildSource::Path(path) => Build::at(path).map(Some),
            BuildSource::Version(_) => Ok(None),
            BuildSource::Server(_) => bail!("an existing server has no build"),
        })
        .collect::<Result<_>>()?;
    let requests: Vec<Request> = (sources.iter())
        .filter_map(|source| match source {
            BuildSource::Version(version) => Some(version.parse()),
            _ => None,
        })
        .collect::<Result<_>>()?;
    let mut fetched = cache.obtain(&requests)?.into_iter();
    Ok(local.into_iter().filter_map(|build| build.or_else(|| fetched.next())).collect())
}
