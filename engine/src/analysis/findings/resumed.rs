//! The case was invalid once, and was then resumed or run again.

use super::sides::{Found, all_sides};
use crate::analysis::case::JudgedCase;
use crate::store::Header;
use crate::words;

pub fn find(header: &Header, case: &JudgedCase) -> Found {
    let describe = |cause: &String| {
        let message = format!(
            "The case went on after this, and the ratio leaves it out: {}. If a side brought that on itself, \
             the ratio flatters it.",
            words::printable(&Vec::from_iter(cause.lines().map(str::trim)).join(" ")).trim_end_matches('.')
        );
        (all_sides(header).collect(), message)
    };
    case.record.setbacks.last().map(describe).into_iter().collect()
}
