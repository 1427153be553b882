//! A job was to start cold, but eviction did not make reads reach the device.

use super::sides::{Found, all_sides, names};
use crate::analysis::case::JudgedCase;
use crate::store::Header;

/// Tiny files may lie in the file system's own metadata, which stays cached.
pub const COLD_ENOUGH: f64 = 0.8;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let worst = |side| case.record.totals(side).filter_map(|totals| totals.share_on_device).reduce(f64::min);
    let sides = Vec::from_iter(
        all_sides(header).filter(|side| worst(*side).is_some_and(|share| share < COLD_ENOUGH)),
    );
    let Some(share) = sides.iter().filter_map(|side| worst(*side)).reduce(f64::min) else {
        return Vec::new();
    };
    let message = format!(
        "After eviction, as few as {:.0} % of test reads of the data of {} reached a device, so the job did not \
         start cold. tmpfs, ZFS and some containers keep files in memory regardless; put --data-dir on a plain disk.",
        share * 100.0,
        names(header, &sides)
    );
    vec![(sides, message)]
}
