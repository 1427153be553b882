//! PostgreSQL binaries: fetched from conda-forge, compiled from source, or found at a path.

mod build_dir;
mod cache;
mod conda;
mod request;
mod source;

pub use cache::Cache;
pub use request::VersionRequest;
pub use source::{Commit, IncrementalBuild, SourceBuilder, missing_tools};

use crate::experiment::{BuildSource, Side};
use crate::host::home::Home;
use crate::server::Build;
use crate::store::BuildInfo;
use anyhow::{Result, bail};

/// The series whose client programs are fetched if no side brings suitable ones.
const TOOLS_SERIES: &str = "18";

/// The build for each side, fetched or compiled if need be. The slowest steps come last, since a
/// mistake in one side should not wait for another's.
pub fn obtain<'a>(sides: impl IntoIterator<Item = &'a Side>, home: &Home) -> Result<Vec<Build>> {
    obtain_again(sides, &[], home)
}

/// For a run that has had the `earlier` builds.
pub fn obtain_again<'a>(
    sides: impl IntoIterator<Item = &'a Side>,
    earlier: &[&BuildInfo],
    home: &Home,
) -> Result<Vec<Build>> {
    let (builder, cache, sides) = (SourceBuilder::open(home)?, Cache::open(home)?, Vec::from_iter(sides));
    let (mut builds, mut requests, mut orders, mut extras) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, side) in sides.iter().enumerate() {
        match &side.build {
            BuildSource::Path(path) => builds.push((index, Build::at(path)?)),
            BuildSource::Version(version) => requests.push((index, version.parse::<VersionRequest>()?)),
            BuildSource::Server(_) => bail!("an existing server has no build"),
            source => {
                orders.push((index, builder.as_earlier(builder.order(source, &side.compilation)?, earlier)?))
            }
        }
        extras.push(builder.order_extensions(side)?);
    }
    let (places, requests): (Vec<usize>, Vec<VersionRequest>) = requests.into_iter().unzip();
    builds.extend(places.into_iter().zip(cache.obtain(&requests)?));
    // A patch that does not apply shows before its baseline is compiled.
    orders.sort_by_key(|(index, _)| sides[*index].compilation.patches.is_empty());
    for (index, order) in orders {
        builds.push((index, builder.deliver(&order)?));
    }
    builds.sort_by_key(|(index, _)| *index);
    builds.into_iter().map(|(index, build)| builder.extend(build, &extras[index], &cache)).collect()
}

/// The side's build, if that takes no fetching or compiling. Of a series, it is the newest release that is installed.
pub fn at_hand(side: &Side, home: &Home) -> Result<Option<Build>> {
    match &side.build {
        _ if !side.extensions.is_empty() => Ok(None),
        BuildSource::Path(path) => Build::at(path).map(Some),
        BuildSource::Version(version) => Cache::open(home)?.at_hand(version.parse()?),
        _ => Ok(None),
    }
}

pub fn obtain_tools(home: &Home) -> Result<Build> {
    Ok(Cache::open(home)?.obtain(&[TOOLS_SERIES.parse()?])?.remove(0))
}
