//! The builds come from different compilers, flags or libraries, so not all of a difference is PostgreSQL's.

use super::sides::{Found, all_sides, describe_groups, group_by};
use crate::store::{Header, SideRecord};
use crate::words;
use std::collections::BTreeSet;

/// Flags that PostgreSQL's own build adds as it evolves, and ones that do not change the code.
const NOT_THE_BUILDERS_CHOICE: [&str; 9] = [
    "-fno-strict-aliasing",
    "-fwrapv",
    "-fexcess-precision",
    "-fvisibility",
    "-fno-aggressive-loop",
    "-fdebug-prefix-map",
    "-ffile-prefix-map",
    "-fmacro-prefix-map",
    "-fdiagnostics",
];

pub fn find(header: &Header) -> Found {
    [in_code(header), in_libraries(header)].concat()
}

/// Where we compiled, nobody may have chosen them: they follow the machine's headers and the version.
fn in_libraries(header: &Header) -> Found {
    let name = |all: Vec<&str>| if all.is_empty() { "none".to_owned() } else { words::list(&all, "and") };
    let groups = group_by(header, |side| header.sides[side].build.libraries().map(name));
    if groups.len() < 2 || header.sides.iter().all(|side| side.build.source.is_none()) {
        return Vec::new();
    }
    let message = format!(
        "The builds were made with different optional libraries: {}. That matters where the data, a setting or the \
         connection uses one. An option such as --configure=--without-lz4 leaves one out.",
        describe_groups(header, &groups)
    );
    vec![(all_sides(header).collect(), message)]
}

fn in_code(header: &Header) -> Found {
    let compilers = group_by(header, |side| compiler(&header.sides[side].banner));
    let flags = group_by(header, |side| code_flags(&header.sides[side]));
    let difference = if compilers.len() > 1 {
        format!("different compilers: {}", describe_groups(header, &compilers))
    } else if flags.len() > 1 {
        let common = |flag: &&&str| flags.iter().all(|(others, _)| others.contains(**flag));
        let own_flags = flags.iter().map(|(all, sides)| {
            let own: Vec<&str> = all.iter().filter(|flag| !common(flag)).copied().collect();
            (if own.is_empty() { "none".to_owned() } else { own.join(" ") }, sides.clone())
        });
        format!("different compiler flags: {}", describe_groups(header, &Vec::from_iter(own_flags)))
    } else {
        return Vec::new();
    };
    let message = format!("The builds were made with {difference}. That alone can be worth a few percent.");
    vec![(all_sides(header).collect(), message)]
}

/// "gcc 14.3.0", from "... compiled by x86_64-conda-linux-gnu-cc (conda-forge gcc 14.3.0-5) 14.3.0, 64-bit".
pub fn compiler(banner: &str) -> Option<String> {
    let (_, rest) = banner.split_once("compiled by ")?;
    let full = rest.rsplit_once(", ").map_or(rest, |(compiler, _bits)| compiler);
    let short = match full.split_once(") ") {
        Some((_, version)) if !full.contains("clang") => {
            version.split(' ').next().map(|version| format!("gcc {version}"))
        }
        _ => None,
    };
    Some(short.unwrap_or_else(|| full.to_owned()))
}

pub fn code_flags(side: &SideRecord) -> Option<BTreeSet<&str>> {
    let flags = side.build.cflags.as_ref()?.split_whitespace();
    let level = flags.clone().rfind(|flag| flag.starts_with("-O"));
    let others = flags.filter(|flag| flag.starts_with("-f") || flag.starts_with("-m"));
    let chosen = others.filter(|flag| !NOT_THE_BUILDERS_CHOICE.iter().any(|prefix| flag.starts_with(prefix)));
    Some(chosen.chain(level).collect())
}
