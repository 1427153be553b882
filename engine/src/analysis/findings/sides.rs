//! The sides that a finding concerns, and how it names them.

use crate::store::Header;
use crate::words;

/// The sides concerned, and the message.
pub type Found = Vec<(Vec<usize>, String)>;

pub fn all_sides(header: &Header) -> std::ops::Range<usize> {
    0..header.sides.len()
}

/// "16, 17 and 18".
pub fn names(header: &Header, sides: &[usize]) -> String {
    let names = Vec::from_iter(sides.iter().map(|side| words::quoted(&header.experiment.sides[*side].name)));
    words::list(&names, "and")
}

/// The sides that have a value, grouped by it, in the order in which the values first appear.
pub fn group_by<T: PartialEq>(header: &Header, value: impl Fn(usize) -> Option<T>) -> Vec<(T, Vec<usize>)> {
    let mut groups: Vec<(T, Vec<usize>)> = Vec::new();
    for (side, value) in all_sides(header).filter_map(|side| Some((side, value(side)?))) {
        match groups.iter_mut().find(|(known, _)| *known == value) {
            Some((_, sides)) => sides.push(side),
            None => groups.push((value, vec![side])),
        }
    }
    groups
}

/// "off (16 and 17) against on (18)".
pub fn describe_groups(header: &Header, groups: &[(String, Vec<usize>)]) -> String {
    let parts = groups.iter().map(|(value, sides)| format!("{value} ({})", names(header, sides)));
    parts.collect::<Vec<_>>().join(" against ")
}
