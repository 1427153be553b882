//! A merged run's shards ran on unlike hardware.

use super::sides::{Found, all_sides};
use crate::store::{Header, Merged};

pub fn find(header: &Header, merged: &Merged) -> Found {
    let message = "The shards ran on unlike machines. Every ratio is paired within a machine. A case's absolute figures \
                   are from one kind alone, which need not be another case's, so do not compare them along a sweep.";
    let differ = merged.machines.iter().any(|machine| !merged.machines[0].is_like(machine));
    Vec::from_iter(differ.then(|| (all_sides(header).collect(), message.to_owned())))
}
