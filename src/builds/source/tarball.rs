//! Official release tarballs.

use crate::builds::VersionRequest;
use crate::host::disk;
use crate::version::Version;
use crate::{bad_input, progress};
use anyhow::{Context, Result, anyhow, bail};
use std::path::{Path, PathBuf};
use std::time::Duration;

const OFFICIAL: &str = "https://ftp.postgresql.org/pub/source";
const MIRROR: &str = "PGVERSUS_MIRROR";
/// Ten times today's tarball.
const LARGEST: usize = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

/// The release that `wanted` means. For a series that is the mirror's newest, or without a network the
/// newest of those `built`.
pub fn release(wanted: &str, built: Vec<String>) -> Result<String> {
    let Ok(series @ VersionRequest::Newest(_)) = wanted.parse() else { return Ok(wanted.to_owned()) };
    let newest = |names: Vec<&str>| {
        let releases =
            names.into_iter().filter(|name| matches!(name.parse(), Ok(VersionRequest::Exactly(_))));
        let versions = releases.filter_map(|name| name.parse::<Version>().ok());
        versions.filter(|version| series.accepts(*version)).max().map(|version| version.to_string())
    };
    match get("") {
        Ok(listing) => {
            let listing = String::from_utf8_lossy(listing.as_deref().unwrap_or_default());
            let words = listing.split(|c: char| !(c.is_ascii_alphanumeric() || c == '.'));
            newest(words.filter_map(|word| word.strip_prefix('v')).collect()).ok_or_else(|| {
                bad_input!("the mirror lists no release of PostgreSQL {wanted}\nhint: name one in full, as in src:16.2")
            })
        }
        Err(error) => newest(built.iter().map(String::as_str).collect())
            .inspect(|release| progress::note(&format!("The mirror cannot be reached; using src:{release}")))
            .ok_or(error),
    }
}

/// Downloads, verifies and unpacks it in `work`, and returns the source's top folder.
pub fn fetch(release: &str, work: &Path) -> Result<PathBuf> {
    progress::note(&format!("Fetching the source of PostgreSQL {release}"));
    let path = format!("v{release}/postgresql-{release}.tar.bz2");
    let missing = || {
        bad_input!(
            "the mirror has no {path} with a SHA-256 checksum\n\
             hint: check the release's number; of an old series, take the last release"
        )
    };
    let published = get(&format!("{path}.sha256"))?.ok_or_else(missing)?;
    let tarball = get(&path)?.ok_or_else(missing)?;
    let (published, found) = (String::from_utf8_lossy(&published), disk::sha256(&tarball[..])?);
    if !published.split_whitespace().next().is_some_and(|sum| sum.eq_ignore_ascii_case(&found)) {
        bail!(
            "{path} does not match its checksum, so it was not used\nhint: try again, or set {MIRROR} to another mirror"
        );
    }
    tar::Archive::new(bzip2::read::MultiBzDecoder::new(&tarball[..]))
        .unpack(work)
        .with_context(|| format!("cannot unpack {path}"))?;
    Ok(work.join(format!("postgresql-{release}")))
}

/// None if the mirror has no such file. Its URL may hold a password, so no message shows it.
fn get(path: &str) -> Result<Option<Vec<u8>>> {
    let mirror =
        std::env::var(MIRROR).ok().filter(|url| !url.is_empty()).unwrap_or_else(|| OFFICIAL.to_owned());
    let download = async {
        let client = reqwest::Client::builder().connect_timeout(PATIENCE).read_timeout(PATIENCE).build()?;
        let response = client.get(format!("{}/{path}", mirror.trim_end_matches('/'))).send().await?;
        if response.status() == reqwest::StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let (mut response, mut bytes) = (response.error_for_status()?, Vec::new());
        while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() <= LARGEST) {
            bytes.extend(chunk);
        }
        Ok(Some(bytes))
    };
    tokio::runtime::Runtime::new()?.block_on(download).map_err(|error: reqwest::Error| {
        let error = anyhow!(error.without_url());
        anyhow!(
            "cannot fetch PostgreSQL's source: {}\nhint: {MIRROR} names another mirror of {OFFICIAL}",
            error.root_cause()
        )
    })
}
