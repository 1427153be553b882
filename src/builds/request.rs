//! A version as the user asks for it.

use crate::version::Version;
use crate::{bad_input, words};
use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VersionRequest {
    /// The newest release of a series: "17", "9.6".
    Newest(Version),
    Exactly(Version),
}

impl VersionRequest {
    pub fn accepts(self, version: Version) -> bool {
        match self {
            VersionRequest::Newest(series) => version.series() == series,
            VersionRequest::Exactly(release) => version == release,
        }
    }

    /// The closest on either side: releases of the same series if there are any, or else series.
    pub fn nearest(self, available: &BTreeSet<Version>) -> String {
        let (VersionRequest::Newest(wanted) | VersionRequest::Exactly(wanted)) = self;
        let mut choices: BTreeSet<(Version, String)> = (available.iter())
            .filter(|version| version.series() == wanted.series() && !self.accepts(**version))
            .map(|version| (*version, version.to_string()))
            .collect();
        if choices.is_empty() {
            let others = available.iter().filter(|version| version.series() != wanted.series());
            choices = others.map(|version| (version.series(), version.series_name())).collect();
        }
        let mut choices = Vec::from_iter(choices);
        choices.sort_by_key(|(version, _)| version.distance(wanted));
        choices.truncate(3);
        choices.sort();
        words::list(&Vec::from_iter(choices.into_iter().map(|(_, name)| name)), "and")
    }
}

impl FromStr for VersionRequest {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let version = (text.parse::<Version>().ok())
            .filter(|_| text.chars().all(|c| c.is_ascii_digit() || c == '.'))
            .ok_or_else(|| bad_input!("`{text}` is not a PostgreSQL version such as 17 or 16.2"))?;
        Ok(match text.split('.').count() > version.series_name().split('.').count() {
            true => VersionRequest::Exactly(version),
            false => VersionRequest::Newest(version),
        })
    }
}

impl fmt::Display for VersionRequest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            VersionRequest::Newest(series) => f.write_str(&series.series_name()),
            VersionRequest::Exactly(release) => release.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(text: &str) -> VersionRequest {
        text.parse().unwrap()
    }

    #[test]
    fn a_series_accepts_its_releases_and_a_release_only_itself() {
        let accepts = |text, version: &str| request(text).accepts(version.parse().unwrap());
        assert!(accepts("17", "17.10") && accepts("9.6", "9.6.8") && accepts("17.0", "17.0"));
        assert!(!accepts("17.0", "17.10") && !accepts("17.1", "17.10") && !accepts("9.6", "9.5.4"));
    }

    #[test]
    fn the_nearest_versions_come_from_the_same_series_if_it_exists() {
        let available = ["9.5.4", "9.6.8", "12.2", "12.3", "16.1", "17.2", "18.6"];
        let available = available.iter().map(|text| text.parse().unwrap()).collect();
        assert_eq!(request("12.9").nearest(&available), "12.2 and 12.3");
        assert_eq!(request("25").nearest(&available), "16, 17 and 18");
        assert_eq!(request("9.4").nearest(&available), "9.5, 9.6 and 12");
    }
}
