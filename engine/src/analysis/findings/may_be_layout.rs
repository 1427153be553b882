//! Two different binaries differ by so little that where the linker put their code could be why.

use super::sides::{Found, names};
use crate::analysis::case::JudgedCase;
use crate::store::Header;
use crate::words;

const REACH_OF_LAYOUT: f64 = 0.03;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let suspects = case.comparisons.iter().filter_map(|comparison| {
        let (ratio, interval) = comparison.ratio.zip(comparison.interval)?;
        // An existing server has no checksum, but its banner names its version and compiler.
        let (baseline, side) = (&header.sides[0], &header.sides[comparison.side]);
        let other_binary = match baseline.existing.is_some() || side.existing.is_some() {
            true => baseline.banner != side.banner,
            // The interval then covers it, but for the extensions' own.
            false if case.record.layouts() > 1 => baseline.build.extensions != side.build.extensions,
            false => (&baseline.build.sha256, &baseline.build.extensions) != (&side.build.sha256, &side.build.extensions),
        };
        let sides = vec![0, comparison.side];
        let message = format!(
            "{} are different binaries, and differ by only {}. The layout of code alone can move speed by about {}, \
             so the cause may not be in the source. For builds from source, --layouts 16 allows for that.",
            names(header, &sides),
            words::change_size(ratio),
            words::share(REACH_OF_LAYOUT)
        );
        (other_binary && !interval.contains(1.0) && (ratio - 1.0).abs() <= REACH_OF_LAYOUT).then_some((sides, message))
    });
    suspects.collect()
}
