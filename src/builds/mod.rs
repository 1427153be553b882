//! PostgreSQL binaries: fetched from conda-forge, compiled from source, or found at a path.

mod cache;
mod conda;
mod installation;
mod request;
mod shelf;
mod source;

pub use cache::Cache;
pub use installation::{Build, BuildInfo};
pub use request::Request;
pub use source::{Commit, Workbench, Workshop, missing_tools};

use crate::experiment::{BuildSource, Compilation};
use crate::host::home::Home;
use anyhow::{Result, bail};

/// The build for each source, fetched or compiled if need be. The slowest steps come last, since a
/// mistake in one side should not wait for another's.
pub fn obtain(sources: &[(&BuildSource, &Compilation)], home: &Home) -> Result<Vec<Build>> {
    let workshop = Workshop::open(home)?;
    let (mut builds, mut requests, mut orders) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (source, compilation)) in sources.iter().enumerate() {
        match source {
            BuildSource::Path(path) => builds.push((index, Build::at(path)?)),
            BuildSource::Version(version) => requests.push((index, version.parse::<Request>()?)),
            BuildSource::Tarball(_) | BuildSource::Git { .. } => {
                orders.push((index, workshop.order(source, compilation)?))
            }
            BuildSource::Server(_) => bail!("an existing server has no build"),
        }
    }
    let (places, requests): (Vec<usize>, Vec<Request>) = requests.into_iter().unzip();
    builds.extend(places.into_iter().zip(Cache::open(home)?.obtain(&requests)?));
    for (index, order) in orders {
        builds.push((index, workshop.deliver(&order)?));
    }
    builds.sort_by_key(|(index, _)| *index);
    Ok(builds.into_iter().map(|(_, build)| build).collect())
}
